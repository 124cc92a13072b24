"""Read one file, of any kind, in this process."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from uptier.documents.kinds import kind_of
from uptier.documents.layout import one_line, plain
from uptier.documents.limits import MAX_CHARS, check_limit
from uptier.errors import RefusedError, UnreadableError
from uptier_schemas.documents import Document

READER_VERSION = 2
"""Raise it when a file would read differently, so that what was stored from it is read again."""

_MAX_DETAIL_CHARS = 120
_GAPS_NAMED = 3


def read_document(path: Path) -> Document:
    """The message of an `UnreadableError` does not name the file: whoever shows it knows its name better."""
    document = read_contents(path.expanduser())
    if document.text.strip():
        return document
    if document.gaps:
        raise UnreadableError(f"None of it could be read: {'; '.join(document.gaps[:_GAPS_NAMED])}.")
    raise UnreadableError("It is empty: it holds no text.")


def read_contents(path: Path) -> Document:
    """Which may be nothing."""
    with explained():
        # Each kind has a module of its name, which is loaded only when a file needs it.
        document: Document = import_module(f"uptier.documents.{kind_of(path)}").read(path)
    check_limit(len(document.text), MAX_CHARS, "characters")
    return document


@contextmanager
def explained() -> Iterator[None]:
    """Turn whatever goes wrong with a file into an `UnreadableError`."""
    try:
        yield
    except UnreadableError:
        raise
    except RefusedError as error:
        raise UnreadableError(str(error)) from None
    except RecursionError:
        raise UnreadableError("It is nested too deeply.") from None
    except Exception as error:  # parsers meet damage with errors of every type
        if isinstance(error, OSError) and error.filename:
            raise UnreadableError(f"It cannot be opened: {error.strerror}.") from None
        detail = plain(one_line(str(error)))[:_MAX_DETAIL_CHARS].rstrip(".") or type(error).__name__
        raise UnreadableError(f"It is corrupt ({detail}).") from error
