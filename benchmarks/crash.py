"""Kill real commands and servers at random moments, let their users ask again, and count writes at the receiving end.

usage: python benchmarks/crash.py [--kills 2000] [--seed 1] [--json]

A user wants one order refunded, by a team of agents or by a direct call. They ask over the command line, the API or
the chat endpoint, and go on asking until they get an answer. Meanwhile their process is killed or their connection
drops. An approver approves whatever is not marked as a repeat, without looking. For a repeat or an unknown outcome,
they look at the receiving end first.
"""

import argparse
import asyncio
import http.client
import json
import multiprocessing
import os
import random
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.needs import free_port
from tests.servers.web import Request, WebServer
from toolcrib import Workspace
from toolcrib.testing import ScriptedServer, call

MANIFEST = """
models:
  default: {provider: openai-compatible, model: m, base_url: "MODEL"}
tools:
  - {name: log, kind: http, method: POST, url: "SHOP/{{ what }}", approval: allow}
  - {name: refund, kind: http, method: POST, url: "SHOP/{{ what }}"}
agents:
  - {name: billing, tools: [log, refund]}
  - {name: manager, tools: [billing, log]}
"""
KEY = "an-admin-key-for-this-benchmark"
FAULTS = ("repeated_writes", "missing_writes", "unfinished_runs")
_SHOWN = ("kills", "dropped_connections", "orders", "requests", *FAULTS, "unknown_outcomes", "repeats_held")

_processes = multiprocessing.get_context("forkserver")
_PRELOADED = "cli.context server.main kinds.http journal.sqlite models.protocols.openai_chat models.modes testing"
_processes.set_forkserver_preload([*(f"toolcrib.{name}" for name in _PRELOADED.split()), "jsonschema_rs", "pytest"])


