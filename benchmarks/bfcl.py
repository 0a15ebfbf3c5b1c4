"""Tool calls on BFCL, through an agent under default settings. The calls of its first reply are scored.

`score` is for the categories simple and multiple together, and `baseline` is the same model in the tagged mode.
`parallel` and `irrelevance` are reported beside them. --limit applies to each of the three. Where the report part has
too few items, the tune part makes up the number, and `held_out` scores those of the report part alone. For the
embedded model, `unchecked` scores what it first wrote, before its arguments were traced to the request.
"""

import argparse
import asyncio
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import real_model
import reporting
from bfcl_scoring import calls_match

from toolcrib import Workspace
from toolcrib.core.model import Model
from toolcrib.models.calls import legal_name
from toolcrib.models.schemas import rewrite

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
    return node | {"type": _JSON_TYPES.get(node["type"], node["type"])} if "type" in node else node


async def is_right(item: Any, model: Model) -> bool:
    functions = item["function"]
    described = [
        {"description": f["description"], "parameters": rewrite(f["parameters"], as_json_schema)} for f in functions
    ]
    manifest = {
        "tools": [{"name": f["name"], "function": f"offered.tool_{n}"} for n, f in enumerate(functions)],
        "agents": [{"name": "helper", "tools": [f["name"] for f in functions], "limits": {"steps": 1}}],
    }
    question = "\n".join(message["content"] for message in item["question"][0])
    with tempfile.TemporaryDirectory() as folder:
        source = "".join(_FUNCTION.format(n=n, description=one) for n, one in enumerate(described))
        (Path(folder) / "offered.py").write_text(source, encoding="utf-8")
        (Path(folder) / "toolcrib.yaml").write_text(json.dumps(manifest))
        async with Workspace.open(folder, models={"default": model}) as crib:
            run = await crib.run("helper", question, dry_run=True)
    if not run.tracking.steps:
        raise SystemExit(run.text)
    right = calls_match([(call.tool, call.arguments) for call in run.calls], item["truth"], functions)
    print(f"{'right' if right else 'WRONG'} {item['id']} {question}\n    {run.response}", file=sys.stderr, flush=True)
    return right


async def measure_group(group: str, options: argparse.Namespace) -> tuple[list[Any], list[bool], dict[str, Any]]:
    every = [item for name in GROUPS[group] for item in read(options.data, name)]
    items = held_out = reporting.sample(every, options)
    if options.part == "report" and options.limit:
        items = [*items, *reporting.sample(every, argparse.Namespace(**vars(options) | {"part": "tune"}))]
        items = items[: options.limit]
    meter, scored, unchecked = real_model.Meter(), [], []
    model = real_model.open_model(options, meter)
    for item in items:
        meter.written.clear()
        scored.append(await is_right(item, model))
        names = {legal_name(function["name"]): function["name"] for function in item["function"]}
        for _, reply in meter.written[:1]:
            calls = [(names.get(name, name), arguments) for name, arguments in real_model.calls_in(reply)]
            unchecked.append(calls_match(calls, item["truth"], item["function"]))
    await model.aclose()
    more = {"seconds": round(meter.seconds / max(len(items), 1), 1)}
    more |= {"unchecked": share(unchecked)["score"]} if unchecked else {}
    more |= {"held_out": share(scored[: len(held_out)])} if 0 < len(held_out) < len(items) else {}
    return items, scored, more


def share(scored: list[bool]) -> dict[str, Any]:
    n, right = len(scored), sum(scored)
    return {"n": n, "score": round(right / n, 4), "interval": reporting.wilson(right, n)}


async def measure(options: argparse.Namespace) -> None:
    groups = {group: await measure_group(group, options) for group in GROUPS}
    items, scored, more = groups.pop("calls")
    tagged = real_model.open_model(options, real_model.Meter(), calling="tagged", max_tokens=real_model.BASELINE_TOKENS)
    baseline = [await is_right(item, tagged) for item in items[: options.baseline_limit]]
    await tagged.aclose()
    beside = {group: share(its) | its_more for group, (_, its, its_more) in groups.items() if its}
    reporting.report(options, scored, baseline, **more, **beside)


if __name__ == "__main__":
    parser = reporting.parser(__doc__)
    real_model.add_options(parser)
    asyncio.run(measure(parser.parse_args()))
