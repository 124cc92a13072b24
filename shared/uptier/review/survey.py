"""How one tier reads a document: which parts, with which questions, and in what order."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import ceil
from typing import NamedTuple

from uptier.review import prompts, small_models
from uptier.review.findings import Examiner, Finding, no_answer, settles
from uptier.review.parts import SMALLEST_CHARS, Span, divide
from uptier.review.rungs import Layout, in_groups
from uptier_schemas.decisions import Lookup
from uptier_schemas.messages import ToolResult
from uptier_schemas.reviews import Question

_VOTING_PASSAGES = 20


class Exchange(NamedTuple):
    """A lookup and its result: the reply, or "invalid" for a part that did not fit, or "failed"."""

    lookup: Lookup
    result: ToolResult


class Survey:
    def __init__(
        self,
        text: str,
        examiner: Examiner,
        layout: Layout,
        questions: Mapping[str, Question],
        exchanges: Sequence[Exchange],
    ) -> None:
        """`questions` are those that this tier has to settle, by key, and `exchanges` are its own."""
        self._examiner, self._layout, self._questions = examiner, layout, questions
        self._seen: dict[str, dict[Span, Finding]] = defaultdict(dict)
        self._passed_over = Counter[tuple[str, Span]]()
        self._cached: dict[Span, int] = {}
        self._too_long: set[Span] = set()
        for exchange in exchanges:
            self._note(*exchange)
        self._parts = [each for part in layout.parts(text) for each in self._fitting(text, part)]
        self._order = {key: self._likeliest_first(question) for key, question in questions.items()}

    def _note(self, lookup: Lookup, result: ToolResult) -> None:
        span = Span(lookup.start, lookup.end)
        if result.problem == "invalid" and span.chars > SMALLEST_CHARS:
            self._too_long.add(span)
            return
        self._cached[span] = lookup.cache_seconds
        is_small, reply = self._layout.is_small, "" if result.problem else result.text
        answers = (
            small_models.read_answers(reply)
            if is_small
            else prompts.read_answers(reply, len(lookup.questions))
        )
        for place, key in enumerate(lookup.questions):
            if key not in self._questions:
                continue
            if place in answers:
                self._seen[key][span] = self._examiner.check(
                    self._questions[key], answers[place], span, is_small
                )
            elif result.problem or len(lookup.questions) == 1 or self._passed_over[key, span]:
                self._seen[key][span] = no_answer(
                    result.text if result.problem else "The model gave no answer."
                )
            else:
                self._passed_over[key, span] += 1

    def _fitting(self, text: str, part: Span) -> list[Span]:
        if part not in self._too_long:
            return [part]
        return [each for half in divide(text, part, 2) for each in self._fitting(text, half)]

    def _likeliest_first(self, question: Question) -> list[Span]:
        if len(self._parts) == 1:
            return self._parts
        best = (Span(*each[:2]) for each in self._examiner.passages.ranked(question, _VOTING_PASSAGES))
        homes = (next((part for part in self._parts if part.covers(each)), None) for each in best)
        return list(dict.fromkeys([*filter(None, homes), *self._parts]))

    def _unread(self, key: str) -> list[Span]:
        """The parts that this question must still be put to."""
        seen, order = self._seen[key], self._order[key]
        outgrown = seen.keys() & self._too_long  # it fitted with these questions, though not with others
        unread = [part for part in order if part not in seen and not any(s.covers(part) for s in outgrown)]
        if any(settles(each.cell) for each in seen.values()):
            return [part for part in unread if part == order[0]]
        return unread

    def findings(self) -> dict[str, Finding]:
        """For the questions that have no part left to read."""
        return {key: self._finding(key) for key in self._questions if not self._unread(key)}

    def _finding(self, key: str) -> Finding:
        seen, order = self._seen[key], self._order[key]
        likeliest_first = [seen[part] for part in dict.fromkeys([*order, *seen]) if part in seen]
        cell, doubt = self._examiner.weigh(self._questions[key], likeliest_first)
        if len(seen) < len(order) and not seen.keys() & self._too_long:
            note = f"Found after reading {len(seen)} of the document's {len(order)} parts."
            cell = cell.model_copy(update={"note": " ".join(filter(None, (cell.note, note)))})
        return Finding(cell, doubt)

    def lookups(self, rank: int, reasons: Mapping[str, str]) -> list[Lookup]:
        """The calls that can be made now. A part goes with all the questions that are still open on it."""
        waiting: dict[Span, list[str]] = defaultdict(list)
        votes: dict[Span, float] = defaultdict(float)
        for key in self._questions:
            unread = set(self._unread(key))
            for place, part in enumerate(self._order[key], 1):
                if part in unread:
                    waiting[part].append(key)
                    votes[part] += 1 / place**2
        # Each wave is as large as all before it, so that a long document takes few of them.
        begun = [part for part in waiting if part in self._cached]
        wave = begun or sorted(waiting, key=lambda part: -votes[part])[: len(self._cached) or 1]
        return [
            Lookup(
                tier=rank,
                reason=", ".join(dict.fromkeys(reasons[key] for key in group)),
                start=part.start,
                end=part.end,
                questions=group,
                cache_seconds=cache_seconds,
            )
            for part in wave
            for group, cache_seconds in self._calls(part, waiting[part])
        ]

    def _calls(self, part: Span, keys: Sequence[str]) -> list[tuple[tuple[str, ...], int]]:
        size = self._layout.group_size
        again = [key for key in keys if self._passed_over[key, part]]  # the reply was probably cut off
        groups = in_groups([key for key in keys if key not in again], size) + in_groups(again, ceil(size / 4))
        if warm := self._cached.get(part):
            return [(group, warm) for group in groups]
        cache_seconds = self._layout.cache_seconds(len(groups))
        # A cache can be read only once the call that writes it has been answered.
        return [(group, cache_seconds) for group in (groups[:1] if cache_seconds else groups)]
