"""LangChain's agent, with no checkpointer."""

import os
from contextlib import asynccontextmanager

from desks import TOOLS
from langchain.agents import create_agent
from langchain.tools import tool
from langchain_openai import ChatOpenAI
from task import INSTRUCTIONS


@asynccontextmanager
async def agent(url):
    model = ChatOpenAI(model="scripted", base_url=url, api_key=os.environ["MODEL_KEY"])
    clerk = create_agent(model, [tool(each, parse_docstring=True) for each in TOOLS], system_prompt=INSTRUCTIONS)

    async def ask(prompt):
        return (await clerk.ainvoke({"messages": [{"role": "user", "content": prompt}]}))["messages"][-1].content

    yield ask
