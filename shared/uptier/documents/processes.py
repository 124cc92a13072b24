"""Read many files, in processes that can be killed: a parser that crashes or hangs costs only its file."""

import hashlib
import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from uptier.children import Child, DiedError
from uptier.documents.kinds import Kind, kind_of
from uptier.documents.limits import MAX_DOCUMENT_BYTES
from uptier.documents.readers import READER_VERSION, explained, read_document
from uptier.documents.sources import Source
from uptier.documents.tesseract import NO_OCR
from uptier.errors import UnreadableError
from uptier.places import downloaded, is_s3
from uptier.pool import Pool
from uptier_schemas.documents import Document

MAX_SECONDS = 180
MAX_MEMORY_BYTES = 2_000_000_000
_MAX_PROCESSES = 8
_AHEAD_PER_PROCESS = 4
_QUICK_TEXT_BYTES = 1_000_000
_HOST = ("-P", "-m", "uptier.documents.host")


@dataclass(frozen=True, slots=True)
class Loaded:
    """With neither a document nor a problem, the file was known already."""

    source: Source
    digest: str | None
    """The same for files that read the same. None if the file could not be opened."""
    document: Document | None = None
    problem: str | None = None

    @property
    def shortfall(self) -> str | None:
        """Why it could not be read, or what of it."""
        gaps = self.document.gaps if self.document else ()
        return f"Unread: {'; '.join(gaps)}." if gaps else self.problem


def most_readers() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, _MAX_PROCESSES)


def read_all(
    sources: Sequence[Source], known: Callable[[str], bool] = lambda digest: False
) -> Generator[Loaded]:
    """In order. A file whose digest is `known`, which is asked from several threads, is not parsed."""
    size = most_readers()
    ahead = deque[Future[Loaded]]()
    with closing(Readers(size)) as readers, ThreadPoolExecutor(size, "reader") as threads:
        try:
            for source in sources:
                ahead.append(threads.submit(load, source, known, readers))
                if len(ahead) > size * _AHEAD_PER_PROCESS:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            readers.stopping.set()
            threads.shutdown(cancel_futures=True)


def load(source: Source, known: Callable[[str], bool], readers: "Readers") -> Loaded:
    digest = None
    with ExitStack() as stack:
        try:
            with explained():
                path = Path(source.place)
                if is_s3(source.place):
                    path = stack.enter_context(downloaded(source.place, MAX_DOCUMENT_BYTES))
                digest = digest_of(path)
            if known(digest):
                return Loaded(source, digest)
            document = readers.read(path)
        except UnreadableError as error:
            return Loaded(source, digest and _provisional(digest, [str(error)]), problem=str(error))
    return Loaded(source, _provisional(digest, document.gaps), document)


def _provisional(digest: str, reasons: Sequence[str]) -> str:
    """What was read without OCR goes by another digest, so that it is read again once there is OCR."""
    if any(NO_OCR in reason for reason in reasons):
        return hashlib.sha256(f"{digest} {NO_OCR}".encode()).hexdigest()[:32]
    return digest


def digest_of(path: Path) -> str:
    kind: Kind | None = None
    try:
        with explained():
            kind = kind_of(path)
    except UnreadableError:
        if not path.is_file() or path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise
    with path.open("rb") as file:
        start = f"{READER_VERSION} {kind}\n".encode()
        return hashlib.file_digest(file, lambda: hashlib.sha256(start)).hexdigest()[:32]


class Readers:
    """Starts a process only when a file needs one."""

    def __init__(self, size: int = 1) -> None:
        self.stopping = threading.Event()
        self._pool = Pool(_Reader, size)

    def read(self, path: Path) -> Document:
        with explained():
            is_quick = kind_of(path) == "text" and path.stat().st_size <= _QUICK_TEXT_BYTES
        if is_quick:
            return read_document(path)
        with self._pool.borrow() as reader:
            return reader.read(path, self.stopping)

    def close(self) -> None:
        self._pool.close()


class _Reader:
    """One process, which is started again after it has died."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._scratch = TemporaryDirectory(prefix="uptier-")  # a killed process leaves no pages behind
        environment = os.environ | {"TMPDIR": self._scratch.name, "OPENBLAS_NUM_THREADS": "1"}
        self._child = Child(_HOST, env=environment, stdout=subprocess.DEVNULL)

    def read(self, path: Path, stopping: threading.Event) -> Document:
        if not self._child.is_alive:
            self.close()
            self._start()
        self._deadline = time.monotonic() + MAX_SECONDS
        try:
            reply = self._child.ask(os.fsencode(path.absolute()), lambda: self._watch(stopping))
        except DiedError as error:
            raise UnreadableError(f"It may be corrupt: its reader crashed, with code {error.code}.") from None
        if reply.startswith(b"!"):
            raise UnreadableError(reply[1:].decode())
        return Document.model_validate_json(reply)

    def _watch(self, stopping: threading.Event) -> None:
        import psutil

        memory_bytes = 0
        with suppress(psutil.Error):
            process = psutil.Process(self._child.pid)
            if ocr := process.children():  # which has a time limit of its own for each page
                self._deadline = time.monotonic() + MAX_SECONDS
            memory_bytes = sum(each.memory_info().rss for each in (process, *ocr))
        if memory_bytes > MAX_MEMORY_BYTES:
            raise UnreadableError(
                f"It is too large or corrupt: reading took over {MAX_MEMORY_BYTES / 1e9:g} GB of memory."
            )
        if time.monotonic() > self._deadline or stopping.is_set():
            raise UnreadableError(f"It is too large or corrupt: reading took over {MAX_SECONDS:g} s.")

    def close(self) -> None:
        self._child.kill()
        self._scratch.cleanup()
