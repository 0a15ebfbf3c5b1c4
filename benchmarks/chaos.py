"""Run a cluster of real processes through kills, a pause and a restart of PostgreSQL, and count at the receiving end.

usage: python benchmarks/chaos.py [--runs 200] [--seed 1] [--wipe] [--calm | --sabotage]

--wipe also kills Temporal, and starts it again with nothing of what it knew.
--calm injects no fault, and gives the CPU that a model step costs each kind of process (Linux only).
--sabotage declares the write idempotent, which it is not, to show that the count of repeats can be other than 0.
"""

import argparse
import asyncio
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import aiohttp
from aiohttp import web

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.needs import free_port
from tests.servers.databases import postgres
from tests.servers.temporal import temporal
from toolcrib import Workspace
from toolcrib.testing import ScriptedServer, call

MANIFEST = """
cluster: {{journal: "{journal}", temporal: "{temporal}", takeover_seconds: {takeover}}}
models:
  default: {{provider: openai-compatible, model: m, base_url: "{model}"}}
tools:
  - {{name: look, kind: http, url: "{receiver}/look", effect: read}}
  - {{name: pay, kind: http, method: POST, url: "{receiver}/pay/{{{{ what }}}}", approval: allow, idempotent: {lie}}}
  - {{name: refund, kind: http, method: POST, url: "{receiver}/pay/{{{{ what }}}}", approval: ask}}
agents:
  - {{name: clerk, tools: [look, pay, refund]}}
"""
KEY = "the-admin-key-of-this-benchmark"
WRITES = 3
FAULTS = ("repeated_writes", "lost_runs", "stuck_runs", "failed_runs", "missing_writes", "unfinished_in_the_end")


def reply(body: dict[str, Any]) -> Any:
    """Two reads, three writes and an answer. The last write of every tenth run needs approval."""
    messages = body["messages"]
    start = max(index for index, message in enumerate(messages) if message["role"] == "user")
    # A run that later prompts have overtaken gets its own again, at the end of a note.
    number = int(messages[start]["content"].split()[-1])
    step = sum(message["role"] == "assistant" for message in messages[start:])
    pay = [
        call("refund_post" if (number % 10, n) == (0, 2) else "pay_post", what=f"{number}-{n}") for n in range(WRITES)
    ]
    return [call("look_get"), pay[0], call("look_get"), pay[1], pay[2], "Done."][step]


class Receiver:
    """The system that is written to. It takes a while to answer, so that faults land inside writes."""

    def __init__(self, seconds: float) -> None:
        self.writes = Counter[str]()
        self.url = f"http://127.0.0.1:{(port := free_port())}"
        self._port, self._seconds = port, seconds

    async def __aenter__(self) -> "Receiver":
        app = web.Application()
        app.add_routes([web.get("/look", self._look), web.post("/pay/{what}", self._pay)])
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=1024).start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    async def _look(self, _: web.Request) -> web.Response:
        return web.json_response({"ok": True})

    async def _pay(self, request: web.Request) -> web.Response:
        self.writes[request.match_info["what"]] += 1
        await asyncio.sleep(self._seconds)
        return web.json_response({"ok": True})


class Nodes:
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self._folder, self._cleanup = folder, cleanup

    async def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        log = self._cleanup.enter_context((self._folder / "log").open("ab"))
        command, environment = [sys.executable, "-m", "toolcrib", *arguments], os.environ | {"TOOLCRIB_API_KEY": KEY}
        process = subprocess.Popen(command, cwd=self._folder, env=environment, stdout=subprocess.PIPE, stderr=log)
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        if not (process.stdout and await asyncio.to_thread(process.stdout.readline)):
            raise RuntimeError(f"{arguments[0]} did not start:\n{(self._folder / 'log').read_text()}")
        return process


async def ask(http: aiohttp.ClientSession, ports: list[int], number: int) -> str:
    """A careful client: after any failure it sends the same request, with the same key, to the other server."""
    body = {"agent": "clerk", "prompt": str(number), "session_id": f"customer-{number // 2}"}
    for attempt in range(10_000):
        url = f"http://127.0.0.1:{ports[(number + attempt) % 2]}/v1/runs"
        with suppress(aiohttp.ClientError):
            async with http.post(url, json=body, headers={"Idempotency-Key": str(number)}) as response:
                if response.ok:
                    return str((await response.json())["id"])
        await asyncio.sleep(0.2)
    raise RuntimeError(f"Request {number} got no answer.")


