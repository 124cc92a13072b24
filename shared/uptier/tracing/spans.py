"""A run's id gives the ids of its trace and root span, so processes join them with nothing passed along."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from hashlib import sha256
from importlib.metadata import version
from typing import TYPE_CHECKING

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import Link, NonRecordingSpan, Span, SpanContext, SpanKind, StatusCode, TraceFlags

if TYPE_CHECKING:
    from uptier.store.submissions import Entry, Submission

Add = Callable[["Submission", Sequence["Entry"]], list[str]]

_root: ContextVar[tuple[int, int] | None] = ContextVar("root", default=None)


def _ids_of(run_id: str) -> tuple[int, int]:
    digest = sha256(run_id.encode()).digest()
    return int.from_bytes(digest[:16]), int.from_bytes(digest[16:24])


class _Ids(RandomIdGenerator):
    def generate_trace_id(self) -> int:
        return ids[0] if (ids := _root.get()) else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return ids[1] if (ids := _root.get()) else super().generate_span_id()


# Not the global provider, which would switch on libraries' own spans, with their URLs and contents.
_provider = TracerProvider(
    resource=Resource.create({"service.name": "uptier"}).merge(OTELResourceDetector().detect()),
    id_generator=_Ids(),
)
_provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
_tracer = _provider.get_tracer("uptier", version("uptier"))


def with_roots(add: Add) -> Add:
    @wraps(add)
    def traced(submission: "Submission", entries: Sequence["Entry"]) -> list[str]:
        began = time.time_ns()
        stored = add(submission, entries)
        caller = trace.get_current_span().get_span_context()
        links = [Link(caller)] if caller.is_valid else []
        # A repeated key gives an earlier run, which has its root.
        for run_id in {entry.run_id for entry in entries}.intersection(stored):
            token = _root.set(_ids_of(run_id))
            attributes = {"uptier.run.id": run_id}
            _tracer.start_span("submit", Context(), SpanKind.PRODUCER, attributes, links, began).end()
            _root.reset(token)
        return stored

    return traced


def under_root(run_id: str) -> Context:
    """The sampler is asked as it was for the root, so that a ratio keeps or drops whole runs."""
    trace_id, span_id = _ids_of(run_id)
    decision = _provider.sampler.should_sample(Context(), trace_id, "submit").decision
    flags = TraceFlags(TraceFlags.SAMPLED if decision is Decision.RECORD_AND_SAMPLE else TraceFlags.DEFAULT)
    return trace.set_span_in_context(NonRecordingSpan(SpanContext(trace_id, span_id, True, flags)))


@contextmanager
def span(name: str, kind: SpanKind, parent: Context | None = None) -> Iterator[Span]:
    """Of an exception it keeps only the type: the message could quote a prompt."""
    with _tracer.start_as_current_span(
        name, parent, kind, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield current
        except Exception as error:
            mark_failed(current, type(error).__name__)
            raise


def mark_failed(current: Span, why: str) -> None:
    current.set_attribute("error.type", why)
    current.set_status(StatusCode.ERROR)
