"""One conversation, written as each kind of log would have it."""

import json
from typing import NamedTuple


class Use(NamedTuple):
    id: str
    name: str
    arguments: dict
    result: str


class Step(NamedTuple):
    """A reply, after the user's request if it begins a turn."""

    request: str | None
    text: str
    uses: tuple[Use, ...] = ()


def user(text):
    return {"role": "user", "content": text}


def assistant(text=None, *calls):
    tool_calls = [
        {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id_, name, arguments in calls
    ]
    return {"role": "assistant", "content": text, "tool_calls": tool_calls or None}


def tool(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def openai(steps):
    messages = [{"role": "system", "content": "Be brief."}]
    for request, text, uses in steps:
        messages += [user(request)] if request else []
        messages.append(assistant(text or None, *((*use[:2], json.dumps(use.arguments)) for use in uses)))
        messages += [tool(use.id, use.result) for use in uses]
    return messages


def exchanges(messages, **fields):
    """A line for each call, as a gateway writes them."""
    return [
        {"request": {"messages": messages[:seq]}, "response": {"choices": [{"message": message}]}, **fields}
        for seq, message in enumerate(messages)
        if message["role"] == "assistant"
    ]


def anthropic(steps):
    messages = []
    for request, text, uses in steps:
        messages += [user([{"type": "text", "text": request}])] if request else []
        blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "x"}, {"type": "text", "text": text}]
        blocks += [
            {"type": "tool_use", "id": use.id, "name": use.name, "input": use.arguments} for use in uses
        ]
        messages.append({"role": "assistant", "content": blocks})
        results = [{"type": "tool_result", "tool_use_id": use.id, "content": use.result} for use in uses]
        messages += [user(results[::-1])] if uses else []
    return {"system": [{"type": "text", "text": "Be brief."}], "messages": messages}


def flat(steps, session):
    records = [{"role": "SYSTEM", "content": "Be brief."}]
    for request, text, uses in steps:
        records += [{"role": "USER", "content": request}] if request else []
        records += [{"role": "Assistant", "content": text}] if text else []
        for use in uses:
            call = {"tool_call_id": use.id, "tool_name": use.name, "content": use.arguments}
            records.append({"role": "TOOL_CALL", **call})
        records += [{"role": "TOOL_RESULT", "tool_call_id": use.id, "content": use.result} for use in uses]
    return [{"session_id": session, "seq": str(seq), **record} for seq, record in enumerate(records)]


def jsonl(lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
