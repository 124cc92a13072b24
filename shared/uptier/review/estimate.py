"""Price a review from the lengths of its documents, before any model is called."""

from collections.abc import Sequence
from decimal import Decimal
from math import ceil

from uptier.review import prompts
from uptier.review.parts import tokens_of
from uptier.review.rungs import Rung, in_groups
from uptier.routing.pricing import cached_usage
from uptier_schemas.messages import Usage
from uptier_schemas.reviews import Question

_REPLY_TOKENS = 80
"""For a question, with its quotes: most have none. Thinking comes on top."""
DOUBTED_SHARE = 0.25


def first_look_usd(rung: Rung, text: str, questions: Sequence[Question]) -> Decimal:
    """If every part has to be read for every question."""
    total = Decimal(0)
    groups = in_groups(questions, rung.layout.group_size)
    cache_seconds = rung.layout.cache_seconds(len(groups))
    briefs = [(tokens_of(prompts.brief(group)), _REPLY_TOKENS * len(group)) for group in groups]
    for part in rung.layout.parts(text):
        shared = tokens_of(prompts.INSTRUCTIONS + text[part.start : part.end])
        for number, (brief, reply) in enumerate(briefs):
            usage = (
                cached_usage(shared, shared * bool(number), reply, cache_seconds)
                if cache_seconds
                else Usage(input_tokens=shared, output_tokens=reply)
            )
            total += rung.tier.cost_usd(usage.model_copy(update={"input_tokens": usage.input_tokens + brief}))
    return total


def second_look_usd(rung: Rung, text: str, questions: Sequence[Question]) -> Decimal:
    return first_look_usd(rung, text, questions[: ceil(DOUBTED_SHARE * len(questions))])
