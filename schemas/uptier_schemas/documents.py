"""A file as a model sees it."""

from typing import Self

from pydantic import ConfigDict, Field

from uptier_schemas.base import Contract

UPLOAD_DAYS = 7
"""An upload lapses so long after it was last uploaded or used."""
MAX_NAME_CHARS = 1000
MAX_OFFERED_BYTES = 100_000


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


class Upload(Contract):
    """A file whose text is stored for its owner. It is accepted wherever a path is."""

    id: str
    """The same whenever its owner uploads the same text under the same name."""
    name: str
    problem: str | None = None
    """Why it could not be read. A review gives it a row that says so, and a run refuses it."""
    warning: str | None = None
    """What was left unread of a file that could be read in part."""

    @classmethod
    def of(cls, upload_id: str) -> Self:
        """Stands for an earlier upload, of which only the id is at hand."""
        return cls(id=upload_id, name="")


class Offer(Contract):
    """A file that needs no request of its own: it is known already, or small, or cannot be opened."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    name: str
    digest: str | None = Field(None, pattern="^[0-9a-f]{32}$")
    """Of its kind and its bytes. It is looked for among its owner's files alone."""
    content: bytes | None = Field(None, max_length=MAX_OFFERED_BYTES, description="In base64.")
    problem: str | None = Field(None, max_length=5000)
    """Why it cannot be sent."""


class Offered(Contract):
    uploads: list[Upload | None]
    """For each file. None: send it."""
