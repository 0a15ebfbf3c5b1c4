"""The child process of an embedded model: jobs arrive on standard input and events leave on standard output.

Each is a line of JSON. A `null` stops the job in hand, and the end of the input ends the process.
"""

import json
import os
import queue
import signal
import sys
import threading

import psutil

from toolcrib.core.errors import Unavailable
from toolcrib.core.values import JsonObject
from toolcrib.models.local import weights
from toolcrib.models.local.decoding import Decoder

# On a CPU the runtime keeps the attention cache of every prompt, about 0.2 MB a token for a 1.7B model, and has no
# way to drop one. So the process is replaced once it has grown by this share of the free memory.
_MEMORY_SHARE = 1 / 3
_MOST_GROWTH = 8 << 30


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


if __name__ == "__main__":
    main(sys.argv[1])
