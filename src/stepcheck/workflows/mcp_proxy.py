"""Sit between an agent and a real MCP server, so that a trial records and breaks the server's tools."""

import asyncio
import os
import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack
from importlib.util import find_spec

from stepcheck.model.errors import InputError
from stepcheck.workflows.proxy.trial import VARIABLE, Trial, say


def mcp_proxy(server: Sequence[str], address: str | None, dry_run: bool, headers: Sequence[str]) -> bool:
    """Serve on stdio until the agent closes it. False if the server failed meanwhile."""
    address = os.environ.get(VARIABLE) if address is None else address
    return asyncio.run(_serve(server, None if address is None else Trial(address), dry_run, headers))


async def _serve(words: Sequence[str], trial: Trial | None, dry_run: bool, headers: Sequence[str]) -> bool:
    if trial is None:
        fate = "only read-only tools run" if dry_run else "they pass through"
        say(f"no trial (--trial or {VARIABLE}), so calls aren't recorded, and {fate}")
    elif not await trial.tell({"tools": []}):
        say("the trial is over or can't be reached, so no tool will be executed")
    if find_spec("mcp") is None:
        raise await _refusal(trial, 'mcp-proxy needs an extra. In the clone, run: pip install ".[mcp]"')

    from mcp import stdio_server

    from stepcheck.workflows.proxy.relay import Relay
    from stepcheck.workflows.proxy.server import Server
    from stepcheck.workflows.proxy.upstream import connected

    async with AsyncExitStack() as stack:
        try:
            server = Server(await stack.enter_async_context(connected(words, headers)), trial)
        except (OSError, ValueError) as error:
            raise await _refusal(trial, f"mcp-proxy could not start the MCP server: {error}") from None
        async with stdio_server() as agent:
            await Relay(agent, server, trial, dry_run).run()
        # A client soon signals a proxy that is slow to leave, which would orphan a server that is slow to stop.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    return not server.failed


async def _refusal(trial: Trial | None, problem: str) -> InputError:
    if trial:
        await trial.tell({"broken": problem})
    return InputError(problem)
