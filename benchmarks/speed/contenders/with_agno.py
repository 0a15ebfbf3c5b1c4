"""Agno, with no database."""

import os
from contextlib import asynccontextmanager

from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from desks import TOOLS
from task import INSTRUCTIONS


@asynccontextmanager
async def agent(url):
    model = OpenAILike(id="scripted", base_url=url, api_key=os.environ["MODEL_KEY"])
    clerk = Agent(model=model, instructions=INSTRUCTIONS, tools=TOOLS, telemetry=False)

    async def ask(prompt):
        return (await clerk.arun(prompt)).content

    yield ask
