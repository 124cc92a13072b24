"""MCP servers as sources of tools. The `mcp` package is slow to import, so only child processes do."""
