"""A run that demands a shape of its answer succeeds only with an answer of that shape."""

import re
from dataclasses import replace

from pydantic_core import from_json

from uptier.loop import endings
from uptier.loop.situation import Situation
from uptier.shapes import faults
from uptier_schemas.decisions import Continue, Fail, Finish, Outcome, Report, StepInput
from uptier_schemas.messages import AssistantMessage, UserMessage

_CORRECTIONS = 3
_OPENING = "Your answer was not accepted, as it does not match the schema"
_QUOTED_CHARS = 20_000
_FENCED = re.compile(r"^```(?:json)?[ \t\r]*\n(.*?)\n[ \t]*```", re.DOTALL | re.MULTILINE)


def enforce(situation: Situation, outcome: Outcome) -> Outcome:
    """A wrong answer is a rejected draft: the agent is told why, and answers again one tier up."""
    schema = situation.claim.answer_schema
    if not schema or not isinstance(outcome, Finish | Report) or not _is_final(situation, outcome):
        return outcome
    text, fault = _read(schema, outcome.message.text)
    if not fault:
        is_bare = text == outcome.message.text or isinstance(outcome, Report)
        return outcome if is_bare else replace(outcome, message=endings.say(text))
    is_capped = isinstance(outcome, Finish) and outcome.cut_short not in (None, "output_tokens")
    if is_capped or situation.standing.calls_no_model or _corrections(situation) >= _CORRECTIONS:
        why = (
            "The run reached a cap before it had an answer that matches"
            if is_capped
            else "The answer does not match"
        )
        return Fail("invalid_answer", f"{why} the schema: {fault}.")
    return _ask_again(situation, outcome.message, fault)


def _is_final(situation: Situation, outcome: Finish | Report) -> bool:
    """In a fixed order, the last specialist's report is the answer."""
    order = situation.snapshot.order
    is_last = order[-1:] == (situation.claim.agent,) and situation.transcript.request.endswith(
        endings.GIVE_ANSWER
    )
    return isinstance(outcome, Finish) or (is_last and not outcome.delivery.result.problem)


def _read(schema: str, answer: str) -> tuple[str, str | None]:
    fenced = _FENCED.findall(answer)
    text = fenced[0].strip() if len(fenced) == 1 else answer
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        return text, f"it is not JSON ({error})"
    return text, faults(from_json(schema), value)


def _corrections(situation: Situation) -> int:
    count = 0
    for message in reversed(situation.transcript.window):
        if isinstance(message, UserMessage) and not message.note:
            break
        count += isinstance(message, UserMessage) and message.text.startswith(_OPENING)
    return count


def _ask_again(situation: Situation, rejected: AssistantMessage, fault: str) -> Continue:
    standing = situation.standing
    tier = standing.floor + standing.can_rise_from(standing.floor)
    said = rejected.text[:_QUOTED_CHARS]
    note = f"{_OPENING}: {fault}.\n\nIt was:\n{said}\n\nAnswer again, with the JSON alone."
    given = StepInput(tier=tier, reason="answer does not match its schema", rejected=rejected)
    return Continue("decide", given, UserMessage(text=note, note=True))
