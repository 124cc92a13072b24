"""The `[mcp.NAME]` sections of `uptier.toml`."""

from uptier_schemas.base import Contract


class McpConfig(Contract):
    """An MCP server whose tools agents may call."""
