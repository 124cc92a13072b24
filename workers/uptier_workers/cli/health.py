"""How `uptier status` shows the queues, the workers and the runs that wait."""

from typing import TYPE_CHECKING

from uptier_workers.cli.output import say, say_table

if TYPE_CHECKING:
    from uptier_schemas.health import Health, QueueHealth, WorkerHealth

_STOPPED = {
    "silent": "NOT CONSUMING: dead or frozen",
    "cut_off": "NOT CONSUMING: cut off from the broker",
}
_AWAITED = {
    "approval": "an approval",
    "outcome_unknown": "a person to settle a tool's outcome",
    "budget": "a higher budget",
    "daily_budget": "the daily budget",
    "batch": "a provider's batch",
}


def say_health(health: "Health") -> None:
    is_probed = any(each.name == "sweep" and each.consuming for each in health.queues)
    say_table(
        ["QUEUE", "QUEUED", "OLDEST", "RUNNING", "STATE"], (_queue(each, is_probed) for each in health.queues)
    )
    say("")
    if health.workers:
        say_table(["HOST", "PID", "QUEUES", "STEPS", "LAST SEEN", "STATE"], map(_worker, health.workers))
    else:
        say("No worker is running.")
    say("\nRuns: " + ", ".join(f"{count:,} {state}" for state, count in health.runs.items()))
    if backlog := health.backlog.runs:
        say(f"Waiting for admission: {backlog:,}, the oldest for {_span(health.backlog.oldest_wait_seconds)}")
    for reason, count in health.waiting_for.items():
        if count:
            say(f"Waiting for {_AWAITED.get(reason, reason)}: {count:,}")


def _queue(queue: "QueueHealth", is_probed: bool) -> tuple[object, ...]:
    silent = "NOT CONSUMED" if is_probed or queue.name == "sweep" else "not probed"
    state = "consumed" if queue.consuming else "busy" if queue.running else silent
    return queue.name, queue.queued, _span(queue.oldest_wait_seconds), queue.running, state


def _worker(worker: "WorkerHealth") -> tuple[object, ...]:
    seen, state = f"{_span(worker.last_seen_seconds)} ago", _STOPPED.get(worker.state, worker.state)
    return worker.host, worker.pid, ",".join(worker.queues), worker.steps, seen, state


def _span(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.0f} h"
