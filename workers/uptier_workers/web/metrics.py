"""Figures as Prometheus reads them. All but the requests come from Postgres, so any web process has them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import SupportsFloat, get_args

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, SummaryMetricFamily

from uptier_schemas.costs import Totals
from uptier_schemas.health import Health, WorkerState
from uptier_workers.web.traffic import Kind, Tally

_TOKENS = ("input", "cache_read", "cache_write_5m", "cache_write_1h", "output")
_MONEY = ("input", "cache_read", "cache_write", "output")
_QUEUE_FIGURES = {
    "queued": "Steps that wait for a worker.",
    "running": "Steps under way.",
    "oldest_wait_seconds": "The longest wait of a step that is due.",
    "consuming": "Whether a probe has come through of late.",
}
_COUNTS = {
    "runs": ("runs_submitted", "Runs submitted."),
    "elevated_runs": ("runs_elevated", "Runs with at least one elevation."),
    "decisions": ("router_decisions", "Decisions of route steps."),
    "elevations": ("elevations", "Decisions for a higher tier."),
    "failed_open": ("router_fail_opens", "Decisions made without the router, which had failed or was late."),
}

Rows = Iterable[tuple[Sequence[str], SupportsFloat]]


@dataclass(frozen=True, slots=True)
class Scrape:
    health: Health
    totals: list[Totals]
    requests: Tally
    with_workers: bool

    def collect(self) -> Iterator[Metric]:
        yield from _of_health(self.health)
        if self.with_workers:
            states = Counter(worker.state for worker in self.health.workers)
            yield _gauge("workers", "By state.", ["state"], (([s], states[s]) for s in get_args(WorkerState)))
        yield from _of_totals(self.totals)
        requests = SummaryMetricFamily(
            "uptier_http_request_seconds", "Until the answer began, in this process.", labels=Kind._fields
        )
        for kind, (count, seconds) in self.requests.items():
            requests.add_metric(kind, count, seconds)
        yield requests


def _of_health(health: Health) -> Iterator[Metric]:
    yield _gauge("runs", "Unfinished runs.", ["status"], (([k], n) for k, n in health.runs.items()))
    waiting = (([reason], count) for reason, count in health.waiting_for.items())
    yield _gauge("runs_waiting", "Waiting runs, by what for.", ["reason"], waiting)
    yield _gauge("backlog_runs", "Runs that wait for admission.", [], [([], health.backlog.runs)])
    longest = health.backlog.oldest_wait_seconds or 0
    yield _gauge("backlog_oldest_wait_seconds", "The longest wait for admission.", [], [([], longest)])
    for name, meaning in _QUEUE_FIGURES.items():
        rows = (([queue.name], getattr(queue, name) or 0) for queue in health.queues)
        yield _gauge(f"queue_{name}", meaning, ["queue"], rows)


def _of_totals(totals: list[Totals]) -> Iterator[Metric]:
    for field, (name, meaning) in _COUNTS.items():
        yield _counter(name, meaning, ["tenant"], (([each.tenant], getattr(each, field)) for each in totals))
    labels = ["tenant", "tier", "model"]
    lines = [([each.tenant, line.tier, line.model], line) for each in totals for line in each.costs.by_model]
    yield _counter("model_calls", "Model calls.", labels, ((key, line.calls) for key, line in lines))
    for unit, name, classes in (("tokens", "tokens", _TOKENS), ("usd", "spend_usd", _MONEY)):
        rows = (([*key, each], getattr(line, f"{each}_{unit}")) for key, line in lines for each in classes)
        yield _counter(name, "As the provider counted, by cache class.", [*labels, "class"], rows)
    # These two fall when a call is settled, which a counter must never do.
    estimated = ((key, line.estimated_usd) for key, line in lines)
    yield _gauge("estimated_usd", "The most that calls with no count can have cost.", labels, estimated)
    saved = (([each.tenant], each.costs.saving_usd) for each in totals)
    yield _gauge("saving_usd", "Against the top tier throughout.", ["tenant"], saved)


def _gauge(name: str, meaning: str, labels: list[str], rows: Rows) -> Metric:
    return _filled(GaugeMetricFamily(f"uptier_{name}", meaning, labels=labels), rows)


def _counter(name: str, meaning: str, labels: list[str], rows: Rows) -> Metric:
    return _filled(CounterMetricFamily(f"uptier_{name}", meaning, labels=labels), rows)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, rows: Rows) -> Metric:
    for values, figure in rows:
        family.add_metric(values, float(figure))
    return family
