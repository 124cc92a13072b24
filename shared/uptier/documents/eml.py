"""E-mail: the headers, the body as a mail program shows it, and each attachment that can be read."""

import re
from collections.abc import Iterator
from email import message_from_bytes
from email.errors import CloseBoundaryNotFoundDefect, HeaderParseError
from email.header import decode_header
from email.message import Message
from email.policy import Compat32
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from uptier.documents import html
from uptier.documents.kinds import ENCRYPTED, kind_of
from uptier.documents.layout import aside, one_line, paragraphs, plain, tidy, with_pages
from uptier.documents.limits import MAX_CHARS, MAX_MAIL_DEPTH, MAX_MAIL_PARTS, check_limit
from uptier.documents.readers import explained, read_contents
from uptier.documents.text import decoded
from uptier.errors import UnreadableError
from uptier_schemas.documents import Document

_HEADERS = ("From", "To", "Cc", "Bcc", "Date", "Subject")
_ENCRYPTED_TYPES = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_LOGO_PIXELS = 100_000


class _Raw(Compat32):
    """Leaves headers as they came: the modern policy garbles the CP949 that Korean programs put in them."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value


def read(path: Path) -> Document:
    message = _parsed(path.read_bytes())
    if message.get_content_type() in _ENCRYPTED_TYPES:
        raise UnreadableError(ENCRYPTED)
    mail = _Mail(next(filter(None, message.get_charsets()), None))
    text = tidy(mail.message(message, depth=1))
    return Document(text=text and f"{text}\n", gaps=tuple(map(plain, mail.gaps)))


def _parsed(data: bytes) -> Message:
    if b"\0" in data[:4]:  # an editor has saved it as UTF-16
        data = decoded(data, None).encode()
    data = data.removeprefix(b"\xef\xbb\xbf").lstrip().replace(b"\r\r\n", b"\r\n")
    return message_from_bytes(data, policy=_Raw())


class _Mail:
    def __init__(self, charset: str | None) -> None:
        self.gaps = list[str]()
        self._charset = charset
        self._parts = self._chars = 0

    def message(self, message: Message, depth: int) -> str:
        if depth > MAX_MAIL_DEPTH:
            self.gaps.append(f"a message that is attached more than {MAX_MAIL_DEPTH} deep")
            return ""
        headers = (
            f"{name}: {self._header(value)}" for name in _HEADERS for value in message.get_all(name, ())
        )
        return paragraphs(["\n".join(headers), *self._contents(message, depth)])

    def _contents(self, part: Message, depth: int) -> Iterator[str]:
        self._parts += 1
        check_limit(self._parts, MAX_MAIL_PARTS, "parts")
        kind, children = part.get_content_type(), _children(part)
        if any(isinstance(defect, CloseBoundaryNotFoundDefect) for defect in part.defects):
            self.gaps.append("the end of the message (it is cut short)")
        if kind == "multipart/alternative":  # the last is the richest, and the one that people see
            versions = sorted(children, key=lambda each: each.get_content_type() != "text/calendar")
            yield next(filter(None, (paragraphs(self._contents(each, depth)) for each in versions[::-1])), "")
        elif kind.startswith("message/") and children:
            yield from (f"[Attached message]\n{self.message(child, depth + 1)}" for child in children)
        elif children:
            yield from (text for child in children for text in self._contents(child, depth))
        elif not kind.endswith("-signature"):
            name = self._header(part.get_filename() or "")
            try:
                with explained():
                    text = self._leaf(part, name, depth)
            except UnreadableError as error:
                what = f"the attachment {name}" if name else f"a part of type {kind}"
                self.gaps.append(f"{what} ({error})")
                text = aside("Attachment, not read", name)
            self._chars += len(text)
            check_limit(self._chars, MAX_CHARS, "characters")
            yield text

    def _leaf(self, part: Message, name: str, depth: int) -> str:
        data, kind, charset = (
            part.get_payload(decode=True),
            part.get_content_type(),
            part.get_content_charset(),
        )
        if not isinstance(data, bytes) or (kind.startswith("image/") and _is_logo(data)):
            return ""
        if kind in _ENCRYPTED_TYPES:
            raise UnreadableError(ENCRYPTED)
        if kind == "text/html":
            document = html.from_bytes(data, charset, is_mail=True)
        elif kind.startswith(("text/", "multipart/")) and (charset or not name):
            document = Document(text=_unwrapped(plain(decoded(data, charset)), part))
        else:
            with TemporaryDirectory(prefix="uptier-") as scratch:
                suffix = re.search(r"\.[A-Za-z0-9]{1,8}$", name)
                (path := Path(scratch, f"attachment{suffix[0] if suffix else ''}")).write_bytes(data)
                if kind_of(path) == "eml":
                    return f"[Attached message]\n{self.message(_parsed(data), depth + 1)}"
                document = read_contents(path)
        self.gaps += [f"in the attachment {name}, {gap}" if name else gap for gap in document.gaps]
        label = aside("Attachment, read by OCR" if document.scanned_pages else "Attachment", name)
        return f"{label}\n{with_pages(document)}".strip("\n")

    def _header(self, value: str) -> str:
        # As Latin-1, bytes that were not encoded pass through unchanged.
        raw = re.sub(r"[\r\n]", "", value).encode(errors="surrogateescape").decode("latin-1")
        try:
            words = [
                (each.encode("latin-1") if isinstance(each, str) else each, of)
                for each, of in decode_header(raw)
            ]
            return one_line("".join(decoded(each, charset or self._charset) for each, charset in words))
        except (HeaderParseError, UnreadableError):
            return one_line(plain(value))


def _children(part: Message) -> list[Message]:
    return [each for each in part.get_payload() if isinstance(each, Message)] if part.is_multipart() else []


def _unwrapped(text: str, part: Message) -> str:
    """In flowed text, a space at the end of a line says that the sender's program broke it there."""
    if str(part.get_param("format")).lower() != "flowed":
        return text
    return re.sub(
        r"(?<!^--) \n(?!>)", "" if str(part.get_param("delsp")).lower() == "yes" else " ", text, flags=re.M
    )


def _is_logo(data: bytes) -> bool:
    from PIL import Image

    try:
        width, height = Image.open(BytesIO(data)).size
    except (OSError, Image.DecompressionBombError):
        return False
    return width * height < _LOGO_PIXELS
