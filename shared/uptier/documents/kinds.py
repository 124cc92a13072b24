"""Tell what kind of file this is by what it holds. Its name only settles what the content leaves open."""

import re
import stat
from pathlib import Path
from typing import Literal
from zipfile import ZipFile

from uptier.documents.limits import MAX_UNPACKED_BYTES, check_size
from uptier.errors import UnreadableError

Kind = Literal["text", "pdf", "docx", "xlsx", "hwp", "hwpx", "html", "eml"]

ENCRYPTED = "It is encrypted or password-protected. Save a copy without the protection."
HEAD_BYTES = 65_536
BINARY_SUFFIXES = (".pdf", ".docx", ".xlsx", ".hwp", ".hwpx")

_UNKNOWN = "It is of a kind that cannot be read. Save it as PDF, DOCX or text."
_REFUSED_SIGNATURES = {
    rb"\{\\rtf": "It is an RTF file. Save it as DOCX.",
    rb"HWP Document File V": "It is in the format of Hangul 97 or older. Save it as HWPX.",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*": "It is a picture. Save it as PDF, for OCR.",
}
_REFUSED_STREAMS = {
    "EncryptedPackage": ENCRYPTED,
    "\x06DataSpaces": ENCRYPTED,
    "WordDocument": "It is an old Word file (.doc). Save it as DOCX.",
    "Workbook": "It is an old Excel file (.xls). Save it as XLSX.",
    "__properties_version1.0": "It is an Outlook message (.msg). Save it as EML.",
}
_PDF = re.compile(rb"\W{0,1024}%PDF-\d|.{0,1024}%PDF-\d\.\d\s+(%|\d+ \d+ obj)", re.DOTALL)
_PAGE = re.compile(
    rb"(?:\s|<\?xml[^>]*>|<!--.*?-->)*+<(!doctype\s+html|html|head|body|document>\s*<type)[\s>]",
    re.IGNORECASE | re.DOTALL,
)
_TAG = re.compile(rb"</[a-z]\w*>|<(p|br|div|table|li)[\s/>]|&(#\d+|[a-z]+);", re.IGNORECASE)
_HEADERS = re.compile(rb"\s*+(From .*\n)?([!-9;-~]++:.*\n([ \t].*\n)*+)++")
_MAIL_HEADER = re.compile(rb"^(from|to|subject|date|received):", re.IGNORECASE | re.MULTILINE)
_MIME_HEADER = re.compile(rb"^(mime-version|message-id|return-path):", re.IGNORECASE | re.MULTILINE)


def kind_of(path: Path) -> Kind:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise UnreadableError("It is a folder." if path.is_dir() else "It is not an ordinary file.")
    check_size(status.st_size)
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if head.startswith(b"PK\x03\x04"):
        return _zipped_kind(path)
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        return _compound_kind(path)
    for signature, reason in _REFUSED_SIGNATURES.items():
        if re.match(signature, head):
            raise UnreadableError(reason)
    return plain_kind(head, path.suffix.lower())


def plain_kind(head: bytes, suffix: str) -> Kind:
    """For a file that is no container."""
    if head.startswith(b"%PDF-") or (suffix == ".pdf" and _PDF.match(head)):
        return "pdf"
    # What is left is ASCII in any encoding that is read, UTF-16 too.
    letters = re.sub(rb"\r\n?", b"\n", head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe"))
    if _PAGE.match(letters) or (suffix in (".html", ".htm", ".xhtml", ".xls") and _TAG.search(letters)):
        return "html"
    headers = _HEADERS.match(letters)
    if headers and (
        _MIME_HEADER.search(headers[0]) or (suffix == ".eml" and _MAIL_HEADER.search(headers[0]))
    ):
        return "eml"
    return "text"


def _zipped_kind(path: Path) -> Kind:
    with ZipFile(path) as archive:
        members = archive.infolist()
    if any(member.flag_bits & 1 for member in members):
        raise UnreadableError(ENCRYPTED)
    names = "\n".join(member.filename for member in members)
    marks: dict[Kind, str] = {
        "docx": r"word/document\d*\.xml",
        "xlsx": r"xl/workbook\.xml",
        "hwpx": r"Contents/section\d+\.xml",
    }
    for kind, mark in marks.items():
        if re.search(f"^{mark}$", names, re.MULTILINE):
            # A member never yields more than the size that it declares.
            check_size(sum(member.file_size for member in members), MAX_UNPACKED_BYTES, "MB unpacked")
            return kind
    raise UnreadableError("It is a ZIP archive. Unpack it." if path.suffix.lower() == ".zip" else _UNKNOWN)


def _compound_kind(path: Path) -> Kind:
    from olefile import OleFileIO

    with OleFileIO(str(path)) as container:
        if container.exists("FileHeader"):
            return "hwp"
        reasons = (reason for stream, reason in _REFUSED_STREAMS.items() if container.exists(stream))
        raise UnreadableError(next(reasons, _UNKNOWN))
