"""Public runs as recordings, and through `samples_of` as the samples that a user's own runs would give."""

import gzip
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from uptier.routing.pipeline.samples import samples_of
from uptier_schemas.messages import AssistantMessage, Message, Text, ToolCall, ToolResult, UserMessage
from uptier_schemas.samples import Label, RecordedCall, Recording, Sample
from uptier_schemas.snapshot import Agent

MIXTRAL, GPT_4 = "mistralai/Mixtral-8x7B-Instruct-v0.1", "gpt-4-1106-preview"


@dataclass(frozen=True, slots=True)
class Run:
    task: str
    """The session of its samples, so that no split parts a task's runs."""
    model: str
    failed: bool
    samples: list[Sample]
    topic: str = ""
    usage: tuple[int, int] | None = None
    """Prompt and output tokens, where the data has them."""

    def beside(self, higher_failed: bool) -> "Run":
        """Labelled with the strong model's outcome too."""
        label = Label(failed=self.failed, higher_failed=higher_failed, source="outcome")
        return replace(self, samples=[each.model_copy(update={"label": label}) for each in self.samples])


def rows_of(data: Path, name: str) -> Iterator[dict[str, Any]]:
    with gzip.open(data / f"{name}.jsonl.gz") as file:
        yield from map(json.loads, file)


def run_of(task: str, model: str, failed: bool, messages: list[Message], prompt: str = "") -> Run:
    """The calls are the replies of the last turn. A run that broke off ends in an empty answer."""
    if not isinstance(messages[-1], AssistantMessage) or messages[-1].calls:
        messages = [*messages, _reply("")]
    start = max(seq for seq, each in enumerate(messages) if isinstance(each, UserMessage))
    name = f"{task}/{model}"
    recording = Recording(
        id=name,
        session=task,
        agent=Agent(name=model, prompt=prompt, tools={}),  # a task's runs share a session, but no lock
        messages=messages,
        calls=[
            RecordedCall(run=name, seq=seq)
            for seq, each in enumerate(messages)
            if seq > start and isinstance(each, AssistantMessage)
        ],
    )
    return Run(task, model, failed, list(samples_of(recording))).beside(higher_failed=False)


def agentdojo(data: Path) -> list[Run]:
    runs = []
    for row in rows_of(data, "agentdojo/runs"):
        prompt, messages = "", list[Message]()
        for each in row["messages"]:
            text = each["content"] or ""
            if isinstance(text, list):
                text = "\n".join(block["content"] or "" for block in text)
            match each["role"]:
                case "system":
                    prompt = text
                case "user":
                    messages.append(UserMessage(text=text))
                case "assistant":
                    calls = [(call["function"], call["args"]) for call in each["tool_calls"] or []]
                    messages.append(_reply(text, calls))
                case "tool":
                    messages.append(_result(each["error"] or text, failed=bool(each["error"])))
        task = f"{row['suite_name']}/{row['user_task_id']}"
        runs.append(run_of(task, row["_model"], not row["utility"], messages, prompt))
    return runs


def ko_agentbench(data: Path) -> list[Run]:
    runs = []
    for row in rows_of(data, "ko_agentbench/runs"):
        failed = not row["_evaluation"]["metrics"]["SR"]["score"]
        run = run_of(row["task_id"], row["_model"], failed, _ko_messages(row))
        tokens = row["token_usage"]
        runs.append(replace(run, usage=(tokens.get("prompt_tokens", 0), tokens.get("completion_tokens", 0))))
    return runs


def _ko_messages(row: dict[str, Any]) -> list[Message]:
    """The log has no calls in it: they are listed apart, in order, but for those of scripted turns."""
    made = iter(row["tool_calls"])
    turns: list[tuple[dict[str, Any], list[dict[str, Any]]]] = []
    for each in row["conversation_log"]["messages"] or [{"role": "user", "content": row["instruction"]}]:
        if each["role"] == "tool":
            turns[-1][1].append(each)
        else:
            turns.append((each, []))
    messages: list[Message] = []
    for each, results in turns:
        text = each["content"] or ""
        if each["role"] == "user":
            messages.append(UserMessage(text=text))
            continue
        scripted = {"tool_name": "tool", "arguments": {}, "success": True}
        calls = [scripted if one["tool_call_id"].startswith("seed_") else next(made) for one in results]
        messages.append(_reply(text, [(call["tool_name"], call["arguments"]) for call in calls]))
        messages += [
            _result(json.dumps(one["content"], ensure_ascii=False), failed=not call["success"])
            for call, one in zip(calls, results, strict=True)
        ]
    return messages


def questions(data: Path, name: str) -> list[Run]:
    """Mixtral's runs of `mmlu` or `gsm8k`, beside GPT-4's outcomes. Only GSM8K has the replies."""
    runs = []
    for number, row in enumerate(rows_of(data, f"routellm/{name}")):
        if row["_contaminated"]:
            continue
        reply = row.get(f"{MIXTRAL}_response")
        messages = [UserMessage(text=row["prompt"]), _reply(reply or "")]
        run = run_of(f"{name}/{number}", MIXTRAL, not row[MIXTRAL], messages).beside(not row[GPT_4])
        runs.append(replace(without_drafts(run) if reply is None else run, topic=row.get("_subject", "")))
    return runs


def without_drafts(run: Run) -> Run:
    return replace(run, samples=[each.model_copy(update={"draft": None}) for each in run.samples])


def functionchat(data: Path) -> Iterator[tuple[str, Sample]]:
    """Each expected reply of the dialogs, with its kind. They have no outcomes: all are right."""
    for number, dialog in enumerate(rows_of(data, "functionchat_ko/dialog")):
        for turn in dialog["turns"]:
            messages = [_chat_message(each) for each in (*turn["query"], turn["ground_truth"])]
            run = run_of(f"functionchat/{number}", "expected", False, messages)
            seq = len(messages) - 1
            yield turn["type_of_output"], next(each for each in run.samples if each.seq == seq)


def _chat_message(message: dict[str, Any]) -> Message:
    text = message["content"] or ""
    if message["role"] == "assistant":
        functions = [call["function"] for call in message.get("tool_calls") or []]
        return _reply(text, [(each["name"], json.loads(each["arguments"])) for each in functions])
    return UserMessage(text=text) if message["role"] == "user" else _result(text, failed=False)


def _reply(text: str, calls: list[tuple[str, dict[str, Any]]] | None = None) -> AssistantMessage:
    made = [ToolCall(id="call", name=name, arguments=arguments) for name, arguments in calls or []]
    return AssistantMessage(parts=(Text(text=text), *made))


def _result(text: str, *, failed: bool) -> ToolResult:
    return ToolResult(call_id="call", text=text, problem="failed" if failed else None)
