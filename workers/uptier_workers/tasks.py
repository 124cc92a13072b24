"""The step tasks, and the sweeper with its probe."""

from collections.abc import Callable
from typing import TYPE_CHECKING, get_args

from celery import Celery

from uptier.broker import Broker, qualified
from uptier.loop.runtime import Runtime
from uptier_schemas.decisions import StepId, StepKind

if TYPE_CHECKING:  # only a memory worker should pay for importing it
    from uptier.memory.longterm import LongTerm


def register_tasks(app: Celery, runtime: Runtime, broker: Broker, memory: "LongTerm | None") -> None:
    def step_task(kind: StepKind) -> Callable[[str, str, int, int], None]:
        def step(run_id: str, thread_id: str, seq: int, hop: int) -> None:
            runtime.step(kind, StepId(run_id, thread_id, seq, hop))

        return step

    def sweep() -> None:
        runtime.sweep()

    def batches() -> None:
        runtime.tend_batches()

    def probe(queue: str, sent_before: str) -> None:
        runtime.probe(queue, broker.vouched_for(queue, sent_before))

    for kind in get_args(StepKind):
        app.task(name=qualified(kind))(step_task(kind))
    for job in (sweep, batches, probe):
        app.task(name=qualified(job.__name__))(job)
    if memory:

        @app.task(name=qualified("answer"))  # type: ignore[untyped-decorator]
        def answer(inquiry_id: str) -> None:
            memory.answer(inquiry_id)
