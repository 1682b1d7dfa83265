"""Asking a scripted server through the real SDK."""

import asyncio

from stepcheck.llm.client import Client
from stepcheck.model.language_models import ModelSettings

HELLO = [{"role": "user", "content": "Hello"}]
SCHEMA = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}
TOOLS = [{"type": "function", "function": {"name": "search", "description": "Find.", "parameters": SCHEMA}}]
PROVIDERS = ["openai", "anthropic"]


def client_of(server=None, **settings):
    address = {"base_url": server.url} if server else {}
    return Client(ModelSettings(**{"model": "m", **address, **settings}), "suite.yaml, judge")


def ask(client, messages=HELLO, **options):
    return asyncio.run(client.ask(messages, **options))


def ask_together(client, count, **options):
    async def together():
        try:
            return await asyncio.gather(*(client.ask(HELLO, **options) for _ in range(count)), return_exceptions=True)
        finally:
            await client.close()

    return asyncio.run(together())
