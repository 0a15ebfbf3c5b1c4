"""Tool calls on BFCL, in a dry run of an agent under default settings.

The calls scored are those that Toolcrib let through, in the first reply that has any. The run stops there. It has
three steps, since a draft may be refused. A run in which the model gave no reply is wrong, even for irrelevance.

`calls` is the categories simple and multiple together, and takes --limit items. `parallel` and `irrelevance` take half
as many each. For the baseline, run it again with --calling native.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import real_model
import reporting
from bfcl_scoring import calls_match

from toolcrib import Run, Workspace
from toolcrib.core.events import Event, new_id

STEPS = 3
GROUPS = {"calls": ("simple_python", "multiple"), "parallel": ("parallel",), "irrelevance": ("irrelevance",)}
_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
_FUNCTION = "def tool_{n}(**arguments): pass\ntool_{n}.description = {description!r}\n"


def read(folder: Path, category: str) -> list[Any]:
    def lines(path: Path) -> list[Any]:
        return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()] if path.exists() else []

    name = f"BFCL_v4_{category}.json"
    truth = {item["id"]: item["ground_truth"] for item in lines(folder / "possible_answer" / name)}
    return [item | {"truth": truth.get(item["id"], [])} for item in lines(folder / name)]


def as_json_schema(node: dict[str, Any]) -> dict[str, Any]:
    """BFCL has names of its own for some types."""
    schema = dict(node)
    if "type" in node:
        schema["type"] = _JSON_TYPES.get(node["type"], node["type"])
    if "properties" in node:
        schema["properties"] = {name: as_json_schema(child) for name, child in node["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(node.get(key), dict):
            schema[key] = as_json_schema(node[key])
    return schema


def write_workspace(folder: Path, functions: list[Any], models: dict[str, Any]) -> None:
    described = [{"description": f["description"], "parameters": as_json_schema(f["parameters"])} for f in functions]
    source = "".join(_FUNCTION.format(n=n, description=one) for n, one in enumerate(described))
    manifest = {
        "models": models,
        "tools": [{"name": f["name"], "function": f"offered.tool_{n}"} for n, f in enumerate(functions)],
        "agents": [{"name": "helper", "tools": [f["name"] for f in functions], "limits": {"steps": STEPS}}],
    }
    (folder / "offered.py").write_text(source, encoding="utf-8")
    (folder / "toolcrib.yaml").write_text(json.dumps(manifest))


async def run_to_first_calls(crib: Workspace, question: str, offered: set[str]) -> Run:
    """Stop once every call of a reply has its result, if a call of an offered function was let through."""
    run_id, unfinished, let_through = new_id("run"), 0, False

    def listen(event: Event) -> None:
        nonlocal unfinished, let_through
        if event.type in ("model.replied", "call.requested"):
            unfinished += len(event.data["calls"])
        elif event.type == "call.finished":
            unfinished -= 1
            let_through |= event.data["status"] == "ok" and event.data["tool"] in offered
            if let_through and not unfinished:
                task.cancel()
                # Cancelling takes effect at the next wait, by when the next request would have begun.
                raise asyncio.CancelledError

    task = asyncio.create_task(crib.run("helper", question, run_id=run_id, dry_run=True, on_event=listen))
    try:
        return await task
    except asyncio.CancelledError:
        if not let_through or ((caller := asyncio.current_task()) and caller.cancelling()):
            raise
        return await crib.get_run(run_id)


def question_of(item: Any) -> str:
    return "\n".join(message["content"] for message in item["question"][0])


async def attempt(crib: Workspace, item: Any) -> tuple[bool, Run]:
    offered = {function["name"] for function in item["function"]}
    run = await run_to_first_calls(crib, question_of(item), offered)
    calls = [(call.tool, call.arguments) for call in run.calls if call.status == "ok" and call.tool in offered]
    replied = bool(run.tracking.steps) and run.cause != "no_reply"
    return replied and calls_match(calls, item["truth"], item["function"]), run


def chosen_items(group: str, options: argparse.Namespace) -> list[Any]:
    items = reporting.sample([item for name in GROUPS[group] for item in read(options.data, name)], options)
    return items[: max(options.limit // 2, 1)] if options.limit and group != "calls" else items


async def measure(options: argparse.Namespace) -> None:
    figures: dict[str, Any] = {}
    for group in [options.group] if options.group else GROUPS:
        items, scored, times = chosen_items(group, options), [], []
        if not items:
            raise SystemExit(f'{options.data} has no {group} items in the part "{options.part}".')
        for item in items:
            with tempfile.TemporaryDirectory() as folder:
                write_workspace(Path(folder), item["function"], real_model.models(options))
                async with Workspace.open(folder) as crib:
                    began = time.monotonic()
                    right, run = await attempt(crib, item)
                    times.append(time.monotonic() - began)
            scored.append(right)
            figures[group] = reporting.share(scored) | {"median_seconds": round(statistics.median(times), 1)}
            verdict = f"{len(scored)}/{len(items)} {'right' if right else 'WRONG'} {item['id']} ({times[-1]:.1f} s)"
            details = [question_of(item), f"accepted: {json.dumps(item['truth'])}", *real_model.trail(run)]
            reporting.progress(verdict, details, figures)
    reporting.show(options, figures | {"part": options.part, "seed": options.seed} | real_model.label(options))


if __name__ == "__main__":
    parser = reporting.parser(__doc__)
    parser.add_argument("--group", choices=GROUPS, help="run only this group")
    real_model.add_options(parser)
    asyncio.run(measure(parser.parse_args()))
