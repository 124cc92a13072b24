"""What a model calls a server's tool: `server__tool`, in the letters and length that providers accept."""

import re
from collections.abc import Container

from uptier.errors import ConfigError
from uptier_schemas.base import digest

_JOINT = "__"
_MAX_CHARS = 64
_MAX_SERVER_CHARS = 32
_DIGEST_CHARS = 8


def tool_name(server: str, tool: str) -> str:
    return _portable(server + _JOINT + tool, r"[^a-zA-Z0-9_-]")


def parameter_name(name: str) -> str:
    return _portable(name, r"[^a-zA-Z0-9_.-]")


def server_of(tool: str, servers: Container[str]) -> str | None:
    """The server behind a name from `tool_name`."""
    server, joint, _ = tool.partition(_JOINT)
    return server if joint and server in servers else None


def check_server_name(server: str) -> None:
    if _JOINT in f"{server}_" or len(server) > _MAX_SERVER_CHARS:
        raise ConfigError(
            f"Rename mcp.{server}. Its name begins those of its tools, so it may have {_MAX_SERVER_CHARS} "
            "characters at most, with no _ at the end or beside another."
        )


def _portable(name: str, unfit: str) -> str:
    """A name that must change ends in a digest, so that it stays unique whatever other names there are."""
    fit = re.sub(unfit, "_", name)
    if fit == name and 0 < len(name) <= _MAX_CHARS:
        return name
    return f"{fit[: _MAX_CHARS - _DIGEST_CHARS - 1]}_{digest(name)[:_DIGEST_CHARS]}"
