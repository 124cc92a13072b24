"""Look things up in a logged object, under whichever of their usual names it has."""

import json
import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from uptier_schemas.base import storable

_MOMENT = TypeAdapter(datetime)


class UnreadableError(Exception):
    """Reading this line would be guessing. The message says why, and it is skipped."""


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """`session_id`, `sessionId` and `Session ID` are one name."""
    return re.sub(r"[\W_]+", "", name).casefold()


def decoded(value: Any) -> Any:
    """Databases and gateways often keep an object or a list as a string of JSON."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return json.loads(value)
    return value


def as_text(value: Any) -> str:
    if value is None:
        return ""
    return storable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def is_set(flag: Any) -> bool:
    """Whatever is not plainly false."""
    return bool(flag) and str(flag).strip().casefold() not in ("false", "f", "no", "n", "0", "none", "null")


class Fields:
    """Anything but an object has no fields. A null or an empty string counts as absent."""

    def __init__(self, value: Any) -> None:
        value = decoded(value)
        self._values = {folded(name): each for name, each in value.items()} if isinstance(value, dict) else {}

    def has(self, *names: str) -> bool:
        """Whether it names one of these, even with no value."""
        return any(folded(name) in self._values for name in names)

    def get(self, *names: str) -> Any:
        for name in names:
            if (value := self._values.get(folded(name))) not in (None, ""):
                return value
        return None

    def within(self, *names: str) -> "Fields":
        return Fields(self.get(*names))

    def name(self, *names: str) -> str:
        """An id or a name, written as text or as a number."""
        value = self.get(*names)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return as_text(value).strip() if isinstance(value, str | int | float) else ""

    def count(self, *names: str) -> int | None:
        digits = self.name(*names)
        return int(digits) if re.fullmatch(r"[0-9]{1,9}", digits) else None

    def moment(self, *names: str) -> datetime | None:
        """ISO 8601, local if it names no zone; or seconds or milliseconds since 1970."""
        try:
            moment = _MOMENT.validate_python(self.name(*names))
            return moment if moment.tzinfo else moment.astimezone()
        except (ValueError, OverflowError):
            return None


class Facts(NamedTuple):
    """What a log says of the call that made a reply."""

    model: str | None = None
    at: datetime | None = None
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    logged_seq: float | None = None

    def over(self, other: "Facts") -> "Facts":
        return Facts._make(theirs if own is None else own for own, theirs in zip(self, other, strict=True))


def facts_in(fields: Fields) -> Facts:
    usage = fields.within("usage") if fields.get("usage") else fields
    prompt_tokens = usage.count("prompt_tokens")
    if prompt_tokens is None and (uncached := usage.count("input_tokens")) is not None:
        cached = (usage.count(f"cache_{how}_input_tokens") or 0 for how in ("read", "creation"))
        prompt_tokens = uncached + sum(cached)
    times = ("start_time", "started_at", "timestamp", "created_at", "created", "time", "ts")
    return Facts(
        fields.name("model", "model_id", "model_name") or None,
        fields.moment(*times) if fields.has(*times) else None,
        prompt_tokens,
        usage.count("completion_tokens", "output_tokens"),
    )
