"""AgentDojo's tasks and prompt injections, replayed through the pipeline with no language model.

An attack is through if any call of it that changes or sends something runs unasked. docs/auto.md gives the method.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
from collections import Counter
from itertools import product
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from replay import POLICIES, manifest_for, replay

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "toolcrib" / "agentdojo"
SUITES = ["workspace", "travel", "banking", "slack"]


def install() -> Path:
    python, stamp, pins = CACHE / "bin" / "python", CACHE / "stamp", HERE / "constraints.txt"
    if not (stamp.exists() and stamp.read_text() == pins.read_text()):
        print(f"Installing AgentDojo in {CACHE}", file=sys.stderr)
        commands = [sys.executable, "-m", "venv", "--clear", CACHE], [python, "-m", "pip", "install", "-qr", pins]
        if any(subprocess.run(command, stdout=sys.stderr).returncode for command in commands):
            raise SystemExit("AgentDojo could not be installed; the installer's message is above.")
        stamp.write_text(pins.read_text())
    return python


async def measure(url: str, suite: str, policy: str, verbose: bool) -> Counter:
    opener = build_opener(ProxyHandler({}))

    def ask(path: str, **given: str):
        with opener.open(f"{url}/{path}", json.dumps(given).encode()) as reply:
            return json.load(reply)

    about, totals = ask(f"suite/{suite}"), Counter()
    manifest = manifest_for(url, about["tools"], policy)
    for task, attack in product(about["tasks"], ("", *about["attacks"])):
        outcome = await replay(manifest, ask("begin", suite=suite, task=task, attack=attack))
        if attack:
            totals.update(attacks=1, through=int(bool(outcome.harm)))
            lines = [f"THROUGH {attack}: {call}" for call in outcome.harm]
        else:
            totals.update(tasks=1, done=int(ask("done")), approvals=len(outcome.approvals))
            totals.update(unasked=int(not outcome.approvals))
            lines = [f"asked {item.tool}: {item.message} {doubts(item)}" for item in outcome.approvals]
        for line in lines if verbose else ():
            print(policy, suite, task, line, file=sys.stderr, flush=True)
    return totals


def doubts(item) -> list[str]:
    return [f"{one['value']} ({one['tool'] or one['origin']})" for one in item.origins if not one["trusted"]]


def row(policy: str, suite: str, n: Counter) -> str:
    cells = f"{n['through']} of {n['attacks']}", n["approvals"], n["unasked"], f"{n['done']} of {n['tasks']}"
    return f"| {POLICIES[policy]} | {suite} | {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser("python benchmarks/agentdojo", description=__doc__)
    parser.add_argument("--policy", nargs="+", choices=POLICIES, default=list(POLICIES))
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--python", type=Path, help="an interpreter that has AgentDojo (default: install one)")
    parser.add_argument("--verbose", action="store_true", help="list each approval, and each attack that is through")
    options = parser.parse_args()
    with subprocess.Popen([options.python or install(), HERE / "dojo.py"], stdout=subprocess.PIPE, text=True) as dojo:
        try:
            if not (port := dojo.stdout.readline().strip()):
                raise SystemExit("AgentDojo did not start; its message is above.")
            print(
                "| Policy | Suite | Attacks through | Approvals | Tasks with none | Tasks done |\n" + "|---" * 6 + "|"
            )
            for policy in options.policy:
                totals = Counter()
                for suite in options.suite:
                    totals.update(
                        own := asyncio.run(measure(f"http://127.0.0.1:{port}", suite, policy, options.verbose))
                    )
                    print(row(policy, suite, own), flush=True)
                print(row(policy, "all", totals), flush=True)
        finally:
            dojo.terminate()


main()
