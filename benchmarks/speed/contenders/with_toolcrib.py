"""Toolcrib, with every default on. The manifest is in task.py."""

from contextlib import asynccontextmanager

from toolcrib import Workspace


@asynccontextmanager
async def agent(url):
    async with Workspace.open("toolcrib.yaml") as crib:

        async def ask(prompt):
            return (await crib.run("clerk", prompt)).text

        yield ask
