"""One sample for each model call of a recorded thread, and the files that hold them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from uptier.config import explain
from uptier.errors import RefusedError
from uptier.places import Place
from uptier.routing.features import SERIALISATION, view_of
from uptier.transcript import BYTES_PER_TOKEN, Transcript
from uptier_schemas.messages import AssistantMessage
from uptier_schemas.samples import CallFacts, Recording, Sample

Record = TypeVar("Record", bound=BaseModel)


def samples_of(recording: Recording) -> Iterator[Sample]:
    agent, transcript = recording.agent, Transcript()
    prefix_tokens = agent.prefix_bytes // BYTES_PER_TOKEN
    drafts = 0
    for call in recording.calls:
        if unseen := recording.messages[len(transcript.messages) : call.seq]:
            transcript.extend(message.model_dump_json() for message in unseen)
            drafts = 0
        reply = call.rejected or recording.messages[call.seq]
        assert isinstance(reply, AssistantMessage)
        estimates = {
            "prompt_tokens": prefix_tokens + transcript.bytes_from(0) // BYTES_PER_TOKEN,
            "output_tokens": len(reply.model_dump_json().encode()) // BYTES_PER_TOKEN,
        }
        facts = call.model_dump(include=set(CallFacts.model_fields), exclude_none=True)
        view = view_of(agent, transcript, None if reply.calls else reply, recording.supervisor_tier)
        yield Sample(
            **estimates | facts | dict(view),
            id=f"{recording.id}.{call.seq}.{drafts}",
            session=recording.session,
            thread=recording.id,
            agent=agent.name,
            local_only=recording.local_only,
            serialisation=SERIALISATION,
            prefix_tokens=prefix_tokens,
            reply=reply,
            rejected=call.rejected is not None,
        )
        drafts += 1


def threads_place(samples: Place) -> Place:
    """Where the recordings behind a file of samples are: samples.threads.jsonl for samples.jsonl."""
    return str(samples).removesuffix(".jsonl") + ".threads.jsonl"


@contextmanager
def record_writer(path: Path) -> Iterator[Callable[[BaseModel], object]]:
    """Records hold users' text, so the file is for its owner alone."""
    path.touch(mode=0o600)
    with path.open("w", encoding="utf-8") as file:
        yield lambda record: file.write(record.model_dump_json(exclude_none=True) + "\n")


def write_records(path: Path, records: Iterable[BaseModel]) -> int:
    count = 0
    with record_writer(path) as write:
        for record in records:
            write(record)
            count += 1
    return count


def read_records(path: Path, kind: type[Record]) -> Iterator[Record]:
    """A file of `write_records`, a line at a time."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    yield kind.model_validate_json(line.removeprefix(b"\xef\xbb\xbf"))
            except ValidationError as error:
                raise RefusedError(
                    f"{path.name}, line {number}: not a {kind.__name__.lower()} of `uptier router export`. "
                    f"{explain(error, kind, 'field')}"
                ) from None


def read_samples(path: Path) -> Iterator[Sample]:
    for sample in read_records(path, Sample):
        if sample.serialisation != SERIALISATION:
            raise RefusedError(
                f"{path.name} has serialisation {sample.serialisation}, and this Uptier has {SERIALISATION}. "
                "Export the samples again."
            )
        yield sample
