import os

from warm_question import QUESTIONS

from toolcrib.testing import ScriptedServer

# It calls the tool in its text and in `tool_calls` by turns, and then repeats the result.
MOCK_XLLAMACPP = """
import json
from unittest.mock import Mock as CommonParams

class Server:
    def __init__(self, params):
        self.in_text = False

    def handle_chat_completions(self, body):
        arguments = {"sql": "SELECT count(*) FROM orders WHERE status = 'shipped'"}
        if body["messages"][-1]["role"] == "tool":
            assert "<tool_call>" in body["messages"][-2]["content"]
            return {"choices": [{"message": {"content": body["messages"][-1]["content"]}}]}
        self.in_text = not self.in_text
        text = f"<tool_call>{json.dumps({'name': 'query', 'arguments': arguments})}</tool_call>"
        calls = [{"function": {"name": "query", "arguments": json.dumps(arguments)}}]
        return {"choices": [{"message": {"content": text} if self.in_text else {"content": None, "tool_calls": calls}}]}
"""


def test_both_sides_are_timed_and_scored_without_the_warm_up(tmp_path, monkeypatch, benchmark):
    (tmp_path / "xllamacpp.py").write_text(MOCK_XLLAMACPP)
    (tmp_path / "model.gguf").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with ScriptedServer(*["There are ten."] * (1 + len(QUESTIONS))) as server:
        figures, log = benchmark("warm_question.py", server, "--gguf", tmp_path / "model.gguf")
    assert [(figures[side]["n"], figures[side]["right"]) for side in ("toolcrib", "plain_loop")] == [(8, 2), (8, 1)]
    assert figures["ratio"] > 0
    assert log.count("[[104]]") == 2 * len(QUESTIONS)
