"""The loop that one would write by hand: no validation, no limits, no record."""

import inspect
import json
import os
from contextlib import asynccontextmanager

import aiohttp
from desks import TOOLS
from task import INSTRUCTIONS

PARAMETERS = {
    "type": "object",
    "properties": {
        "ticket": {"type": "string", "description": "The ticket's code."},
        "priority": {"type": "integer", "description": "How urgent it is, from 1 to 5."},
        "note": {"type": "string", "description": "A remark for the desk.", "default": ""},
    },
    "required": ["ticket", "priority"],
}


@asynccontextmanager
async def agent(url):
    functions = {each.__name__: each for each in TOOLS}
    described = [{"name": name, "description": each.__doc__.splitlines()[0]} for name, each in functions.items()]
    tools = [{"type": "function", "function": {**each, "parameters": PARAMETERS}} for each in described]
    headers = {"Authorization": f"Bearer {os.environ['MODEL_KEY']}"}
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers=headers) as session:

        async def ask(prompt):
            messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": prompt}]
            while True:
                body = {"model": "scripted", "messages": messages, "tools": tools}
                async with session.post(f"{url}/chat/completions", json=body, raise_for_status=True) as response:
                    messages.append(message := (await response.json())["choices"][0]["message"])
                if not message.get("tool_calls"):
                    return message["content"]
                for call in message["tool_calls"]:
                    result = functions[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
                    result = await result if inspect.isawaitable(result) else result
                    messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})

        yield ask
