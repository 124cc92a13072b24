"""A worker's side of its scorer processes. Whatever happens to one, a step gets its answer in time."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from queue import Empty, PriorityQueue

import orjson
import structlog
from pydantic_core import to_json

from uptier import cores
from uptier.errors import RouterError
from uptier.routing.advice import prediction_of
from uptier.urgency import is_urgent
from uptier_schemas.bundles import Manifest
from uptier_schemas.routing import Prediction
from uptier_schemas.samples import View

_LOAD_SECONDS = 20
"""How long after a scorer's start steps wait for it."""
_STUCK_SECONDS = {"loading": 900, "scoring": 60}
_RESTART_SECONDS = 10
_IDLE_SECONDS = 900
_VIEWS_AT_ONCE = 32
_BURST_TIMEOUTS = 15
_QUIET = {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false", "HF_HUB_DISABLE_TELEMETRY": "1"}

_Request = tuple[View, Future[Prediction | None]]

log = structlog.get_logger()


class Scorers:
    """One process for each bundle in use, started when a step first names it."""

    def __init__(self, archive_of: Callable[[str], bytes], timeout_seconds: float) -> None:
        self._archive_of = archive_of
        self._timeout_seconds = timeout_seconds
        self._scorers: dict[str, _Scorer] = {}
        self._lock = threading.Lock()

    def start(self, bundle: str) -> "_Scorer":
        with self._lock:
            if bundle not in self._scorers or self._scorers[bundle].is_due_for_restart:
                self._scorers[bundle] = _Scorer(bundle, self._archive_of)
            return self._scorers[bundle]

    def predict(self, bundle: str, view: View) -> Prediction | None:
        """None if the bundle does not score answers. Raises `RouterError` if it is broken or slow."""
        return self.start(bundle).predict(view, self._timeout_seconds)


class _Scorer:
    """A thread passes on the requests that have gathered, so no step ever blocks on the process itself."""

    def __init__(self, bundle: str, archive_of: Callable[[str], bytes]) -> None:
        self._bundle = bundle
        self._requests: PriorityQueue[tuple[bool, int, _Request]] = PriorityQueue()
        self._arrivals = count()
        self._accepting = threading.Lock()
        self._problem: str | None = None
        self._used_at = self._answered_at = self._started_at = time.monotonic()
        self._is_loaded = False
        self._stuck_at: float | None = self._started_at + _STUCK_SECONDS["loading"]
        self._process: subprocess.Popen[bytes] | None = None
        threading.Thread(target=self._serve, args=(archive_of,), name="scorer", daemon=True).start()

    @property
    def is_due_for_restart(self) -> bool:
        """At once, unless it failed soon after its start. An idle one is replaced before it stops itself."""
        now = time.monotonic()
        has_failed = self._problem is not None and now > self._started_at + _RESTART_SECONDS
        return has_failed or now > self._used_at + _IDLE_SECONDS / 2

    def predict(self, view: View, timeout_seconds: float) -> Prediction | None:
        self._used_at = now = time.monotonic()
        answer: Future[Prediction | None] = Future()
        with self._accepting:
            if self._problem:
                raise RouterError(self._problem)
            self._requests.put((not is_urgent.get(), next(self._arrivals), (view, answer)))
        patience = 0 if self._is_loaded else max(0, self._started_at + _LOAD_SECONDS - now)
        until, latest = now + patience + timeout_seconds, now + patience + _BURST_TIMEOUTS * timeout_seconds
        while (seconds := until - time.monotonic()) > 0:
            with suppress(TimeoutError):
                return answer.result(seconds)
            # A scorer that is working through a burst is not slow. Giving up would send it to the top tier.
            until = min(self._answered_at + timeout_seconds, latest)
        answer.cancel()
        if self._process and (stuck_at := self._stuck_at) and time.monotonic() > stuck_at:
            self._process.kill()
        raise RouterError(f"it took more than {timeout_seconds:g} s")

    def _serve(self, archive_of: Callable[[str], bytes]) -> None:
        channel, theirs = Pipe()
        taken: list[_Request] = []
        try:
            with theirs:
                self._process = _spawn(theirs)
            cores.set_free(self._process.pid)
            manifest = self._load(channel, archive_of(self._bundle))
            while True:
                taken = self._take()
                self._stuck_at = time.monotonic() + _STUCK_SECONDS["scoring"]
                channel.send_bytes(to_json([view for view, _ in taken]))
                for (view, answer), score in zip(taken, orjson.loads(channel.recv_bytes()), strict=True):
                    answer.set_result(prediction_of(manifest, "draft" if view.draft else "before", score))
                self._stuck_at, self._answered_at = None, time.monotonic()
        except Empty:
            self._close("it was not in use", taken)
        except Exception as error:
            self._close(str(error) if isinstance(error, RouterError) else "its process died", taken)
            log.warning("router unavailable", bundle=self._bundle, why=self._problem)
        channel.close()

    def _load(self, channel: Connection, archive: bytes) -> Manifest:
        channel.send_bytes(archive)
        said = orjson.loads(channel.recv_bytes())
        if isinstance(said, str):
            raise RouterError(said)
        self._is_loaded, self._stuck_at = True, None
        return Manifest.model_validate(said)

    def _take(self) -> list[_Request]:
        """The requests that somebody still waits for."""
        taken: list[_Request] = []
        while not taken or (len(taken) < _VIEWS_AT_ONCE and not self._requests.empty()):
            view, answer = self._requests.get(timeout=_IDLE_SECONDS)[2]
            if answer.set_running_or_notify_cancel():
                taken.append((view, answer))
        return taken

    def _close(self, problem: str, taken: list[_Request]) -> None:
        with self._accepting:
            self._problem = problem
        unanswered = [answer for _, answer in taken if not answer.done()]
        while not self._requests.empty():
            if (answer := self._requests.get()[2][1]).set_running_or_notify_cancel():
                unanswered.append(answer)
        for answer in unanswered:
            answer.set_exception(RouterError(problem))
        if self._process:
            self._process.kill()
            self._process.wait()


def _spawn(channel: Connection) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "uptier.routing.scorer", str(channel.fileno())],
        pass_fds=[channel.fileno()],
        env=_QUIET | os.environ,
        stdin=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C is for the worker, whose last steps still need their scores
    )
