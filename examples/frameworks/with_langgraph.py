from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openinference.instrumentation.langchain import LangChainInstrumentor
from orders import PROMPT, find_order, refund_order

import stepcheck

LangChainInstrumentor().instrument()
tools = stepcheck.wrap([find_order, refund_order])
agent = create_agent(ChatOpenAI(model="gpt-4.1-mini"), tools, system_prompt=PROMPT)


async def answer(message):
    result = await agent.ainvoke({"messages": [("user", message)]})
    return result["messages"]
