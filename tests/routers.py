"""Made-up runs with a rule to learn: the cheap tier fails on a long tool result, or gives up."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from uptier.routing.matrix import Vectoriser
from uptier.routing.pipeline.calibration import Runs, Thresholds
from uptier.routing.pipeline.fitting import grow
from uptier.routing.pipeline.recipes import COUNTS
from uptier.routing.pipeline.samples import samples_of, write_records
from uptier_schemas.messages import AssistantMessage, Text, ToolCall, ToolResult, UserMessage
from uptier_schemas.samples import Label, RecordedCall, Recording
from uptier_schemas.snapshot import Agent

AGENT = Agent(name="researcher", prompt="You are a researcher.", tools={})
TASK, SHORT, LONG = "Look up the price.", "The price is 12.", "straw " * 900
GOOD, GIVING_UP = "The price is 12.", "Sorry, I could not find it."
MONDAY = datetime(2026, 11, 2, 12, tzinfo=UTC)


def recording(name, result=SHORT, answer=GOOD, at=MONDAY):
    call = ToolCall(id="a", name="echo", arguments={"text": "price"})
    messages = [
        UserMessage(text=TASK),
        AssistantMessage(parts=(call,)),
        ToolResult(call_id="a", text=result),
        AssistantMessage(parts=(Text(text=answer),)),
    ]
    calls = [RecordedCall(run=name, seq=seq, cheap=True, at=at + timedelta(seconds=seq)) for seq in (1, 3)]
    return Recording(id=name, session=name, agent=AGENT, messages=messages, calls=calls)


def labelled(sessions, seed=0, at=MONDAY, long_is_hard=True):
    draw = random.Random(seed)
    for number in range(sessions):
        is_long, gives_up = draw.random() < 0.2, draw.random() < 0.15
        made = recording(f"s{seed}-{number}", LONG if is_long else SHORT, GIVING_UP if gives_up else GOOD, at)
        for sample in samples_of(made):
            failed = sample.seq == 3 and (gives_up or (is_long and long_is_hard))
            yield sample.model_copy(update={"label": Label(failed=failed, source="supplied")})


def write_bundle(folder, threshold=0.5):
    """Each head reads one count, so that a test of serving can tell what it will predict."""
    features = {"before": ("latest_tool_result_char_length",), "draft": ("gives_up",)}
    samples = list(labelled(200))
    recipe = replace(
        COUNTS, features=features, parameters={"objective": "binary:logistic"}, rounds=20, linear=False
    )
    grown = grow(samples, ["train"] * len(samples), recipe, Vectoriser(None, None))
    thresholds = Thresholds(threshold, threshold)
    grown.router(thresholds, thresholds, Runs.of(grown.scored["train"]), 1).save(folder)
    return folder


def write_labelled(path, sessions=600):
    write_records(path, labelled(sessions))
    return path
