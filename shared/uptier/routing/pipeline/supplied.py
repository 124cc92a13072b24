"""Match the labels and outcomes that a user already has to samples."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from uptier.errors import RefusedError
from uptier.tabular import Row, folded, read_table, truth
from uptier_schemas.samples import Draft, Label, Sample

_TRUE_IS_FAILURE = (
    *("failed", "fail", "failure", "is_failed", "cheap_failed", "wrong", "incorrect", "inadequate", "실패"),
    *("advanced", "is_advanced", "needs_advanced", "use_advanced", "needs_strong", "elevate", "escalate"),
)
_TRUE_IS_SUCCESS = (
    *("passed", "pass", "success", "is_success", "succeeded", "successful", "ok", "correct", "is_correct"),
    *("adequate", "sufficient", "solved", "resolved", "reward", "cheap_ok", "성공", "통과"),
)
_EITHER_WAY = ("label", "outcome", "verdict", "result", "라벨", "결과", "status")
_MEANS_FAILED = {
    **dict.fromkeys(("fail", "failed", "failure", "wrong", "incorrect", "inadequate", "bad", "실패"), True),
    **dict.fromkeys(("pass", "passed", "success", "succeeded", "ok", "correct", "adequate"), False),
    **dict.fromkeys(("good", "성공", "통과"), False),
    **dict.fromkeys(("advanced", "strong", "top"), True),
    **dict.fromkeys(("standard", "cheap", "weak"), False),
}
_SAMPLE_KEYS = {"id": ["sample", "sample_id"], "session_id": ["session"], "seq": []}
_RUN_KEYS = {"run_id": ["run"], "session_id": ["session"], "id": []}


class Stub(NamedTuple):
    """Enough of a sample to match it, order it and find it again in its file."""

    offset: int
    id: str
    session: str
    run: str
    thread: str
    seq: int
    logged_seq: float | None
    cheap: bool | None
    rejected: bool
    has_label: bool

    @property
    def known_as(self) -> float:
        """The `seq` that a user would give for it."""
        return self.seq if self.logged_seq is None else self.logged_seq

    @classmethod
    def of(cls, offset: int, sample: Sample) -> Self:
        return cls._make([offset, *(getattr(sample, name) for name in cls._fields[1:-1]), bool(sample.label)])


@dataclass(slots=True)
class Matches:
    labels: dict[str, Label] = field(default_factory=dict)
    """By sample."""
    skipped: Counter[str] = field(default_factory=Counter)
    unmatched: list[str] = field(default_factory=list)

    def add(self, row: Row, stubs: Sequence[Stub], label: Label) -> None:
        for stub in stubs:
            if self.labels.setdefault(stub.id, label).failed != label.failed:
                raise row.refusal("it contradicts an earlier row about the same calls.")


def match_labels(path: Path, stubs: Sequence[Stub]) -> Matches:
    by_id = _grouped(stubs, lambda stub: stub.id)
    by_session = _by_session(stubs)
    matches, has_a_miss = Matches(), dict[str, bool]()
    for row, failed in _verdicts(path, _SAMPLE_KEYS, (*_EITHER_WAY, "tier")):
        sample, session, seq = map(row.text, _SAMPLE_KEYS)
        if session and seq and sample not in by_id:
            name, place = f"{session} #{seq}", _whole(row, seq)
            found = [stub for stub in by_session.get(session, ()) if stub.known_as == place]
            if session in by_session:
                has_a_miss[session] = has_a_miss.get(session, False) or not found
        elif sample:
            name, found = sample, by_id.get(sample, [])
        else:
            raise row.refusal("name the sample by `id`, or by `session_id` and `seq`.")
        if len({stub.thread for stub in found}) > 1:
            raise row.refusal(f"several agents have a call at {name}. Name the sample by its `id`.")
        if not found:
            matches.unmatched.append(name)
        matches.add(row, found, Label(failed=failed, source="supplied"))
    if 2 * sum(has_a_miss.values()) > len(has_a_miss):  # then the rows that do match, match the wrong calls
        raise RefusedError(
            f"In most sessions of {path.name}, some seq is no call's, so it seems to count otherwise. A "
            "call's seq is that of its reply's record, or else the `seq` in the samples file."
        )
    return matches


def match_outcomes(path: Path, stubs: Sequence[Stub]) -> Matches:
    by_run, by_session = _grouped(stubs, lambda stub: stub.run), _by_session(stubs)
    matches, of_top_tier = Matches(), set[str]()
    for row, failed in _verdicts(path, _RUN_KEYS, _EITHER_WAY):
        run, session, either = map(row.text, _RUN_KEYS)
        if not (name := run or session or either):
            raise row.refusal("name the run by `run_id`, or its session by `session_id`.")
        indexes = [by_run] if run else [by_session] if session else [by_run, by_session]
        found = next((index[name] for index in indexes if name in index), [])
        if not found:
            matches.unmatched.append(name)
        for calls in _grouped(found, lambda stub: f"{stub.run} {stub.thread}").values():
            if any(stub.cheap is False or stub.rejected for stub in calls):
                of_top_tier.update(stub.id for stub in calls)
            else:
                matches.add(row, calls, Label(failed=failed, source="outcome"))
    why = "its agent went up during the run, so the outcome says nothing of the cheap tier"
    matches.skipped.update(why for _ in of_top_tier)
    return matches


def draft_under(label: Label, sample: Sample) -> Draft | None:
    """A sample keeps its draft only if the label can be taken for a verdict on a cheap tier's answer."""
    return sample.draft if sample.cheap or label.source == "outcome" else None


