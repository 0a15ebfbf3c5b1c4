"""The child process of an embedded model: jobs arrive on standard input and events leave on standard output.

Each is a line of JSON. A `null` stops the job in hand, and the end of the input ends the process.
"""

import json
import math
import os
import queue
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from toolcrib.core.errors import Unavailable
from toolcrib.core.values import JsonObject
from toolcrib.models.local import weights

# On a CPU the runtime keeps the attention cache of every prompt, about 0.2 MB a token for a 1.7B model, and has no
# way to drop one. So the process is replaced once it has grown by this share of the free memory.
_MEMORY_SHARE = 1 / 3
_MOST_GROWTH = 8 << 30
# Free white space lets a small model pad its JSON for ever. `lenient` skips keywords that cannot be enforced.
_GUIDANCE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}
# Having just read JSON and tags, a small model is apt to write more of them in place of a sentence.
_PROSE = r"/[^<{\[\s]([^<]|<[^t])*/"
# Four times the same stretch at the end of the text, which is searched backwards: the model will never get out.
_STUCK = re.compile(r"\A(.{12,150}?)\1{3}", re.DOTALL)
_STUCK_CHARS = 600
_LONG_PROMPT = 500


def main(source: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["RUST_BACKTRACE"] = "0"  # It would be part of each error message.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    # Threads that spin while they wait make the model many times slower once anything else wants a core.
    os.environ.setdefault("CANDLE_BARRIER_POOL_SPIN_LIMIT", "0")
    events = os.fdopen(os.dup(1), "w")
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    jobs: queue.SimpleQueue[JsonObject | None] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(jobs,), daemon=True).start()

    def emit(**event: object) -> None:
        print(json.dumps(event), file=events, flush=True)

    def notify(text: str) -> None:
        emit(notice=text)

    # A panic in Rust arrives as a BaseException.
    try:
        path = weights.locate(source, notify)
        os.dup2(silence, 2)  # The progress bar is done, and the runtime's log is not for users.
        runner = weights.load(source, path, notify)
    except BaseException as error:
        emit(unavailable=str(error) if isinstance(error, Unavailable) else f"{source} cannot be loaded: {_line(error)}")
        threading.Event().wait()
    decoder, me = Decoder(runner), psutil.Process()
    most = me.memory_info().rss + min(psutil.virtual_memory().available * _MEMORY_SHARE, _MOST_GROWTH)
    while True:
        if job := jobs.get():
            try:
                emit(text="")
                end = decoder.run(job, lambda text: emit(text=text), stopped=lambda: not jobs.empty())
                emit(**end, full=me.memory_info().rss > most)
            except BaseException as error:
                emit(error=_line(error))


def _listen(jobs: "queue.SimpleQueue[JsonObject | None]") -> None:
    for line in sys.stdin.buffer:
        jobs.put(json.loads(line))
    os._exit(0)


def _line(error: BaseException) -> str:
    return " ".join(str(error).split())[:500] or type(error).__name__


class Decoder:
    """Runs a job on a loaded model: its grammar, its tokens as they come, and when to stop a model that loops."""

    def __init__(self, runner: Any) -> None:
        self._runner = runner
        self._seen: set[int] = set()

    def run(self, job: JsonObject, on_text: Callable[[str], None], stopped: Callable[[], bool]) -> JsonObject:
        if job.get("peek"):
            # The space leaves the prompt as it is for the reply that follows.
            stream = self._stream(job, " ", max_tokens=1, temperature=0, logprobs=True, top_logprobs=10)
            # Read to its end, or the runtime does not keep the prompt.
            first, *_ = stream
            odds = first.choices[0].logprobs.top_logprobs
            return {
                "reply": "",
                "call_probability": sum(math.exp(one.logprob) for one in odds if _begins(job["tag"], one.bytes)),
            }
        grammar = self._grammar(job)
        held = {"grammar_type": "lark", "grammar": grammar} if grammar else {}
        text, finish, usage = "", None, None
        # Dropping the stream is what stops the runtime.
        for chunk in self._stream(job, "", max_tokens=job["max_tokens"], temperature=job["temperature"], **held):
            choice = chunk.choices[0]
            finish, usage = choice.finish_reason, chunk.usage
            text += choice.delta.content or ""
            on_text(choice.delta.content or "")
            if stopped() or _STUCK.search(text[-_STUCK_CHARS:][::-1]):
                break
        tokens_in, tokens_out = (usage.prompt_tokens, usage.completion_tokens) if usage else (0, 0)
        return {"reply": text, "cut": finish != "stop", "tokens_in": tokens_in, "tokens_out": tokens_out}

    def _stream(self, job: JsonObject, padding: str, **options: Any) -> Iterator[Any]:
        from mistralrs import ChatCompletionRequest

        *before, last = job["messages"]
        whole = json.dumps(job["messages"])
        # The runtime reads a prompt from its start again if its cache holds all of it.
        while len(whole) > _LONG_PROMPT and hash((whole, padding)) in self._seen:
            padding += " "
        self._seen.add(hash((whole, padding)))
        messages = [*before, last | {"content": last["content"] + padding}]
        request = ChatCompletionRequest(
            messages=messages, model="default", stream=True, enable_thinking=False, **options
        )
        yield from self._runner.send_chat_completion_request(request)

    def _grammar(self, job: JsonObject) -> str:
        rules = {}
        if calls := job.get("calls"):
            # Where the tag is one token, as in Qwen's vocabulary, a grammar matches it only by its number.
            tokens = self._runner.tokenize_text(job["tag"], False, None)
            tag = f"<[{tokens[0]}]>" if len(tokens) == 1 else json.dumps(job["tag"])
            rules[f"{tag} calls"] = f"calls: {_json(calls)}"
        if words := job.get("words"):
            rules["words"] = f"words: {_PROSE if words == 'prose' else _json(words)}"
        return "\n".join([f"start: {' | '.join(rules)}", *rules.values()]) if rules else ""


def _begins(tag: str, token: str | None) -> bool:
    return bool(token and tag.startswith(token))


def _json(schema: JsonObject) -> str:
    return f"%json {json.dumps(schema | {'x-guidance': _GUIDANCE})}"


if __name__ == "__main__":
    main(sys.argv[1])
