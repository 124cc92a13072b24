"""A file as a model sees it."""

from uptier_schemas.base import Contract


class Document(Contract):
    text: str
    """In NFC, and fit for Postgres. Lines end in a line feed, and a blank line parts paragraphs."""
    page_starts: tuple[int, ...] = ()
    """Where each page or sheet begins in `text`. Empty for a format that has neither."""
    page_names: tuple[str, ...] = ()
    """The name of each sheet. Pages go by their numbers."""
    scanned_pages: tuple[int, ...] = ()
    """Those, counted from 1, whose text comes from OCR."""
    gaps: tuple[str, ...] = ()
    """What could not be read, such as "page 3 (a scan too poor to read)". Anything may be there."""
