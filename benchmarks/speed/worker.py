"""One contender under one load, in the contender's own environment. It prints its figures as a line of JSON."""

import asyncio
import json
import os
import resource
import sys
import time
from importlib import import_module

from task import TOOL_STEPS, question


async def measure(name: str, url: str, tools: int, warm_up: int, runs: int, at_once: int) -> dict[str, float]:
    sys.path.append(os.getcwd())  # noqa: PTH109
    questions = [question(number, tools) for number in range(warm_up + runs)]
    async with import_module(f"contenders.with_{name.replace('-', '_')}").agent(url) as ask:

        async def work(until: int) -> None:
            while len(questions) > until:
                prompt, right = questions.pop()
                if (answer := await ask(prompt)) != right:
                    raise ValueError(f"The answer was {answer!r}, not {right!r}.")

        await work(until=runs)
        began, cpu = time.perf_counter(), time.process_time()
        await asyncio.gather(*(work(until=0) for _ in range(at_once)))
        return {
            "cpu_ms": (time.process_time() - cpu) * 1000 / (runs * (TOOL_STEPS + 1)),
            "runs_a_second": runs / (time.perf_counter() - began),
            "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            / (1e6 if sys.platform == "darwin" else 976.6),
            "finished": time.time(),
        }


if __name__ == "__main__":
    print(json.dumps(asyncio.run(measure(**json.loads(sys.argv[1])))))
