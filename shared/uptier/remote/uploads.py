"""Send files to the HTTP API: only those that it lacks, a few at once, and large ones from the disk."""

import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from uptier.documents.limits import MAX_DOCUMENT_BYTES
from uptier.documents.processes import digest_of
from uptier.documents.readers import explained
from uptier.documents.sources import Source
from uptier.documents.uploads import CHUNK_BYTES, Uploadable, Uploads, copy_capped, label_of, opened
from uptier.errors import TooLargeError, UnreadableError
from uptier.places import downloaded, is_s3
from uptier.remote.server import Server
from uptier_schemas.api import MAX_PAGE
from uptier_schemas.base import well_formed
from uptier_schemas.documents import MAX_OFFERED_BYTES, Offer, Offered, Upload

_AT_ONCE = 4
_SMALL_FILES_IN_A_REQUEST = 25  # a request costs more than reading such a file


class RemoteUploads(Uploads):
    def __init__(self, server: Server) -> None:
        self._server = server

    def add(self, file: Uploadable, *, name: str | None = None, user: str | None = None) -> Upload:
        fields = {"name": label_of(file, name), **({} if user is None else {"user": user})}
        with opened(file) as stream, ExitStack() as stack:
            if not (isinstance(file, str | Path) and stream.seekable()):  # it may have to be sent again
                copy_capped(stream, stream := stack.enter_context(TemporaryFile()))
            form = _Form(fields, stream)
            return self._server.read(Upload, self._server.request("POST", "files", {}, form, form.headers))

    def offer(self, files: Sequence[Offer], *, user: str | None = None) -> list[Upload | None]:
        return self._server.send(Offered, "POST", "files/offers", {"files": files, "user": user}).uploads

    def ids_of(self, sources: Sequence[Source], user: str | None) -> list[str]:
        """Of their uploads. A file that cannot be opened or is too large has one too, with its problem."""
        ids = {each: each.upload.id for each in sources if each.upload}

        def lacking() -> list[Source]:
            return [each for each in sources if each not in ids]

        for some in _in_groups(lacking(), MAX_PAGE):
            ids |= self._accepted(user, _by_digest, some)
        with ThreadPoolExecutor(_AT_ONCE, "upload") as threads:
            small = _in_groups([each for each in lacking() if _is_small(each)], _SMALL_FILES_IN_A_REQUEST)
            for accepted in threads.map(partial(self._accepted, user, _whole), small):
                ids |= accepted
            ids |= zip(lacking(), threads.map(partial(self._send, user), lacking()), strict=True)
        return [ids[each] for each in sources]

    def _accepted(
        self, user: str | None, describe: Callable[[Source], Offer], sources: list[Source]
    ) -> dict[Source, str]:
        try:
            uploads = self.offer([_offer(describe, each) for each in sources], user=user)
        except TooLargeError:  # they will go one by one
            return {}
        return {source: upload.id for source, upload in zip(sources, uploads, strict=True) if upload}

    def _send(self, user: str | None, source: Source) -> str:
        try:
            with ExitStack() as stack:
                path = Path(source.place)
                if is_s3(source.place):
                    with explained():
                        path = stack.enter_context(downloaded(source.place, MAX_DOCUMENT_BYTES))
                return self.add(path, name=source.name, user=user).id
        except (UnreadableError, TooLargeError) as error:
            [upload] = self.offer([Offer(name=source.name, problem=str(error))], user=user)
            assert upload
            return upload.id


def _in_groups(sources: list[Source], size: int) -> list[list[Source]]:
    return [sources[first : first + size] for first in range(0, len(sources), size)]


def _offer(describe: Callable[[Source], Offer], source: Source) -> Offer:
    try:
        with explained():
            return describe(source)
    except UnreadableError as error:
        return Offer(name=source.name, problem=str(error))


def _by_digest(source: Source) -> Offer:
    path = Path(source.place)
    is_read_once = is_s3(source.place) or path.is_fifo() or path.is_char_device()
    return Offer(name=source.name, digest=None if is_read_once else digest_of(path))


def _whole(source: Source) -> Offer:
    return Offer(name=source.name, content=Path(source.place).read_bytes())


def _is_small(source: Source) -> bool:
    path = Path(source.place)
    return not is_s3(source.place) and path.is_file() and path.stat().st_size <= MAX_OFFERED_BYTES


class _Form:
    """A multipart body, which is read from its file each time that it is sent."""

    def __init__(self, fields: dict[str, str], file: IO[bytes]) -> None:
        boundary = secrets.token_hex(16)
        start = f"--{boundary}\r\nContent-Disposition: form-data; name="
        head = "".join(f'{start}"{name}"\r\n\r\n{value}\r\n' for name, value in fields.items())
        self._head = well_formed(f'{head}{start}"file"; filename="file"\r\n\r\n').encode()
        self._tail = f"\r\n--{boundary}--\r\n".encode()
        self._file, self._size = file, file.seek(0, os.SEEK_END)
        self.headers = {
            "Content-Type": f"multipart/form-data; boundary={boundary}",
            "Content-Length": str(len(self._head) + self._size + len(self._tail)),
        }

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        waiting = self._head
        for left in range(self._size, 0, -CHUNK_BYTES):
            if len(chunk := self._file.read(wanted := min(left, CHUNK_BYTES))) < wanted:
                raise UnreadableError("It changed while it was being sent.")
            waiting += chunk
            if left > CHUNK_BYTES:  # so a small file goes in one write
                yield waiting
                waiting = b""
        yield waiting + self._tail
