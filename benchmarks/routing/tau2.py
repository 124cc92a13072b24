"""Send the tau2 transcripts to the simulator under each routing policy, and read its bill.

Every policy gets the same predictions and makes the recorded calls, so the bills differ only by the tiers
chosen and by what becomes of the prompt cache. Quality is not measured, as no cheap model ran them.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.routing.public_data import rows_of
from tests.simulator import Call, Reply, Simulator
from uptier.ladder import build_ladder
from uptier.providers.anthropic import AnthropicProvider
from uptier.providers.base import Prompt
from uptier.routing.bundle import Router
from uptier.routing.manifests import STARTER_FOLDER
from uptier.routing.pipeline import replay
from uptier.routing.pipeline.samples import samples_of
from uptier.transcript import Transcript
from uptier_schemas.config import Config, TierConfig
from uptier_schemas.messages import AssistantMessage, Message, Text, ToolCall, ToolResult, UserMessage
from uptier_schemas.samples import RecordedCall, Recording
from uptier_schemas.snapshot import Agent, ToolSpec

MODELS = {"STANDARD": "claude-haiku-5-5", "ADVANCED": "claude-sonnet-5-6"}
USER_SECONDS = {"as recorded": 0, "ten-minute replies": 600}
POLICIES = [each for each in replay.POLICIES if each.fixed != replay.CHEAP]


def bill(data: Path) -> dict[str, Any]:
    recordings = {each.id: each for each in _recordings(data)}
    samples = (sample for each in recordings.values() for sample in samples_of(each))
    calls = replay.calls_of(samples, Router.load(STARTER_FOLDER))
    print(f"\n{len(recordings)} tau2 transcripts, {len(calls):,} calls, routed by the starter")
    print(f"{'users':20}{'policy':19}{'bill':>8}{'saving % (95%)':>22}{'on top %':>10}")
    figures: dict[str, Any] = {}
    for users, seconds in USER_SECONDS.items():
        timed = sorted(
            (_delayed(each, recordings, seconds) for each in calls), key=lambda each: each.at_seconds
        )
        bills = [_simulate(policy, timed, recordings) for policy in POLICIES]
        top = bills[0][0]
        for policy, (by_task, top_share) in zip(POLICIES, bills, strict=True):
            draws = np.random.default_rng(0).integers(len(top), size=(2000, len(top)))
            low, high = np.percentile(100 - 100 * by_task[draws].sum(1) / top[draws].sum(1), [2.5, 97.5])
            saving = f"{100 - 100 * by_task.sum() / top.sum():.1f} ({low:.1f} to {high:.1f})"
            print(f"{users:20}{policy.name:19}{by_task.sum():8.2f}{saving:>22}{100 * top_share:10.1f}")
            figures.setdefault(users, {})[policy.name] = round(by_task.sum(), 4)
    return {"tau2_bill_usd": figures}


def _simulate(
    policy: replay.Policy, calls: list[replay.Call], recordings: dict[str, Recording]
) -> tuple[np.ndarray, float]:
    """The bill for each task, and the share of calls on the top tier."""
    now = [0.0]
    by_task, transcripts = defaultdict[str, float](float), defaultdict[str, Transcript](Transcript)
    with Simulator(record=False, clock=lambda: now[0]) as simulator:
        settings = [
            TierConfig(name=name, provider="anthropic", model=model, base_url=simulator.url, local=True)
            for name, model in MODELS.items()
        ]
        cheap, top = build_ladder(Config(tiers=settings))
        providers = [AnthropicProvider(cheap), AnthropicProvider(top)]
        billed = list(replay.play(policy, calls, (cheap, top)))
        for call, tier, ttl_seconds, _, _ in billed:
            recording, transcript = recordings[call.thread], transcripts[call.thread]
            transcript.extend(
                each.model_dump_json() for each in recording.messages[len(transcript.messages) : call.seq]
            )
            now[0], before = call.at_seconds, simulator.bill()
            simulator.script = lambda _, reply=recording.messages[call.seq]: Reply(
                reply.text, [Call(each.name, each.arguments) for each in reply.calls]
            )
            prompt = Prompt(recording.agent, transcript, "tau2", ttl_seconds=ttl_seconds)
            providers[tier].send(prompt, providers[tier].encode(prompt), 60)
            by_task[call.session.partition("|")[0]] += float(simulator.bill() - before)
    top_share = sum(each.tier == replay.TOP for each in billed) / len(calls)
    return np.array([by_task[task] for task in sorted(by_task)]), top_share


def _delayed(call: replay.Call, recordings: dict[str, Recording], seconds: float) -> replay.Call:
    """As if each of the user's messages had taken this much longer."""
    turns = sum(each.role == "user" for each in recordings[call.thread].messages[: call.seq])
    return replace(call, at_seconds=call.at_seconds + turns * seconds)


def _recordings(data: Path) -> Iterator[Recording]:
    infos = {row["_file"]: row for row in rows_of(data, "tau2_bench/run_info")}
    by_domain = defaultdict(list)
    for row in rows_of(data, "tau2_bench/simulations"):
        environment = infos[row["_file"]]["info"]["environment_info"]
        domain = environment["domain_name"] + ("-alone" if "no-user" in row["_file"] else "")
        by_domain[domain, environment["policy"]].append(row)
    for (domain, policy), rows in by_domain.items():
        threads = [list(_messages(row, infos[row["_file"]]["tasks"])) for row in rows]
        replies = (
            message for each in threads for message, _ in each if isinstance(message, AssistantMessage)
        )
        names = sorted({call.name for reply in replies for call in reply.calls})  # the data has no schemas
        tools = {name: ToolSpec(name=name, description=name, parameters={"type": "object"}) for name in names}
        for row, timed in zip(rows, threads, strict=True):
            calls = [
                RecordedCall(run=row["id"], seq=seq, at=timed[seq - 1][1])
                for seq, (message, _) in enumerate(timed)
                if message.role == "assistant"
            ]
            yield Recording(
                id=row["id"],
                session=f"{domain} {row['task_id']}|{row['id']}",
                agent=Agent(name=domain, prompt=policy, tools=tools),
                messages=[message for message, _ in timed],
                calls=calls,
            )


def _messages(row: dict[str, Any], tasks: list[dict[str, Any]]) -> Iterator[tuple[Message, datetime]]:
    """The agent's side: without its scripted greeting, or the user's own tool calls."""

    def at(stamp: str) -> datetime:
        return datetime.fromisoformat(stamp).replace(tzinfo=UTC)

    if "no-user" in row["_file"]:
        ticket = next(task["ticket"] for task in tasks if task["id"] == row["task_id"])
        yield UserMessage(text=ticket), at(row["start_time"])
    for each in row["messages"]:
        text, moment = each["content"] or "", at(each["timestamp"])
        if each["role"] == "user" and not each["tool_calls"]:
            yield UserMessage(text=text), moment
        elif each["role"] == "tool" and each["requestor"] == "assistant":
            yield (
                ToolResult(call_id=each["id"], text=text, problem="failed" if each["error"] else None),
                moment,
            )
        elif each["role"] == "assistant" and each["usage"]:
            calls = (
                ToolCall(id=one["id"], name=one["name"], arguments=one["arguments"])
                for one in each["tool_calls"] or ()
            )
            yield AssistantMessage(parts=(*([Text(text=text)] if text.strip() else []), *calls)), moment