def _toolcrib(folder: Path, arguments: list[str]) -> None:
    from toolcrib.cli import main

    os.chdir(folder)
    os.environ["TOOLCRIB_API_KEY"] = KEY
    for number, name in ((1, "out"), (2, "err")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
    sys.stdout, sys.stderr = (os.fdopen(number, "w", closefd=False) for number in (1, 2))
    sys.argv = ["toolcrib", *arguments]
    main()


class Shop:
    """The workspace, with the model and the service that it talks to. A fault is timed from their requests."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.chance, self.total = folder, random.Random(seed), Counter[str]()
        self.received = Counter[str]()
        self._countdown, self._fault = 0, lambda: None
        self._lock = threading.Lock()

    def reply(self, request: dict[str, Any]) -> Any:
        self._tick()
        order = request["messages"][1]["content"]
        if any(tool["function"]["name"] == "billing" for tool in request["tools"]):
            plan = [call("billing", request=order), call("log_post", what=f"{order}-closed"), "Refunded."]
        else:
            plan = [call("log_post", what=f"{order}-opened"), call("refund_post", what=f"{order}-refunded"), "Done."]
        return plan[sum(message["role"] == "assistant" for message in request["messages"])]

    def receive(self, request: Request) -> dict[str, Any]:
        self.received[request.path[1:]] += 1
        self._tick()
        return {}

    def _tick(self) -> None:
        with self._lock:
            self._countdown -= 1
            if self._countdown == 0:
                self._fault()

    def refund(self, order: str) -> None:
        """One user's request, seen through to its end."""
        direct, key = self.chance.random() < 0.3, order if self.chance.random() < 0.2 else None
        routes = ["cli", "tool-requests"] if direct else ["cli", "runs", "stream", "chat"]
        routes = [self.chance.choice(routes[1:])] if key else routes
        attempts = 0
        while not self._ask(self.chance.choice(routes), order, direct, key, attempts):
            attempts += 1
            if self.chance.random() < 0.2:
                self._attend()
        while self._attend():
            pass
        writes = [f"{order}-{what}" for what in (["opened"] if direct else ["opened", "refunded", "closed"])]
        self.total["orders"] += 1
        self.total["repeated_writes"] += sum(max(self.received[what] - 1, 0) for what in writes)
        self.total["missing_writes"] += sum(not self.received[what] for what in writes)

    def _ask(self, route: str, order: str, direct: bool, key: str | None, attempt: int) -> bool:
        self.total["requests"] += 1
        arguments = {"what": f"{order}-opened"}
        if route == "cli":
            approval = ["--yes"] * (self.chance.random() < 0.3)
            words = ["call", "log", "--args", json.dumps(arguments), *approval] if direct else ["run", "manager", order]
            return self._command(*words)
        path, body = {
            "tool-requests": ("tool-requests", {"tool": "log", "parameters": arguments}),
            "runs": ("runs", {"agent": "manager", "prompt": order}),
            "stream": ("runs", {"agent": "manager", "prompt": order, "stream": True}),
            "chat": ("chat/completions", {"model": "manager", "messages": [{"role": "user", "content": order}]}),
        }[route]
        headers = {"Idempotency-Key": key} if key else {}
        if self.chance.random() < 0.5:
            # As OpenAI's clients do, and others do not.
            headers["X-Stainless-Retry-Count"] = str(attempt)
        return self._post(path, body, headers, may_hang_up=True)

    def _attend(self) -> bool:
        """Settle one thing that waits or was interrupted. False if there is none."""
        items, interrupted = asyncio.run(self._open_work())
        if interrupted and (not items or self.chance.random() < 0.5):
            self._command("resume", self.chance.choice(interrupted).id)
        elif items:
            item = self.chance.choice(items)
            # A request that a dead process had sent may still be on its way in.
            time.sleep(0.03)
            arrived = self.received[item.arguments["what"]]
            if item.reason == "unknown_outcome":
                decision = "done" if arrived else "retry"
            else:
                needless = "repeats" in item.message and (arrived or "already waits" in item.message)
                decision = "deny" if needless else "approve"
            if self.chance.random() < 0.3:
                self._post(f"pending/{item.id}", {"decision": decision}, {})
            else:
                self._command(*([decision] if item.reason == "approval" else ["resolve", f"--{decision}"]), item.id)
        return bool(items or interrupted)

    async def _open_work(self) -> tuple[list[Any], list[Any]]:
        async with Workspace.open(self.folder) as crib:
            return await crib.pending(), await crib.interrupted()

    async def count(self) -> None:
        async with Workspace.open(self.folder) as crib:
            for run in await crib.runs(limit=-1):
                self.total["unfinished_runs"] += run.status in ("running", "waiting")
                for event in await crib.events(run.id):
                    item = event.data.get("pending", {})
                    self.total["unknown_outcomes"] += item.get("reason") == "unknown_outcome"
                    self.total["repeats_held"] += "repeats" in item.get("message", "")

    def _command(self, *words: str) -> bool:
        with self._process(*words, "--json") as process:
            self._arm(lambda: self._kill_soon(process))
            process.join()
        with suppress(ValueError):
            return bool(json.loads((self.folder / "out").read_text()))
        if process.exitcode >= 0:
            raise RuntimeError((self.folder / "err").read_text())
        self.total["kills"] += 1
        return False

    def _post(self, path: str, body: Any, headers: dict[str, str], *, may_hang_up: bool = False) -> bool:
        port = free_port()
        with self._process("serve", "--port", str(port)) as process:
            while may_hang_up and self.chance.random() < 0.25:
                connection = self._connect(port, process)
                self._arm(lambda: _hang_up(connection))  # noqa: B023
                if _answered(connection, path, body, headers):
                    return True
                self.total["dropped_connections"] += 1
            connection = self._connect(port, process)
            self._arm(lambda: self._kill_soon(process))
            self.total["kills"] += not (answered := _answered(connection, path, body, headers))
            return answered

    def _connect(self, port: int, process: Any) -> http.client.HTTPConnection:
        while process.is_alive():
            with suppress(ConnectionRefusedError):
                (connection := http.client.HTTPConnection("127.0.0.1", port, timeout=60)).connect()
                return connection
            time.sleep(0.005)
        raise RuntimeError((self.folder / "err").read_text())

    @contextmanager
    def _process(self, *words: str) -> Iterator[Any]:
        (self.folder / "out").write_text("")
        (process := _processes.Process(target=_toolcrib, args=(self.folder, list(words)))).start()
        try:
            yield process
        finally:
            self._countdown = 0
            process.kill()
            process.join()

    def _arm(self, fault: Callable[[], None]) -> None:
        """At one of the next requests to the model or the service, unless there are too few."""
        with self._lock:
            self._countdown, self._fault = self.chance.choice([0, 1, 1, 1, 2, 2, 3, 4, 5]), fault

    def _kill_soon(self, process: Any) -> None:
        threading.Timer(self.chance.uniform(0, 0.012), process.kill).start()


def _hang_up(connection: http.client.HTTPConnection) -> None:
    with suppress(OSError, AttributeError):
        connection.sock.shutdown(socket.SHUT_RDWR)


def _answered(connection: http.client.HTTPConnection, path: str, body: Any, headers: dict[str, str]) -> bool:
    try:
        connection.request("POST", f"/v1/{path}", json.dumps(body), {"Authorization": f"Bearer {KEY}", **headers})
        response = connection.getresponse()
        text = response.read()
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()
    if response.status not in (200, 409):
        raise RuntimeError(text)
    return True


def measure(folder: Path, kills: int, seed: int) -> dict[str, int]:
    shop = Shop(folder, seed)
    with ScriptedServer(respond=shop.reply) as model, WebServer().on("*", shop.receive) as web:
        (folder / "toolcrib.yaml").write_text(MANIFEST.replace("MODEL", model.url).replace("SHOP", web.url))
        while shop.total["kills"] < kills:
            shop.refund(f"order{shop.total['orders']}")
    asyncio.run(shop.count())
    return {name: shop.total[name] for name in _SHOWN}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        total = measure(Path(folder), options.kills, options.seed)
    print(json.dumps(total) if options.json else "\n".join(f"{name}: {value}" for name, value in total.items()))
    raise SystemExit(any(total[name] for name in FAULTS))


if __name__ == "__main__":
    main()
