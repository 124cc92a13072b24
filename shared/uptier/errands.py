"""Ask one tier for one reply, as a run: it is in the ledger, outlasts crashes and keeps to `local_only`."""

from collections.abc import Sequence

from pydantic_core import to_json

from uptier.errors import UptierError
from uptier.loop.endings import say
from uptier.purse import Plan
from uptier_schemas.base import digest
from uptier_schemas.decisions import Purpose
from uptier_schemas.messages import AssistantMessage, Message, Reply
from uptier_schemas.orders import Order
from uptier_schemas.snapshot import Agent, Snapshot, Tier

_PRIORITY = -100
_MOST_INSTALMENTS = 10  # another is needed whenever a call is interrupted
_FRAMING_TOKENS = 2000


class NoVerdictError(UptierError):
    """One sample or answer cannot be judged. It is reported as such, and the others go on."""

    code = "no_verdict"


def highest_permitted(tiers: Sequence[Tier], local_only: bool) -> Tier:
    for tier in reversed(tiers):
        if tier.local or not local_only:
            return tier
    raise NoVerdictError("it is local_only, and no tier that could be asked is local")


def ask(
    purpose: Purpose, tier: Tier, agent: Agent, messages: Sequence[Message], local_only: bool
) -> Plan[Reply]:
    """What `tier` says next, as `agent`, after `messages`. The same question is only ever paid for once."""
    if local_only and not tier.local:
        raise NoVerdictError(f"it is local_only, and {tier.name} is not local")
    run = yield order_for(purpose, tier, agent, messages, local_only)
    if run.answer is None:
        why = "the thread does not fit" if run.error_code == "context_overflow" else run.error
        raise NoVerdictError(f"{tier.name} gave no reply: {why or f'its run is {run.status}'}")
    if not run.model_calls:  # a constrained supervisor hands on a report without being asked
        return Reply(message=say(run.answer))
    reply = Reply.model_validate_json(run.answer)
    return Reply(message=reply.message.without_reasoning(), stop=reply.stop)


def order_for(
    purpose: Purpose, tier: Tier, agent: Agent, messages: Sequence[Message], local_only: bool
) -> Order:
    # A signed block is bound to the request that it was made in, and providers refuse an empty message.
    plain = (each.without_reasoning() if isinstance(each, AssistantMessage) else each for each in messages)
    prefix = tuple(each for each in plain if not isinstance(each, AssistantMessage) or each.parts)
    agent = agent.model_copy(update={"min_tier": 0, "prompt": agent.prompt.strip() or "Help the user."})
    tier = tier.model_copy(update={"cache_ttl": "5m"})  # nothing follows an errand
    asker = digest(agent, tier.model_dump(exclude={"rates", "limits", "others", "spreads"}))
    # No tokenizer makes more than one token of a byte. Should this fall short, the run waits for more.
    greatest_usd = tier.greatest_cost_usd(agent.prefix_bytes + len(to_json(prefix)) + _FRAMING_TOKENS)
    snapshot = Snapshot(
        team=f"errand:{asker}",
        tiers=(tier,),
        agents={agent.name: agent},
        lead=agent.name,
        lock_scope="agent",
        page_chars=0,
    )
    return Order(
        task=f"One reply from {tier.name}, to {purpose}.",
        key=f"{purpose}:{digest(asker, prefix, local_only)}",
        tier=tier.name,
        local_only=local_only,
        priority=_PRIORITY,
        purpose=purpose,
        instalment_usd=greatest_usd,
        ceiling_usd=_MOST_INSTALMENTS * greatest_usd,
        snapshot=snapshot,
        prefix=prefix,
    )
