"""A document as `--file` attaches it, and as `uptier read` prints it."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from uptier.documents.kinds import BINARY_SUFFIXES, kind_of
from uptier.documents.layout import aside, plain, with_pages
from uptier.documents.limits import MAX_DOCUMENT_BYTES
from uptier.documents.processes import Readers
from uptier.documents.readers import explained, read_contents
from uptier.errors import UnreadableError
from uptier_schemas.documents import Document


def open_document(path: Path) -> Document:
    """An empty text file is an empty document, as a log may well be. A refusal names the file."""
    path = path.expanduser()
    try:
        if path.is_fifo() or path.is_char_device():
            with TemporaryDirectory(prefix="uptier-") as scratch, path.open("rb") as pipe:
                (copy := Path(scratch, path.name)).write_bytes(pipe.read(MAX_DOCUMENT_BYTES + 1))
                return _read(copy)
        return _read(path)
    except UnreadableError as error:
        raise UnreadableError(f"Cannot read {path}. {error}") from None


def _read(path: Path) -> Document:
    with explained():
        if kind_of(path) == "text" and path.suffix.lower() not in BINARY_SUFFIXES:
            return read_contents(path)
    with closing(Readers()) as readers:
        return readers.read(path)


def read_attachment(path: Path) -> tuple[str, str]:
    """Its name and text. macOS spells Korean names in decomposed form, which no model would type."""
    return plain(path.name), attached_text(open_document(path))


def attached_text(document: Document) -> str:
    warning = aside(
        "These parts of the file could not be read, and may say anything", "; ".join(document.gaps)
    )
    return (warning and f"{warning}\n\n") + with_pages(document)