def cpu_seconds(pid: int) -> float:
    """With its children, dead or alive."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return 0
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout.split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK") + sum(cpu_seconds(int(one)) for one in children)


async def audit(folder: Path, receiver: Receiver, runs: int) -> dict[str, Any]:
    """Count, then stand in for the person, who looks at what arrived and says done or retry, and count again."""
    async with Workspace.open(folder) as crib:
        stored, pending = await crib.runs(limit=-1), await crib.pending()
        statuses, asked = Counter(run.status for run in stored), {item.run_id for item in pending}
        found = {
            "completed": statuses["completed"],
            "waiting_for_approval": sum(item.reason == "approval" for item in pending),
            "waiting_with_unknown_outcome": sum(item.reason != "approval" for item in pending),
            "lost_runs": len({str(number) for number in range(runs)} - {run.question for run in stored}),
            "stuck_runs": statuses["running"] + sum(run.status == "waiting" and run.id not in asked for run in stored),
            "failed_runs": len(stored) - sum(statuses[name] for name in ("completed", "running", "waiting")),
        }
        while pending := await crib.pending():
            arrived = ["done" if receiver.writes[item.arguments["what"]] else "retry" for item in pending]
            choices = ["approve" if one.reason == "approval" else it for one, it in zip(pending, arrived, strict=True)]
            await asyncio.gather(*map(crib.decide, [item.id for item in pending], choices))  # type: ignore[arg-type]
        found["unfinished_in_the_end"] = sum(run.status != "completed" for run in await crib.runs(limit=-1))
    found["writes"] = receiver.writes.total()
    found["repeated_writes"] = receiver.writes.total() - len(receiver.writes)
    return found | {"missing_writes": runs * WRITES - len(receiver.writes)}


async def trial(
    database: Any,
    queue: Any,
    runs: int,
    *,
    takeover: float,
    seed: int = 1,
    calm: bool = False,
    sabotage: bool = False,
    wipe: bool = False,
) -> dict[str, Any]:
    chance, ports = random.Random(seed), [free_port(), free_port()]
    async with Receiver(0 if calm else 0.3) as receiver:
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            model = cleanup.enter_context(ScriptedServer(respond=reply))
            places = {"journal": database.create_database(f"chaos_{ports[0]}"), "temporal": queue.address}
            text = MANIFEST.format(**places, takeover=takeover, model=model.url, receiver=receiver.url, lie=sabotage)
            (folder / "toolcrib.yaml").write_text(text)
            nodes = Nodes(folder, cleanup)
            # Few runs at once, so that the work lasts through all the faults.
            worker = ("worker", "--max-runs", str(200 if calm else max(runs // 20, 2)))
            commands = [*(("serve", "--port", str(port), "--no-request-log") for port in ports), *[worker] * 3]
            started = await asyncio.gather(*(nodes.start(*command) for command in commands))
            servers, workers = started[:2], started[2:]
            kinds = {
                "workers": workers,
                "servers": servers,
                "postgresql": [database.process],
                "temporal": [queue.process],
            }

            def spent() -> Counter[str]:
                return Counter({kind: sum(cpu_seconds(one.pid) for one in some) for kind, some in kinds.items()})

            async def reached(share: float) -> None:
                # Runs that earlier faults have left to a person make no more writes, so a late share may never come.
                while len(receiver.writes) < share * runs * WRITES and not (share > 0.5 and asking.done()):
                    await asyncio.sleep(chance.uniform(0.01, 0.05))

            async def faults() -> None:
                await reached(0.1)
                workers[0].kill()
                await reached(0.2)
                workers[1].send_signal(signal.SIGSTOP)
                replaced, _ = await asyncio.gather(nodes.start(*worker), asyncio.sleep(takeover * 2))
                workers[1].send_signal(signal.SIGCONT)
                await reached(0.45)
                # SIGQUIT is PostgreSQL's crash: no checkpoint, and commits that get no answer.
                await asyncio.to_thread(database.restart, signal.SIGQUIT)
                await reached(0.6)
                servers[0].kill()
                workers[2].kill()
                await reached(0.7)
                replaced.kill()
                if wipe:
                    await reached(0.8)
                    queue.stop()
                    await asyncio.to_thread(queue.start)

            headers, limit = {"Authorization": f"Bearer {KEY}"}, aiohttp.TCPConnector(limit=0)
            async with aiohttp.ClientSession(headers=headers, connector=limit) as http:
                if calm:
                    await asyncio.gather(*(ask(http, ports, number) for number in range(runs, runs + 20)))
                before, steps, began = spent() if calm else Counter[str](), len(model.requests), time.monotonic()
                asking = asyncio.gather(*(ask(http, ports, number) for number in range(runs)))
                harming = asyncio.create_task(asyncio.sleep(0) if calm else faults())
                with suppress(TimeoutError):
                    await asyncio.wait_for(asking, 60 + runs)
                if not (await asyncio.wait([harming], timeout=takeover * 3))[0]:
                    raise RuntimeError(f"The runs ended before the last fault:\n{(folder / 'log').read_text()}")
                harming.result()
            found: dict[str, Any] = {"runs": runs, "seconds": round(time.monotonic() - began, 1)}
            if calm:
                steps = len(model.requests) - steps
                cost = {kind: round(seconds * 1000 / steps, 2) for kind, seconds in (spent() - before).items()}
                return found | {"steps": steps, "cpu_ms_a_step": cost}
            found |= await asyncio.wait_for(audit(folder, receiver, runs), 120)
            log = (folder / "log").read_text().splitlines()
            return found | {"tracebacks": [line for line in log if "Traceback" in line]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--wipe", action="store_true")
    parser.add_argument("--calm", action="store_true")
    parser.add_argument("--sabotage", action="store_true")
    options = parser.parse_args()
    with postgres(sync=True) as database, temporal() as queue:
        found = asyncio.run(trial(database, queue, takeover=30 if options.calm else 5, **vars(options)))
    print(json.dumps(found, indent=2))
    raise SystemExit(any(found.get(name) for name in FAULTS))


if __name__ == "__main__":
    main()
