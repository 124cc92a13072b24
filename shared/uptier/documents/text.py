"""Markdown, CSV, source code and any other text, which is kept as it is."""

import codecs
from contextlib import suppress
from pathlib import Path

from uptier.documents.kinds import BINARY_SUFFIXES
from uptier.documents.layout import plain
from uptier.documents.limits import check_size
from uptier.errors import UnreadableError
from uptier.files import MAX_FILE_BYTES, decode
from uptier_schemas.documents import Document


def read(path: Path) -> Document:
    check_size(path.stat().st_size, MAX_FILE_BYTES, "MB of text")
    text = decode(path.read_bytes())
    if text is None and (suffix := path.suffix.lower()) in BINARY_SUFFIXES:
        raise UnreadableError(f"It is corrupt, or encrypted by rights management: it is no {suffix} file.")
    if text is None:
        raise UnreadableError(
            "It is not text or any other kind that can be read, or its encoding is not clear. "
            "Save it as UTF-8 text, PDF or DOCX."
        )
    return Document(text=plain(text))


def decoded(data: bytes, charset: str | None) -> str:
    """For formats that declare their encoding. A declaration outlives a conversion, so UTF-8 goes first."""
    import webencodings

    declared = webencodings.lookup(
        {"cp949": "euc-kr", "ms949": "euc-kr"}.get((charset or "").lower(), charset or "")
    )
    codec = declared.codec_info.name if declared else "utf-8"
    if b"\0" in data or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        attempts = []
    elif codec.startswith("iso2022"):
        attempts = [codec]
    else:
        # Programs that know no better declare Latin-1 or ASCII, whatever the text.
        attempts = ["utf-8-sig"] if codec.startswith(("utf", "cp1252")) else ["utf-8-sig", codec]
    for attempt in attempts:
        with suppress(UnicodeError):
            return data.decode(attempt)
    if (text := decode(data)) is not None:
        return text
    if declared and (marred := data.decode(codec, "replace")).count("\ufffd") <= len(marred) / 1000:
        return marred
    raise UnreadableError("Its encoding is not clear. Save it as UTF-8.")
