"""Have models say whether the cheap tier was, or would have been, good enough for one recorded call."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, StrictBool

from uptier import errands, verdicts
from uptier.errands import NoVerdictError
from uptier.purse import Plan
from uptier.routing.features import view_of
from uptier.transcript import Transcript
from uptier_schemas.messages import AssistantMessage, Message, UserMessage
from uptier_schemas.samples import Draft, Label, Recording, Sample
from uptier_schemas.snapshot import Tier

_SETTING = (
    "You review one step of an AI agent's work. You are given the agent's instructions and tools, and its"
    " conversation so far. "
)
_FAULTS = (
    " A reply is inadequate if it picks the wrong tool or arguments, states what the conversation does not"
    " support, reasons wrongly, breaks the agent's instructions, or gives a final answer while work remains."
    " A sensible step towards the answer is adequate, and style does not count."
)
_GRADE = _SETTING + "Decide whether `reply`, its next step, is adequate." + _FAULTS
_COMPARE = (
    _SETTING + "Decide whether `reply` is adequate as its next step. `reference` is a stronger model's step"
    " from the same place. The reply may differ from it, if it serves the user as well." + _FAULTS
)
_FORESEE = (
    _SETTING + "`reply` is a strong model's next step. Decide whether a small, cheap model would have been"
    " adequate for this step. Such a model manages plain lookups, routine tool calls and restating results."
    " It fails at reasoning in several steps, subtle constraints, recovering from errors, requests that lean"
    " on earlier turns, and expert judgement."
)
_FORM = '{"reason": "one sentence", "adequate": true or false}'
_NOTE_CHARS = 300


class _Verdict(BaseModel):
    reason: str = ""
    adequate: StrictBool


class Finding(NamedTuple):
    label: Label
    draft: Draft | None
    """The cheap tier's would-be final answer, if the label is about one."""


@dataclass(frozen=True, slots=True)
class _Call:
    recording: Recording
    prefix: list[Message]
    local_only: bool


@dataclass(frozen=True, slots=True)
class Appraiser:
    tiers: Sequence[Tier]
    judges: Sequence[Tier]
    """The highest of these that may see a sample judges it."""
    keeps_local: bool

    def judge(self, sample: Sample, recording: Recording) -> Plan[Finding]:
        call = self._call(sample, recording)
        label = yield from self._label(
            "judge", call, _GRADE if sample.cheap else _FORESEE, reply=sample.reply
        )
        return Finding(label, sample.draft if sample.cheap else None)

    def reask(self, sample: Sample, recording: Recording) -> Plan[Finding]:
        """Ask the other end of the ladder the same thing, and compare the two replies."""
        call, agent = self._call(sample, recording), recording.agent
        tier = self.tiers[-1 if sample.cheap else 0]
        if tier.model == sample.model:
            raise NoVerdictError(f"{tier.name} made the call itself, so there is nothing to compare")
        replies = (each for each in (*call.prefix, sample.reply) if isinstance(each, AssistantMessage))
        if not agent.tools and any(each.calls for each in replies):
            raise NoVerdictError("its log does not define the tools, so it cannot be asked again")
        asked = yield from errands.ask("label", tier, agent, call.prefix, call.local_only)
        cheap, strong = (sample.reply, asked.message) if sample.cheap else (asked.message, sample.reply)
        if not (strong.text or strong.calls) or (sample.cheap and asked.stop != "complete"):
            raise NoVerdictError("the top tier gave no whole reply to compare with")
        if evident := _evident(cheap, strong):
            label = Label(failed=evident[0], source="reask", note=f"model-labelled: {evident[1]}")
        else:
            label = yield from self._label("reask", call, _COMPARE, reply=cheap, reference=strong)
        if sample.cheap or cheap.calls:
            return Finding(label, sample.draft if sample.cheap else None)
        return Finding(label, view_of(agent, Transcript(call.prefix), cheap, recording.supervisor_tier).draft)

    def _call(self, sample: Sample, recording: Recording) -> _Call:
        if not 0 < sample.seq <= len(recording.messages):
            raise NoVerdictError("its thread holds nothing that it replied to")
        local_only = sample.local_only or recording.local_only or self.keeps_local
        return _Call(recording, recording.messages[: sample.seq], local_only)

    def _label(
        self, source: Literal["judge", "reask"], call: _Call, instructions: str, **replies: AssistantMessage
    ) -> Plan[Label]:
        tier = errands.highest_permitted(self.judges, call.local_only)
        case = _setting(call) | {name: verdicts.shown([reply])[0] for name, reply in replies.items()}
        verdict = yield from verdicts.judge(tier, instructions, _FORM, case, _Verdict, call.local_only)
        note = f"model-labelled by {tier.name}: {verdict.reason}"[:_NOTE_CHARS]
        return Label(failed=not verdict.adequate, source=source, note=note)


def _setting(call: _Call) -> dict[str, Any]:
    agent = call.recording.agent
    requests = [each.text for each in call.prefix if isinstance(each, UserMessage) and not each.note]
    return {
        "instructions": agent.prompt,
        "tools": [
            f"{tool.name}: {tool.description} {json.dumps(tool.parameters, ensure_ascii=False)}"
            for tool in agent.tools.values()
        ],
        "conversation": verdicts.shown(call.prefix),
        "current_request": requests[-1] if requests else None,  # a long conversation loses its middle
    }


def _evident(cheap: AssistantMessage, strong: AssistantMessage) -> tuple[bool, str] | None:
    """Whether the cheap reply failed and why, where that takes no judge."""
    if not cheap.calls and not cheap.text:
        return True, "the cheap tier's reply was empty"
    if any(call.malformed for call in cheap.calls):
        return True, "the cheap tier's arguments could not be read"
    if strong.calls and not cheap.calls:
        return True, "the cheap tier answered where the top tier went on working"
    if _actions(cheap) == _actions(strong) and (cheap.calls or cheap.text == strong.text):
        return False, "both tiers did the same"
    return None


def _actions(reply: AssistantMessage) -> list[str]:
    return sorted(json.dumps([call.name, call.arguments], sort_keys=True) for call in reply.calls)
