"""MCP servers for the tests: one built on the `mcp` package, and a bare one that can misbehave."""
