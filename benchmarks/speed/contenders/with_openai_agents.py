"""The OpenAI Agents SDK, with no session and no tracing."""

import os
from contextlib import asynccontextmanager

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from desks import TOOLS
from openai import AsyncOpenAI
from task import INSTRUCTIONS


@asynccontextmanager
async def agent(url):
    set_tracing_disabled(True)
    async with AsyncOpenAI(base_url=url, api_key=os.environ["MODEL_KEY"]) as client:
        model, tools = OpenAIChatCompletionsModel("scripted", client), [function_tool(each) for each in TOOLS]
        clerk = Agent(name="clerk", instructions=INSTRUCTIONS, model=model, tools=tools)

        async def ask(prompt):
            return (await Runner.run(clerk, prompt)).final_output

        yield ask
