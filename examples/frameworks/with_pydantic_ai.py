from orders import PROMPT, find_order, refund_order
from pydantic_ai import Agent

import stepcheck

Agent.instrument_all()
tools = stepcheck.wrap([find_order, refund_order])
agent = Agent("openai-chat:gpt-4.1-mini", instructions=PROMPT, tools=tools)


async def answer(message):
    result = await agent.run(message)
    return result.all_messages()
