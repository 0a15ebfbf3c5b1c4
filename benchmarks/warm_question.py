"""Seconds to answer a warm question on the demo shop: Toolcrib's embedded model, then a plain loop on xllamacpp.

Each side first answers one question that is not timed. --model and --gguf must name the same weights. `ratio` is
Toolcrib's median over the plain loop's. The questions are model-written and model-labelled.
"""

import argparse
import asyncio
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import plain_loop
import real_model
import reporting

from toolcrib import Workspace
from toolcrib.starter import build_shop

WARM_UP = "How many orders are there?"
QUESTIONS = {
    "How many products do we sell?": "10|ten",
    "How many customers are in Brazil?": "7|seven",
    "What is the price of the Hand grinder?": "45",
    "Which product is the cheapest?": "paper filters",
    "How many orders have been shipped?": "104",
    "Which country is Kissaten Hoshi in?": "japan",
    "How many orders has Bar do Cais placed?": "10|ten",
    "What is the total of all orders?": "19,?095",
}


class Side:
    """The answers of one side, in the order of the questions."""

    def __init__(self, name: str) -> None:
        self.name, self.warm, self.right, self.times = name, False, 0, []

    def record(self, text: str, seconds: float, trail: list[str]) -> None:
        if not self.warm:
            self.warm = True
            print(f"{self.name}: warmed up in {seconds:.1f} s", file=sys.stderr, flush=True)
            return
        question, wanted = list(QUESTIONS.items())[len(self.times)]
        right = bool(re.search(rf"(?i)(?<![\w.,])(?:{wanted})(?:\.0+)?(?!\w|[.,]\d)", text))
        self.right += right
        self.times.append(seconds)
        verdict = f"{self.name}: {'right' if right else 'WRONG'} {question} ({seconds:.1f} s)"
        reporting.progress(verdict, trail, self.totals())

    def totals(self) -> dict[str, Any]:
        return {"n": len(self.times), "right": self.right, "median_seconds": round(statistics.median(self.times), 2)}


async def through_toolcrib(folder: Path, options: argparse.Namespace) -> Side:
    manifest = {
        "models": real_model.models(options),
        "tools": [{"name": "shop", "kind": "sql", "url": "sqlite:///shop.db"}],
        "agents": [{"name": "expert", "description": "Answers questions from the shop's database.", "tools": ["shop"]}],
    }
    (folder / "toolcrib.yaml").write_text(json.dumps(manifest))
    side = Side("toolcrib")
    async with Workspace.open(folder) as crib:
        for question in [WARM_UP, *QUESTIONS]:
            began = time.monotonic()
            run = await crib.run("expert", question)
            if run.cause == "no_reply":
                raise SystemExit(run.text)
            side.record(run.text if run.status == "completed" else "", time.monotonic() - began, real_model.trail(run))
    return side


def through_a_plain_loop(folder: Path, options: argparse.Namespace) -> Side:
    job = {
        "gguf": str(options.gguf),
        "threads": options.threads,
        "database": str(folder / "shop.db"),
        "questions": [WARM_UP, *QUESTIONS],
    }
    side, command = Side("plain loop"), [options.python, plain_loop.__file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, errors="replace") as child:
        child.stdin.write(json.dumps(job))
        child.stdin.close()
        for line in child.stdout:
            if line.startswith(plain_loop.MARK):
                found = json.loads(line.removeprefix(plain_loop.MARK))
                side.record(found["text"], found["seconds"], [*found["trail"], f"answer: {found['text']!r}"])
    if len(side.times) < len(QUESTIONS):
        raise SystemExit(f"The plain loop stopped early, with the exit code {child.returncode}.")
    return side


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gguf", type=Path, required=True, metavar="FILE", help="the weights for the plain loop")
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has xllamacpp")
    parser.add_argument("--threads", type=int, default=usable_cores(), help="for the plain loop (default: every core)")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    real_model.add_options(parser)
    options = parser.parse_args()
    if not options.gguf.is_file():
        parser.error(f"{options.gguf} is not a file")
    with tempfile.TemporaryDirectory() as name:
        build_shop((folder := Path(name)) / "shop.db")
        ours, plain = asyncio.run(through_toolcrib(folder, options)), through_a_plain_loop(folder, options)
    ratio = round(statistics.median(ours.times) / statistics.median(plain.times), 2)
    figures = {"toolcrib": ours.totals(), "plain_loop": plain.totals(), "ratio": ratio, "gguf": options.gguf.name}
    reporting.show(options, figures | real_model.label(options))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


if __name__ == "__main__":
    main()
