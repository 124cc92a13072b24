"""Write the samples of stored runs or of logs, and beside them the threads that they came from."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

from uptier.client import Client
from uptier.errors import NotFoundError, RefusedError
from uptier.places import Place, fetched, published
from uptier.routing.pipeline.samples import read_records, record_writer, samples_of, threads_place
from uptier.routing.pipeline.stored import StoredSession
from uptier.routing.pipeline.tally import Tally
from uptier.store import recordings as store
from uptier.store.sessions import load_snapshot
from uptier_schemas.base import Contract, storable
from uptier_schemas.samples import Recording, Sample


class Exported(Contract):
    out: str
    threads: str
    samples: int
    runs: int
    sessions: int
    skipped: dict[str, int]
    repaired: dict[str, int]
    first_seen: dict[str, str]


def stored_recordings(
    client: Client,
    since: datetime | None = None,
    user: str | None = None,
    skipped: Counter[str] | None = None,
) -> Iterator[Recording]:
    """The threads of this tenant's finished runs, a session at a time, each lead before its specialists."""
    database, tenant_is_local = client._link.database, client.config.keeps_local(client.tenant)
    selection = store.Selection(client.tenant, since and since.astimezone(), user and storable(user))
    snapshot_of = lru_cache(maxsize=16)(lambda snapshot_id: database.run(load_snapshot, snapshot_id))
    after = 0
    while page := database.run(store.sessions_after, selection, after):
        for session in page:
            yield from StoredSession(
                _name_of(session),
                snapshot_of(session.snapshot_id),
                database.run(store.session_rows, selection, session.id),
                local_only=session.local_only or tenant_is_local,
            ).recordings(Counter() if skipped is None else skipped)
        after = page[-1].number


def _name_of(session: Any) -> str:
    """The name that `uptier show` gives, which two users may both have chosen."""
    if session.case_digest:  # every take of a suite's case belongs on one side of a split
        return f"eval:{session.case_digest}"
    return (
        f"{session.user_id}/{session.name}"
        if session.user_id and session.name != session.id
        else str(session.name)
    )


def export(recordings: Iterable[Recording], out: Place, tally: Tally) -> Exported:
    """Write both files, or neither. `tally` is the one that the source of `recordings` keeps."""
    _check_replaceable(out)
    samples, runs, sessions = 0, set[str](), set[str]()
    with (
        published(out) as samples_path,
        published(threads_place(out)) as threads_path,
        record_writer(samples_path) as write_sample,
        record_writer(threads_path) as write_thread,
    ):
        for recording in recordings:
            write_thread(recording)
            for sample in samples_of(recording):
                write_sample(sample)
            samples += len(recording.calls)
            runs.update(call.run for call in recording.calls)
            sessions.add(recording.session)
        if not samples:
            advice = "Give logs in a form that docs/router-logs.md lists, or finish some runs first."
            why = tally.remarks() or [f"{advice} Check --since and --user, if you gave them."]
            raise RefusedError("\n".join(["There are no model calls to export.", *why]))
    return Exported(
        out=storable(str(out)),
        threads=storable(str(threads_place(out))),
        samples=samples,
        runs=len(runs),
        sessions=len(sessions),
        skipped=tally.skipped,
        repaired=tally.repaired,
        first_seen=tally.first_seen,
    )


def _check_replaceable(out: Place) -> None:
    """Only samples with no labels are: those can be made again for nothing."""
    with suppress(NotFoundError), fetched(out) as path:
        if not path.is_file():
            raise RefusedError(f"{out} is not a file. Give --out a name such as samples.jsonl.")
        try:
            held = "labels" if any(sample.label for sample in read_records(path, Sample)) else None
        except (RefusedError, OSError):
            held = "something other than samples"
        if held:
            raise RefusedError(
                f"{out} holds {held}, which would be lost. Choose another --out, or remove it."
            )
