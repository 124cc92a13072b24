"""Keep one program running: restart it when it dies, bound its log, and record who it is.

This file runs as a script, once for each program, so it imports nothing of Uptier's and stays small in
memory. It reads a `Launch` from stdin and passes its own environment on: secrets never touch the disk.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MAX_LOG_BYTES = 10_000_000
STOP_SECONDS = 5
_STEADY_SECONDS = 10
_MAX_BACKOFF_SECONDS = 15


class Launch(NamedTuple):
    """How to run a program."""

    command: list[str]
    cwd: str
    uid: int | None = None
    stop_signal: int = signal.SIGTERM
    stale_files: tuple[str, ...] = ()
    """Removed before each start."""
    fresh_links: tuple[str, ...] = ()
    """Touched while the program runs, so that no cleaner of temporary files takes them."""


class Process(NamedTuple):
    """A pid with the moment of its birth, which tells it from a later process with the same pid."""

    pid: int
    birth: str | None

    @property
    def alive(self) -> bool:
        return self.birth is not None and self.birth == birth_of(self.pid)

    def send(self, signal_number: int) -> None:
        if self.alive:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal_number)


class Record(NamedTuple):
    """What a keeper publishes."""

    keeper: Process
    program: Process
    stop_signal: int
    failures: int

    @staticmethod
    def read(file: Path) -> "Record | None":
        try:
            keeper, program, stop_signal, failures = json.loads(file.read_bytes())
            return Record(Process(*keeper), Process(*program), stop_signal, failures)
        except (OSError, ValueError, TypeError):
            return None


def identify(pid: int) -> Process:
    return Process(pid, birth_of(pid))


def birth_of(pid: int) -> str | None:
    """None if the process has ended."""
    if sys.platform == "linux":
        # Ticks since boot: psutil's time of creation moves whenever the clock is set.
        with suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            return None if fields[0] in b"ZX" else f"{boot}+{int(fields[19])}"
    else:
        import psutil

        with suppress(psutil.Error):
            process = psutil.Process(pid)
            return None if process.status() == psutil.STATUS_ZOMBIE else str(process.create_time())
    return None


def write_atomically(file: Path, text: str) -> None:
    draft = file.with_name(f".{file.name}.draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(file)


class Keeper:
    def __init__(self, launch: Launch, record_file: Path, log_file: Path) -> None:
        self._launch = launch
        self._record_file = record_file
        self._log_file = log_file
        self._program = Process(0, None)
        self._failures = 0
        self._stopping = False

    def run(self) -> None:
        signal.signal(signal.SIGTERM, self._stop)
        self._publish()
        os.dup2(2, 1)  # Whoever started this keeper waits for its stdout to close.
        while not self._stopping and self._record_file.exists():
            started = time.monotonic()
            status = self._run_once()
            steady = time.monotonic() - started > _STEADY_SECONDS
            self._failures = 0 if steady or status == -signal.SIGKILL else self._failures + 1
            if not self._stopping:
                print(f"The process ended with status {status}.", file=sys.stderr)
                self._publish()
                self._back_off()
        self._record_file.unlink(missing_ok=True)

    def _run_once(self) -> int:
        launch = self._launch
        try:
            for file in launch.stale_files:
                Path(file).unlink(missing_ok=True)
            child = subprocess.Popen(
                launch.command,
                cwd=launch.cwd,
                stdin=subprocess.DEVNULL,
                process_group=0,
                user=launch.uid,
                group=launch.uid,
                extra_groups=None if launch.uid is None else [],
            )
        except OSError as error:
            print(error, file=sys.stderr)
            return 127
        self._program = identify(child.pid)
        self._publish()
        if self._stopping:
            self._program.send(launch.stop_signal)
        self._watch(child)
        with suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)  # Whatever it left behind.
        return child.wait()

    def _watch(self, child: subprocess.Popen[bytes]) -> None:
        ended = threading.Thread(target=child.wait)  # `wait` with a timeout would poll.
        ended.start()
        while ended.is_alive():
            if not self._record_file.exists():  # The home was removed, so nobody else can stop it.
                self._stop()
                ended.join(STOP_SECONDS)
                return
            with suppress(OSError):
                self._tidy()
            ended.join(1)

    def _tidy(self) -> None:
        if self._log_file.stat().st_size > MAX_LOG_BYTES:
            # The program writes to the file itself, so that it outlives a killed keeper: no renaming.
            shutil.copyfile(self._log_file, f"{self._log_file}.1")
            os.truncate(self._log_file, 0)
        for link in self._launch.fresh_links:
            if time.time() - os.lstat(link).st_mtime > 3600:
                os.utime(link, follow_symlinks=False)

    def _back_off(self) -> None:
        until = time.monotonic() + min(0.1 * 2 ** min(self._failures, 10), _MAX_BACKOFF_SECONDS)
        while not self._stopping and time.monotonic() < until:
            time.sleep(0.1)

    def _stop(self, *_: object) -> None:
        if not self._stopping:
            self._stopping = True
            self._program.send(self._launch.stop_signal)

    def _publish(self) -> None:
        record = Record(identify(os.getpid()), self._program, self._launch.stop_signal, self._failures)
        with suppress(OSError):  # A full disk must not end the keeper.
            write_atomically(self._record_file, json.dumps(record))


if __name__ == "__main__":
    keeper = Keeper(Launch(*json.load(sys.stdin)), Path(sys.argv[1]), Path(sys.argv[2]))
    if os.fork() == 0:
        os.setsid()
        keeper.run()
    os._exit(0)
