"""A process that lists the tools of some servers, all at once, for the client that started it."""

import asyncio
import sys
from typing import Any

from mcp_types import Tool, ToolAnnotations
from pydantic_core import to_json

from uptier.children import Parent
from uptier.tools.mcp.catalog import Listed
from uptier.tools.mcp.connection import NotSentError, connect
from uptier.tools.mcp.schemas import UnfitError, mend
from uptier.tools.mcp.transports import Transport
from uptier.tools.mcp.variables import Variables
from uptier_schemas.base import storable
from uptier_schemas.config import Config

MAX_DESCRIPTION_CHARS = 50_000
_LAST_WORDS_CHARS = 300


def main(*fds: int) -> None:
    parent = Parent(*fds)
    while True:
        config = Config.model_validate_json(parent.request())
        parent.answer(to_json(asyncio.run(_list_all(config))))


async def _list_all(config: Config) -> dict[str, list[Listed] | str]:
    lists = (_list(server, Transport(settings, config.folder)) for server, settings in config.mcp.items())
    return dict(zip(config.mcp, await asyncio.gather(*lists), strict=True))


async def _list(server: str, transport: Transport) -> list[Listed] | str:
    """Its tools, or why they could not be listed."""
    try:
        async with connect(server, transport) as connection:
            tools = connection.tools.values()
    except NotSentError as error:
        said = " ".join(transport.variables.hide(transport.stderr.decode(errors="replace")).split())
        return storable(f"{error}. It last wrote: {said[-_LAST_WORDS_CHARS:]}" if said else str(error))
    return [_listed(tool, transport.variables) for tool in tools]


def _listed(tool: Tool, variables: Variables) -> Listed:
    description = storable(variables.hide((tool.description or "").strip() or tool.title or tool.name))
    hints = tool.annotations or ToolAnnotations()
    parameters: dict[str, Any] = {}
    try:
        if len(description) > MAX_DESCRIPTION_CHARS:
            raise UnfitError(f"its description is over the limit of {MAX_DESCRIPTION_CHARS:,} characters")
        parameters, problem = variables.hide_in_schema(mend(tool.input_schema)), None
    except UnfitError as error:
        problem = variables.hide(str(error))
    return Listed(
        tool.name, description, parameters, bool(hints.read_only_hint), bool(hints.idempotent_hint), problem
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
