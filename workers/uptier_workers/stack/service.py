"""Start, find and stop one kept program. Callers that change anything hold a lock."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from uptier import folders
from uptier.errors import UnreachableError
from uptier_workers.stack import keeper
from uptier_workers.stack.keeper import STOP_SECONDS, Launch, Process, Record, identify

_MARK = "STARTED_BY_UPTIER"
_START_SECONDS = 120


@dataclass(frozen=True)
class Service:
    """A named program of one folder. Each start has its own record, as earlier ones may still drain."""

    folder: Path
    name: str

    @property
    def log_file(self) -> Path:
        return self.folder / "logs" / f"{self.name}.log"

    @property
    def _current(self) -> Path:
        """A link to the record of the latest start."""
        return self.folder / "run" / self.name

    def record(self) -> Record | None:
        return Record.read(self._current)

    def pid(self) -> int | None:
        record = self.record()
        return record.program.pid if record and record.program.alive else None

    def is_kept(self) -> bool:
        """Whether it runs, and would be restarted if it died."""
        record = self.record()
        return record is not None and record.keeper.alive and record.program.alive

    def draining(self) -> list[int]:
        """The pids of earlier starts that are finishing their work."""
        pids = [record.program.pid for record in self._records().values() if record.program.alive]
        return [pid for pid in pids if pid != self.pid()]

    def start(self, launch: Launch, environment: Mapping[str, str]) -> None:
        record_file = folders.create(self._current.parent) / f"{self.name}.{os.urandom(6).hex()}.json"
        folders.create(self.log_file.parent)
        self._current.unlink(missing_ok=True)
        self._current.symlink_to(record_file.name)
        with self.log_file.open("ab") as log:
            subprocess.run(
                [sys.executable, "-P", keeper.__file__, record_file, self.log_file],
                input=json.dumps(launch).encode(),
                stdout=subprocess.PIPE,
                stderr=log,
                cwd="/",
                env={**environment, _MARK: record_file.name},
                start_new_session=True,
                check=False,
            )

    def retire(self) -> None:
        """Ask it to finish its work and end. This does not wait."""
        self._current.unlink(missing_ok=True)
        for file, record in self._records().items():
            if record.keeper.alive:
                record.keeper.send(signal.SIGTERM)
            elif record.program.alive:
                record.program.send(record.stop_signal)
            else:
                _kill(_family(file, record))
                file.unlink(missing_ok=True)

    def _records(self) -> dict[Path, Record]:
        files = self._current.parent.glob(f"{self.name}.*.json")
        return {file: record for file in files if (record := Record.read(file))}

    def _failure(self, what: str) -> UnreachableError:
        ending = "\n".join(self.log_file.read_text("utf-8", "replace").splitlines()[-15:])
        return UnreachableError(
            f"The local stack's {self.name} process {what}. Fix the cause and run the command again. "
            f"{self.log_file} ends:\n{ending}"
        )


def wait_until(ready: Callable[[], bool], *services: Service, tries: int = 1) -> None:
    """Return once all run and are `ready`. If one fails `tries` more times first, end them and say why."""
    deadline = time.monotonic() + _START_SECONDS
    earlier = {each: record.failures for each in services if (record := each.record()) and each.is_kept()}
    while not (all(each.is_kept() for each in services) and ready()):
        for each in services:
            record = each.record()
            if not record or not record.keeper.alive or record.failures >= earlier.get(each, 0) + tries:
                failure = each._failure("could not start")
                for service in services:
                    service.retire()
                raise failure
        if time.monotonic() > deadline:
            raise services[0]._failure(f"is not ready after {_START_SECONDS} s")
        time.sleep(0.02)


def stop(*services: Service, grace_seconds: float = STOP_SECONDS) -> bool:
    """End these programs and all that they started, by force if need be. Returns whether none was needed."""
    records = {file: record for service in services for file, record in service._records().items()}
    # Listed beforehand as well: a child with a session of its own cannot be traced once its parent is gone.
    known = {process for each in records.items() for process in _family(*each)}
    for service in services:
        service.retire()
    asked = {process for record in records.values() for process in (record.keeper, record.program)}
    in_time = _wait_for_end(asked, grace_seconds)
    _kill({record.keeper for record in records.values()})
    _kill(known.union(*(_family(*each) for each in records.items())))
    for file in records:
        file.unlink(missing_ok=True)
    return in_time


def _family(record_file: Path, record: Record) -> set[Process]:
    """The living processes that stem from one start."""
    import psutil

    roots = {process for process in (record.keeper, record.program) if process.alive}
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            # Orphans stay in the keeper's session. Its id may have been reused, so the mark decides.
            if os.getsid(pid) == record.keeper.pid:
                orphan = identify(pid)
                if psutil.Process(pid).environ().get(_MARK) == record_file.name:
                    roots.add(orphan)
    family = set(roots)
    for root in roots:
        with suppress(psutil.Error):
            family.update(identify(child.pid) for child in psutil.Process(root.pid).children(recursive=True))
    return family


def _kill(processes: set[Process]) -> None:
    for process in processes:
        process.send(signal.SIGKILL)
    _wait_for_end(processes)


def _wait_for_end(processes: set[Process], seconds: float = STOP_SECONDS) -> bool:
    deadline = time.monotonic() + seconds
    while any(process.alive for process in processes):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
