"""The variables that a server is given. Their values are kept out of all that comes back from it."""

import os
import re
from typing import Any

from pydantic_core import to_json

from uptier.errors import ConfigError
from uptier_schemas.base import well_formed
from uptier_schemas.mcp import McpConfig

_SHORTEST_SECRET = 8  # hiding a value such as "1" or "true" would garble results


class Variables:
    def __init__(self, settings: McpConfig) -> None:
        self._settings = settings
        self._names = {
            form: name
            for name in settings.variables
            for secret in _secrets_in(well_formed(os.environ.get(name, "")).strip())
            for form in (secret, to_json(secret).decode()[1:-1], repr(secret)[1:-1])
            if len(secret) >= _SHORTEST_SECRET
        }
        self._secret = re.compile("|".join(map(re.escape, sorted(self._names, key=len, reverse=True))))

    def environment(self) -> dict[str, str]:
        return {name: _value(name) for name in self._settings.env}

    def headers(self) -> dict[str, str]:
        headers = {header: _header_value(name) for header, name in self._settings.headers_env.items()}
        if name := self._settings.token_env:
            headers["Authorization"] = f"Bearer {_header_value(name)}"
        return headers

    def hide(self, text: str) -> str:
        return self._secret.sub(lambda found: f"[${self._names[found[0]]}]", text) if self._names else text

    def hide_in_schema(self, part: Any) -> Any:
        """The names of parameters are left, since calls need them."""
        if isinstance(part, dict):
            return {
                key: each
                if key == "$ref" or (key == "required" and isinstance(each, list))
                else self.hide_in_schema(each)
                for key, each in part.items()
            }
        if isinstance(part, list):
            return [self.hide_in_schema(each) for each in part]
        return self.hide(part) if isinstance(part, str) else part


def _secrets_in(value: str) -> list[str]:
    """The whole, and the part that a server may quote alone: a header's credentials or a URL's password."""
    part = re.match(r"(?i)(?:bearer|basic|token) (\S+)$|[\w+]+://[^:/@]*:([^/@]+)@", value)
    return [value, part[1] or part[2]] if part else [value]


def _value(name: str) -> str:
    if not (value := os.environ.get(name, "")).strip():
        raise ConfigError(f"the variable {name} is not set")
    return value


def _header_value(name: str) -> str:
    value = _value(name).strip()
    if not (value.isascii() and value.isprintable()):
        raise ConfigError(f"the variable {name} holds characters that a header cannot")
    return value
