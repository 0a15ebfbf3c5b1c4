"""What the constrained mode does for a small model behind a server."""

import json
from dataclasses import replace

from toolcrib.core.messages import Call, Message, ToolHints, ToolSpec
from toolcrib.core.model import Reply, Request
from toolcrib.core.values import dump
from toolcrib.models.modes import constrained

SQL = {"type": "object", "properties": {"sql": {"type": "string"}}, "required": ["sql"]}
TOOLS = [ToolSpec("db_schema", "Lists tables.", {"type": "object"}), ToolSpec("db_query", "Runs a query.", SQL)]
HINTS = {
    "db_schema": ToolHints(spare=True),
    "db_query": ToolHints(patterns=lambda _: {"sql": "^SELECT 1$"}, examples=[("One, please", {"sql": "SELECT 1"})]),
}
ASKED = [Message("system", "Help."), Message("user", "Who buys most?")]


class Wire:
    def __init__(self, name, **arguments):
        self.text = json.dumps({"tool_calls": [{"name": name, "arguments": arguments}]})

    async def send(self, request, schema=None):
        self.texts, self.schema = [message.text for message in request.messages], json.dumps(schema)
        return Reply(self.text)


def after(result):
    asked = Message("assistant", calls=(Call("1", "db_query", {"sql": "SELECT nope"}),))
    answered = Message("tool", dump(result), call_id="1", is_error=result["status"] != "ok")
    return Request([*ASKED, asked, answered], TOOLS, failures=int(answered.is_error), hints=HINTS)


async def test_examples_come_first_and_a_spare_tool_is_not_offered():
    await constrained.complete(wire := Wire("db_query", sql="SELECT 2"), Request(ASKED, TOOLS, hints=HINTS))
    assert wire.texts[1::2] == ["One, please", "Who buys most?"]
    assert "db_schema" not in wire.texts[0] + wire.schema


async def test_among_many_tools_there_are_no_examples():
    others = [replace(TOOLS[1], name=f"other_{number}") for number in range(3)]
    await constrained.complete(wire := Wire("other_1", sql=""), Request(ASKED, [*TOOLS, *others], hints=HINTS))
    assert len(wire.texts) == 2


async def test_after_a_failure_it_starts_afresh_with_a_note_and_must_call():
    await constrained.complete(wire := Wire("db_query", sql="SELECT 1"), after({"status": "error", "message": "No."}))
    assert wire.texts[-1] == "Who buys most?\nNote: No."
    assert "nope" not in "".join(wire.texts)
    assert '"reply"' not in wire.schema
