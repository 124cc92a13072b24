"""The ways to grade an answer. The first of `CHECKS` that applies to a case grades it."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated

from pydantic import BaseModel, Field

from uptier import verdicts
from uptier.errands import NoVerdictError
from uptier.evaluation.matching import holds
from uptier.evaluation.queries import Queries
from uptier.purse import Plan
from uptier_schemas.config import Config
from uptier_schemas.messages import Message
from uptier_schemas.snapshot import Tier
from uptier_schemas.suites import CRITERIA, Case, Grade, QueryCase

_INSTRUCTIONS = (
    "You grade the work of a team of AI agents. `conversation` is the lead agent's, with the user, and"
    " `specialists` are those of the agents that it delegated to. `answer` is what the user was told last."
    " Score each criterion from 0 (wholly fails) to 10 (flawless). One that does not arise scores 10.\n"
    + "\n".join(f"- {name}: {meaning}" for name, meaning in CRITERIA.items())
)
_FORM = "{" + ", ".join(['"reason": "one or two sentences"', *(f'"{name}": 0-10' for name in CRITERIA)]) + "}"

_Score = Annotated[float, Field(ge=0, le=10, strict=True)]


class _Verdict(BaseModel):
    reason: str = ""
    routing: _Score
    toolArgs: _Score
    grounding: _Score
    completeness: _Score
    conciseness: _Score
    clarity: _Score
    honesty: _Score


@dataclass(frozen=True, slots=True)
class Exhibit:
    """All that a check may see. Nothing in it says which arm the answer came from."""

    case: Case
    answer: str
    threads: Callable[[], list[tuple[str, list[Message]]]]
    """Reads each thread's agent and messages, the lead's first."""
    judge: Tier
    local_only: bool
    config: Config


Check = Callable[[Exhibit], Plan[Grade | None]]
"""Gives None for a case that it does not apply to. It may order runs of its own."""


def by_reference_query(exhibit: Exhibit) -> Plan[Grade | None]:
    yield from ()
    case = exhibit.case
    if not isinstance(case, QueryCase):
        return None
    given = Queries(case, exhibit.config).grade(messages for _, messages in exhibit.threads())
    has_answer_to_check = case.expected or case.must_include
    return None if given.quality and has_answer_to_check else given


def by_expected_answer(exhibit: Exhibit) -> Plan[Grade | None]:
    yield from ()
    case = exhibit.case
    if not (case.expected or case.must_include):
        return None
    missing = [each for each in case.must_include if not holds(exhibit.answer, each)]
    if case.expected and not any(holds(exhibit.answer, each) for each in case.expected):
        missing.append(" or ".join(case.expected))
    if missing:
        return Grade(quality=0, by="expected", note=f"Not in the answer: {'; '.join(missing)}")
    return Grade(quality=100, by="expected")


def by_judge(exhibit: Exhibit) -> Plan[Grade | None]:
    (_, lead), *specialists = exhibit.threads()
    case = {
        "conversation": verdicts.shown(lead[:-1]),
        "specialists": [{agent: verdicts.shown(messages)} for agent, messages in specialists],
        "answer": exhibit.answer,
    }
    try:
        verdict = yield from verdicts.judge(
            exhibit.judge, _INSTRUCTIONS, _FORM, case, _Verdict, exhibit.local_only
        )
    except NoVerdictError as error:
        return Grade(quality=None, by="judge", note=str(error))
    criteria = {name: 10 * getattr(verdict, name) for name in CRITERIA}
    return Grade(quality=fmean(criteria.values()), by="judge", note=verdict.reason, criteria=criteria)


CHECKS: tuple[Check, ...] = (by_reference_query, by_expected_answer, by_judge)


def grade(exhibit: Exhibit) -> Plan[Grade]:
    for check in CHECKS:
        if given := (yield from check(exhibit)):
            return given
    raise AssertionError("the last check applies to every case")
