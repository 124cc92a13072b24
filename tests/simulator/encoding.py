"""Bytes and tokens."""

import json
from typing import Any

import orjson

BYTES_PER_TOKEN = 4


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # a script may answer with a lone surrogate or a huge integer, as a model can
        return json.dumps(value, separators=(",", ":")).encode()


def count_tokens(content: str | bytes) -> int:
    if isinstance(content, str) and not content.isascii():
        content = content.encode(errors="surrogatepass")
    return -(-len(content) // BYTES_PER_TOKEN)


def split_deltas(text: str) -> list[str]:
    """Up to three pieces, cut with no regard for words or JSON syntax."""
    size = len(text) // 3 + 1
    return [text[start : start + size] for start in range(0, len(text), size)]
