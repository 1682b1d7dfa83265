"""The run's side of `mcp-proxy`. Nothing here needs the MCP SDK."""
