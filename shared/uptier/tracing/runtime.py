"""The runtime, with a span for each step, model call and tool call. They hold names and counts, no text."""

from collections.abc import Callable

from opentelemetry.trace import SpanKind, get_current_span

from uptier.loop.calls import Call, Caller
from uptier.loop.decide import Decider
from uptier.loop.leases import Lease
from uptier.loop.recall import Searchable
from uptier.loop.route import Predict
from uptier.loop.runtime import Runtime
from uptier.loop.situation import Situation
from uptier.store.commits import Work
from uptier.tracing.spans import mark_failed, span, under_root
from uptier_schemas.config import Addresses, Config
from uptier_schemas.decisions import Deliver, Fail, Settlement, StepId, StepKind, Wait
from uptier_schemas.snapshot import Tier

_PROVIDERS = {"bedrock": "aws.bedrock"}


class TracedRuntime(Runtime):
    def __init__(
        self, config: Config, addresses: Addresses, predict: Predict, memory: Searchable | None = None
    ) -> None:
        super().__init__(config, addresses, predict, memory)
        self._decider = Decider(self._database, _TracedCaller(self._database, self._steps, config))

    def step(self, kind: StepKind, step: StepId) -> None:
        with span(kind, SpanKind.CONSUMER, under_root(step.run_id)) as current:
            current.set_attributes({"uptier.run.id": step.run_id, "uptier.step.id": str(step)})
            super().step(kind, step)

    def _work(self, situation: Situation, lease: Lease, reread: Callable[[], Situation]) -> Work:
        claim, step = situation.claim, get_current_span()
        step.set_attributes(
            {"uptier.tenant": claim.tenant, "uptier.attempt": claim.attempt, "gen_ai.agent.name": claim.agent}
        )
        if claim.kind == "execute" and (call := claim.input.call):
            with span(f"execute_tool {call.name}", SpanKind.INTERNAL) as tool:
                tool.set_attributes({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.name})
                work = super()._work(situation, lease, reread)
                if isinstance(work.outcome, Deliver) and work.outcome.result.problem:
                    mark_failed(tool, work.outcome.result.problem)
        else:
            work = super()._work(situation, lease, reread)
        step.set_attribute("uptier.outcome", type(work.outcome).__name__)
        if isinstance(work.outcome, Wait):
            step.set_attribute("uptier.waiting_for", work.outcome.reason)
        if isinstance(work.outcome, Fail):
            mark_failed(step, work.outcome.code)
        return work


class _TracedCaller(Caller):
    def _send(self, situation: Situation, call: Call, tier: Tier, body: bytes, at_most: Settlement) -> Work:
        with span(f"chat {tier.model}", SpanKind.CLIENT) as current:
            current.set_attributes(
                {
                    "gen_ai.operation.name": "chat",
                    "gen_ai.provider.name": _PROVIDERS.get(tier.provider, tier.provider),
                    "gen_ai.request.model": tier.model,
                    "uptier.tier": tier.name,
                    "uptier.reason": call.reason,
                }
            )
            work = super()._send(situation, call, tier, body, at_most)
            settled = work.settlement or at_most
            usage = settled.usage
            written = usage.cache_write_5m_tokens + usage.cache_write_1h_tokens
            current.set_attributes(
                {
                    "gen_ai.usage.input_tokens": usage.prompt_tokens,
                    "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
                    "gen_ai.usage.cache_creation.input_tokens": written,
                    "gen_ai.usage.output_tokens": usage.output_tokens,
                    "uptier.cost_usd": float(settled.cost_usd),
                }
            )
            if settled.error:
                mark_failed(current, "model_error")
            return work
