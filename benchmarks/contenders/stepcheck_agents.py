"""The scripted agents that `stepcheck run` is timed with."""

import asyncio

import stepcheck


@stepcheck.tool(writes=False)
def look_up(key: str) -> str:
    return key


async def instant(message: str) -> str:
    return "".join(look_up(key) for key in "abc")


async def waiting(message: str) -> str:
    await asyncio.sleep(0.1)
    return await instant(message)
