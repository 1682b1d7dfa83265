from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
from openai import AsyncOpenAI
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from orders import PROMPT, find_order, refund_order

import stepcheck

OpenAIAgentsInstrumentor().instrument()
tools = stepcheck.wrap([function_tool(find_order), function_tool(refund_order)])
model = OpenAIChatCompletionsModel("gpt-4.1-mini", AsyncOpenAI())
agent = Agent(name="support", instructions=PROMPT, model=model, tools=tools)


async def answer(message):
    result = await Runner.run(agent, message)
    return result.to_input_list()