def _verdicts(path: Path, keys: dict[str, list[str]], neutral: Sequence[str]) -> Iterator[tuple[Row, bool]]:
    """Each row that has a verdict, and whether that is a failure."""
    polar = dict.fromkeys(_TRUE_IS_FAILURE, True) | dict.fromkeys(_TRUE_IS_SUCCESS, False)
    rows = read_table(path, keys | {name: [] for name in (*polar, *neutral)}).rows
    present = {name for row in rows for name in row.cells}
    columns = [name for name in polar if name in present] or [name for name in neutral if name in present][:1]
    if not columns:
        raise RefusedError(f"{path.name} has no verdicts. Add a column `failed`, with true or false.")
    for row in rows:
        said = {_is_failure(row, name, polar.get(name)) for name in columns if name in row.cells}
        if len(said) > 1:
            raise row.refusal(f"{' and '.join(columns)} contradict each other.")
        if said:
            yield row, said.pop()


def _is_failure(row: Row, column: str, true_is_failure: bool | None) -> bool:
    value = row.text(column) or ""
    if (meaning := truth(value)) is None:
        if folded(value) in _MEANS_FAILED:
            return _MEANS_FAILED[folded(value)]
        choices = "pass or fail, STANDARD or ADVANCED" if true_is_failure is None else "true or false"
        raise row.refusal(f"{column} is {value!r}. Write {choices}.")
    if true_is_failure is None:
        raise row.refusal(
            f"{value!r} under `{column}` could mean either. Rename the column `failed` if true or 1 means "
            "that the cheap tier was not good enough, or `passed` if it means that it was."
        )
    return meaning == true_is_failure


def _whole(row: Row, seq: str) -> int:
    with suppress(ValueError):
        if float(seq).is_integer():
            return int(float(seq))
    raise row.refusal(f"seq is {seq!r}, which is not a whole number.")


def _by_session(stubs: Sequence[Stub]) -> dict[str, list[Stub]]:
    """A user's session is exported as `user/name`. The name alone will do where nobody else has it."""
    by_name = _grouped(stubs, lambda stub: stub.session.partition("/")[2])
    unique = {name: own for name, own in by_name.items() if len({stub.session for stub in own}) == 1}
    return unique | _grouped(stubs, lambda stub: stub.session)


def _grouped(stubs: Sequence[Stub], key: Callable[[Stub], str]) -> dict[str, list[Stub]]:
    groups = defaultdict(list)
    for stub in stubs:
        groups[key(stub)].append(stub)
    return dict(groups)
