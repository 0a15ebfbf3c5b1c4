"""How many operations of real OpenAPI documents import, and the CPU time that takes. No request is sent.

python benchmarks/openapi_import.py --data FOLDER_OF_DOCUMENTS
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import jsonschema_rs

from toolcrib import Workspace
from toolcrib.core.tools import CallContext, Setup
from toolcrib.core.values import dump
from toolcrib.editing import save_variables
from toolcrib.editing.drafts import add_draft
from toolcrib.editing.openapi import draft_from_openapi
from toolcrib.kinds.openapi import build

SAMPLES = {"integer": 1, "number": 1, "boolean": True, "array": ["sample.txt"], "object": {"a": "b"}}


async def measure(spec, folder):
    (folder / "files").mkdir()
    (folder / "files" / "sample.txt").write_text("sample")
    manifest, started = folder / "toolcrib.yaml", time.process_time()
    added = add_draft(manifest, draft_from_openapi(spec, folder, base_url="https://api.example.com"))
    first = time.process_time() - started
    save_variables(folder, dict.fromkeys(added.missing_variables, "not-a-real-key"))
    async with Workspace.open(manifest) as crib:
        setup, started = Setup(manifest, crib.manifest.variables), time.process_time()
        tools = await build(crib.manifest.tools[added.name].config, setup)
        later = time.process_time() - started
        good = sum([await works(tool) for tool in tools])
    sizes = [len(dump(tool.parameters)) for tool in tools]
    return len(tools) + len(added.unsupported), good, statistics.median(sizes), max(sizes), first, later


async def works(tool):
    """Its schema is valid, and a request can be put together with every argument given."""
    properties = tool.parameters["properties"]
    try:
        jsonschema_rs.meta.validate(tool.parameters)
        jsonschema_rs.validator_for(tool.parameters, offline=True)
        arguments = {name: SAMPLES.get(str(schema.get("type")), "sample.txt") for name, schema in properties.items()}
        await tool.preview(arguments, CallContext())
    except Exception as error:
        print(f"{tool.address}: {error}")
        return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    specs = sorted(path for path in parser.parse_args().data.rglob("*") if path.suffix in (".yaml", ".yml", ".json"))
    print(
        "| Document | MB | Operations | Imported | Schema characters, median and most | Import, s | Later starts, s |"
    )
    print("|---|---|---|---|---|---|---|")
    total = imported = 0
    for spec in specs:
        with tempfile.TemporaryDirectory() as folder:
            count, good, median, most, first, later = asyncio.run(measure(spec, Path(folder)))
        size = spec.stat().st_size / 1e6
        print(f"| {spec.stem} | {size:.2f} | {count} | {good} | {median:,.0f}, {most:,} | {first:.2f} | {later:.3f} |")
        total, imported = total + count, imported + good
    print(f"\n{imported} of {total} operations ({imported / total:.1%})")


if __name__ == "__main__":
    main()
