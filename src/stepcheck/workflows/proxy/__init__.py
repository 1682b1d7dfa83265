"""The parts of `mcp-proxy`, which runs in a process that the agent starts."""
