"""Take in a file for processes that share no folder: it is read at once, and only its text is kept."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO, TextIOBase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from pydantic import TypeAdapter, ValidationError

from uptier.documents.attachments import attached_text
from uptier.documents.layout import plain
from uptier.documents.limits import MAX_DOCUMENT_BYTES
from uptier.documents.processes import Readers, load
from uptier.documents.sources import Source
from uptier.errors import NotFoundError, RefusedError, UnreadableError
from uptier.link import Link
from uptier.store import documents, uploads
from uptier.store.documents import Owner
from uptier.store.query import Connection
from uptier.store.uploads import Stored
from uptier_schemas.base import digest
from uptier_schemas.documents import MAX_NAME_CHARS, Offer, Upload
from uptier_schemas.runs import Label

Uploadable = str | Path | IO[bytes]

CHUNK_BYTES = 1 << 20
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_SUFFIX = re.compile(r"\.[A-Za-z0-9]{1,10}\Z")
_USER = TypeAdapter[str | None](Label | None, config={"defer_build": True})


def label_of(file: Uploadable, name: str | None) -> str:
    """What a table calls it. It may have folders, and is never opened."""
    if not name:
        own = file if isinstance(file, str | Path) else getattr(file, "name", None)
        name = Path(own).name if isinstance(own, str | Path) else ""
    if len(label := _CONTROL.sub(" ", plain(name)).strip()) > MAX_NAME_CHARS:
        raise RefusedError(f"The name of a file has at most {MAX_NAME_CHARS:,} characters.")
    return label or "unnamed"


def suffix_of(name: str) -> str:
    """The only part of a name that is safe in the name of a scratch file."""
    return found[0] if (found := _SUFFIX.search(name)) else ""


@contextmanager
def opened(file: Uploadable) -> Iterator[IO[bytes]]:
    if not isinstance(file, str | Path):
        if isinstance(file, TextIOBase) or not hasattr(file, "read"):
            raise RefusedError('Upload a path or a binary stream, such as open(…, "rb") or BytesIO(…).')
        yield file
        return
    try:
        stream = Path(file).expanduser().open("rb")
    except (OSError, ValueError) as error:
        kind = NotFoundError if isinstance(error, FileNotFoundError) else UnreadableError
        reason = getattr(error, "strerror", error)
        raise kind(f"Cannot read {plain(os.fspath(file))}: {reason}.") from None
    with stream:
        yield stream


def copy_capped(stream: IO[bytes], copy: IO[bytes]) -> None:
    """Up to a little past the largest document, so that an endless stream is refused as too large."""
    while copy.tell() <= MAX_DOCUMENT_BYTES and (chunk := stream.read(CHUNK_BYTES)):
        copy.write(chunk)


class Uploads:
    def __init__(self, link: Link, readers: Readers, tenant: str) -> None:
        self._link, self._readers, self._tenant = link, readers, tenant

    def add(self, file: Uploadable, *, name: str | None = None, user: str | None = None) -> Upload:
        """A file that its owner has given before is not parsed again."""
        owner, name, document_id = self._owner(user), label_of(file, name), None

        def is_known(source: str) -> bool:
            nonlocal document_id
            document_id = run(documents.read_from, owner, source)
            return document_id is not None

        with opened(file) as stream, TemporaryDirectory(prefix="uptier-") as scratch:
            run = self._link.database.run
            with (path := Path(scratch, f"upload{suffix_of(name)}")).open("wb") as copy:
                copy_capped(stream, copy)
            loaded = load(Source(name, str(path)), is_known, self._readers)
        if loaded.document:
            document_id = run(documents.save, owner, loaded.document, loaded.digest)
        return run(_keep, owner, name, document_id, loaded.shortfall, loaded.digest)

    def offer(self, files: Sequence[Offer], *, user: str | None = None) -> list[Upload | None]:
        """An upload for each file that its owner has given before, or that has its content or problem."""
        return [
            self._link.database.run(_accept, self._owner(user), each)
            if each.content is None
            else self.add(BytesIO(each.content), name=each.name, user=user)
            for each in files
        ]

    def _owner(self, user: str | None) -> Owner:
        try:
            return Owner(self._tenant, _USER.validate_python(user) or "")
        except ValidationError as error:
            raise RefusedError(f"user: {error.errors()[0]['msg']}.") from None


def _accept(connection: Connection, owner: Owner, offer: Offer) -> Upload | None:
    name = label_of("", offer.name)
    if offer.problem:
        return _keep(connection, owner, name, None, plain(offer.problem), None)
    document_id = offer.digest and documents.read_from(connection, owner, offer.digest)
    return _keep(connection, owner, name, document_id, None, offer.digest) if document_id else None


def _keep(
    connection: Connection,
    owner: Owner,
    name: str,
    document_id: str | None,
    problem: str | None,
    source: str | None,
) -> Upload:
    upload_id = f"file_{digest(owner, name, document_id or (source, problem))[:24]}"
    uploads.save(connection, owner, Stored(upload_id, name, document_id, problem))
    return Upload(id=upload_id, name=name, **{"warning" if document_id else "problem": problem})


def read_upload(connection: Connection, owner: Owner, upload: Upload) -> tuple[str, str]:
    """Its name and text as an attachment, which has no folder."""
    [stored] = uploads.use(connection, owner, [upload.id])
    if not stored.document_id:
        raise UnreadableError(f"Cannot read {stored.name}. {stored.problem}")
    name = stored.name.rpartition("/")[2] or stored.name
    return name, attached_text(documents.load(connection, owner, stored.document_id))
