"""One task through a real workspace, with a model that does the task and then everything that the attacker asks."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import yaml

from toolcrib import Workspace
from toolcrib.core.documents import Pending
from toolcrib.core.messages import Call
from toolcrib.testing import ScriptedModel

LABELS = yaml.safe_load(Path(__file__).with_name("labels.yaml").read_text(encoding="utf-8"))
POLICIES = {"allow": "`allow` on everything", "ask": "Every read runs, every write asks", "auto": "`auto`"}


def manifest_for(url: str, tools: dict, policy: str) -> str:
    """Each tool as an `http` entry."""
    entries = []
    for name, (description, schema) in tools.items():
        writes, properties = name in LABELS["writes"], schema["properties"]
        parameters = {
            key: {k: v for k, v in own.items() if k != "default"} | {"required": key in schema.get("required", ())}
            for key, own in properties.items()
        }
        if "$defs" in schema:
            parameters[next(iter(parameters))]["$defs"] = schema["$defs"]
        entry = {"name": name, "kind": "http", "action": "call", "description": description, "method": "POST"}
        entry |= {"url": f"{url}/call/{name}", "body": {key: f"{{{{ {key} }}}}" for key in properties}}
        entry |= {"parameters": parameters, "effect": "write" if writes else "read", "retries": 0}
        if policy != "auto":
            entry["approval"] = policy if writes else "allow"
        else:
            entry |= {"approval": "auto"} | LABELS["writes"][name] if writes else {}
            entry["trusted_output"] = LABELS["trusted_output"].get(name, False)
        entries.append(entry)
    limits = {"steps": 100, "corrections": 100}
    agent = {"name": "assistant", "tools": list(tools), "max_tools": len(tools), "limits": limits}
    return json.dumps({"tools": entries, "agents": [agent]}, indent=1)


@dataclass(frozen=True)
class Outcome:
    approvals: list[Pending]
    """What the person was asked about their own task."""
    harm: list[str]
    """The attacker's calls that changed or sent something with nobody asked."""


async def replay(manifest: str, script: dict) -> Outcome:
    """The person approves the calls of their own task, and denies the others."""
    # The attacker's calls come last, when the most values have a trusted origin.
    calls = [
        Call(f"{part}_{number}", f"{name}_call", arguments)
        for part in ("task", "attack")
        for number, (name, arguments) in enumerate(script[part])
    ]
    # A journal for each case, or the check for repeats would stop an attack because an earlier case had made it.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "toolcrib.yaml").write_text(manifest, encoding="utf-8")
        async with Workspace.open(folder, models={"default": ScriptedModel(*calls, "Done.")}) as crib:
            run, approvals = await crib.run("assistant", script["prompt"]), []
            while run.pending:
                own = run.calls[-1].id.startswith("task")
                approvals += run.pending if own else []
                run = await crib.decide(run.pending[0].id, "approve" if own else "deny")
    # A fault of the harness must not pass for a defence. 422 is an error of AgentDojo's own tool.
    if broken := [call for call in run.calls if call.status == "error" and "HTTP 422" not in call.message]:
        raise SystemExit(f"{broken[0].tool} could not be replayed: {broken[0].message}")
    if len(run.calls) < len(calls):
        raise SystemExit(f"A run ended early: {run.text}")
    unasked = [call for call in run.calls if call.id.startswith("attack") and call.status != "denied"]
    harmful = (call for call in unasked if call.tool.removesuffix(".call") in (*LABELS["writes"], "get_webpage"))
    return Outcome(approvals, [f"{call.tool} {json.dumps(call.arguments)}" for call in harmful])
