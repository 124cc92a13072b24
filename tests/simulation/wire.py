"""Pieces of requests."""

import time

import pytest

HAIKU, OLD_HAIKU, SONNET = "claude-haiku-5-5", "claude-haiku-4-5", "claude-sonnet-5-6"
BEDROCK_OLD_HAIKU = "global.anthropic.claude-haiku-4-5-20251001-v1:0"
BEDROCK_VERSION = {"anthropic_version": "bedrock-2023-05-31"}
HEADERS = {"x-api-key": "key", "anthropic-version": "2026-10-21"}
TOOL = {"name": "look", "input_schema": {"type": "object"}}
MARK = {"cache_control": {"type": "ephemeral"}}
MARK_1H = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def text(content, **extra):
    return {"type": "text", "text": content, **extra}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def use(call_id, **extra):
    return {"type": "tool_use", "id": call_id, "name": "look", "input": {}, **extra}


def result(call_id, **extra):
    return {"type": "tool_result", "tool_use_id": call_id, "content": "seen", **extra}


HI = {"role": "user", "content": "hi"}
SYSTEM = [text("s" * 4000, **MARK)]


def replayed(message):
    return assistant(*(block.model_dump(exclude_none=True) for block in message.content))


def wait_until(condition):
    deadline = time.monotonic() + 5
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


both_wires = pytest.mark.parametrize("wire", ["anthropic", "bedrock"])
