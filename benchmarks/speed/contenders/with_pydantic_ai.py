"""Pydantic AI, with no instrumentation."""

import os
from contextlib import asynccontextmanager

from desks import TOOLS
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from task import INSTRUCTIONS


@asynccontextmanager
async def agent(url):
    model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=url, api_key=os.environ["MODEL_KEY"]))
    async with Agent(model, instructions=INSTRUCTIONS, tools=TOOLS) as clerk:

        async def ask(prompt):
            return (await clerk.run(prompt)).output

        yield ask
