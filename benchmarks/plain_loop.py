"""A plain tool-calling loop on xllamacpp, for warm_question.py. It runs in an interpreter that need not have Toolcrib.

It reads a job as JSON from standard input, and prints one line for each question.
"""

import json
import re
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

MARK = "answered: "
"""Begins each of this program's lines, since llama.cpp may print its own."""
STEPS = 6
_MOST_ROWS = 50
_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
_QUERY = {
    "type": "function",
    "function": {
        "name": "query",
        "description": "Run one SQLite query on the shop's database.",
        "parameters": {"type": "object", "properties": {"sql": {"type": "string"}}, "required": ["sql"]},
    },
}


def with_calls_as_text(message: dict[str, Any]) -> str:
    """SmolLM3's template does not render `tool_calls`, so they go back into the text."""
    text = message.get("content") or ""
    for call in () if _CALL.search(text) else message.get("tool_calls") or ():
        arguments = call["function"]["arguments"]
        with suppress(TypeError, ValueError):
            arguments = json.loads(arguments)
        text += f"<tool_call>{json.dumps({'name': call['function']['name'], 'arguments': arguments})}</tool_call>"
    return text


def result_of(call: str, database: sqlite3.Connection) -> str:
    try:
        cursor = database.execute(json.loads(call)["arguments"]["sql"])
        return json.dumps({"columns": [one[0] for one in cursor.description], "rows": cursor.fetchmany(_MOST_ROWS)})
    except (sqlite3.Error, ValueError, KeyError, TypeError) as error:
        return json.dumps({"error": str(error)})


def answer(complete: Callable[[dict[str, Any]], Any], database: sqlite3.Connection, question: str) -> dict[str, Any]:
    schema = "\n".join(sql for (sql,) in database.execute("SELECT sql FROM sqlite_master WHERE type = 'table'"))
    system = f"Answer questions from the shop's database, with the query tool.\n\n{schema}"
    messages, trail = [{"role": "system", "content": system}, {"role": "user", "content": question}], []
    settings = {"temperature": 0, "max_tokens": 256, "chat_template_kwargs": {"enable_thinking": False}}
    for _ in range(STEPS):
        reply = complete({"messages": messages, "tools": [_QUERY], **settings})
        if "choices" not in reply:
            return {"text": "", "trail": [*trail, f"no reply: {reply}"]}
        text = with_calls_as_text(reply["choices"][0]["message"])
        if not (calls := _CALL.findall(text)):
            return {"text": text, "trail": trail}
        messages.append({"role": "assistant", "content": text})
        for call in calls:
            messages.append({"role": "tool", "content": result_of(call, database)})
            trail.append(f"{call.strip()} -> {messages[-1]['content'][:300]}")
    return {"text": "", "trail": trail}


def main() -> None:
    import xllamacpp

    job = json.load(sys.stdin)
    params = xllamacpp.CommonParams()
    params.model.path = job["gguf"]
    params.n_ctx = 4096
    params.n_parallel = 1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = job["threads"]
    server = xllamacpp.Server(params)
    with closing(sqlite3.connect(f"{Path(job['database']).as_uri()}?mode=ro", uri=True)) as database:
        for question in job["questions"]:
            began = time.monotonic()
            found = answer(server.handle_chat_completions, database, question)
            print(f"\n{MARK}{json.dumps(found | {'seconds': time.monotonic() - began})}", flush=True)


if __name__ == "__main__":
    main()
