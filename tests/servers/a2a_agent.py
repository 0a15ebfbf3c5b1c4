"""A plain agent built on the official A2A SDK, with no Toolcrib in it."""

import threading
from contextlib import contextmanager

import uvicorn
from a2a import types
from a2a.helpers import new_data_part, new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette

from toolcrib.server.main import listen, url_of


class Converter(AgentExecutor):
    """Greets with a bare message, asks which currency to convert to, and crashes on request."""

    async def execute(self, context, event_queue):
        text = context.get_user_input()
        if text == "crash":
            raise RuntimeError("Half done.")
        if text == "hello":
            await event_queue.enqueue_event(new_text_message("Hello yourself."))
            return
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if context.current_task is None:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
            await task.requires_input(task.new_agent_message([types.Part(text="To which currency?")]))
        else:
            await task.add_artifact([new_data_part({"amount": 12, "currency": text})])
            await task.complete()

    async def cancel(self, context, event_queue):
        raise NotImplementedError


@contextmanager
def a2a_agent(binding="JSONRPC"):
    with listen("127.0.0.1", 0) as listener:
        url, path = url_of(listener), "/rpc" if binding == "JSONRPC" else ""
        card = types.AgentCard(
            name="converter",
            description="Converts money.",
            version="1",
            supported_interfaces=[
                types.AgentInterface(url=url + path, protocol_binding=binding, protocol_version="1.0")
            ],
            capabilities=types.AgentCapabilities(),
        )
        handler = DefaultRequestHandler(Converter(), InMemoryTaskStore(), card)
        routes = create_jsonrpc_routes(handler, path) if path else create_rest_routes(handler)
        app = Starlette(routes=[*create_agent_card_routes(card), *routes])
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(30)
