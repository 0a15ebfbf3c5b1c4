"""A caller who never got an answer asks again, in real processes and at a real receiving end."""

import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import openai
import pytest

from tests.needs import free_port, program
from tests.server.shop import eventually
from tests.servers.web import WebServer
from toolcrib.testing import ScriptedServer, call

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It needs SIGKILL, prlimit and strace")

KEY = "an-admin-key-for-these-tests"
REFUND = ("call", "refund", "--args", '{"order": "7"}', "--json")


def reply(request):
    return "Refunded." if request["messages"][-1]["role"] == "tool" else call("refund_post", order="7")


@pytest.fixture
def billing(site):
    with WebServer().on("*", {}) as web, ScriptedServer(respond=reply) as model:
        manifest = f"""
        models: {{default: {{provider: openai-compatible, model: m, base_url: "{model.url}"}}}}
        tools:
          - name: refund
            kind: http
            method: POST
            url: {web.url}/orders/{{{{ order }}}}/refunds
            headers: {{Idempotency-Key: "{{{{ call.idempotency_key }}}}"}}
            approval: allow
        agents: [{{name: support, tools: [refund]}}]
        """
        site.write(manifest, env={"TOOLCRIB_API_KEY": KEY})
        yield web


@contextmanager
def server(site, port):
    def answers():
        assert process.poll() is None
        try:
            return http.get("/healthz")
        except httpx2.TransportError:
            return None

    process = site.start("serve", "--port", str(port), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    headers = {"Authorization": f"Bearer {KEY}"}
    try:
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False, timeout=60) as http:
            eventually(answers, 60)
            yield process, http
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize(
    "command", [REFUND, (*REFUND, "--yes"), ("run", "support", "Refund 7", "--json")], ids=["call", "yes", "run"]
)
def test_a_command_that_is_given_again_after_a_kill_during_its_post_asks(site, billing, command):
    billing.on("*", lambda _: process.kill(), {})
    process = site.start(*command)
    process.communicate()
    again = site.cli(*command)
    assert (again.returncode, len(billing.requests)) == (3, 1)
    assert "has not been heard of since" in again.stdout
    assert sorted(item["reason"] for item in json.loads(site.cli("pending", "--json").stdout)) == [
        "approval",
        "unknown_outcome",
    ]


def test_a_request_that_is_sent_again_after_the_disk_filled_during_its_post_asks(site, billing):
    import resource

    def limit_files(size):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    billing.on("*", lambda _: limit_files(0), {})
    with server(site, free_port()) as (process, http):
        asked = {"agent": "support", "prompt": "Refund 7"}
        assert "journal" in http.post("/v1/runs", json=asked).json()["error"]["message"]
        limit_files(resource.RLIM_INFINITY)
        assert http.post("/v1/runs", json=asked).json()["status"] == "waiting"
    assert len(billing.requests) == 1


def test_the_openai_clients_retry_across_a_restart_gets_its_first_run(site, billing):
    port, restarted = free_port(), threading.Event()

    def hold_back_retries(request):
        assert request.headers["x-stainless-retry-count"] == "0" or restarted.wait(90)

    http = httpx2.Client(trust_env=False, event_hooks={"request": [hold_back_retries]})
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key=KEY, http_client=http)
    with http, ThreadPoolExecutor() as pool:
        with server(site, port) as (process, _):
            billing.on("*", lambda _: process.kill(), {})
            messages = [{"role": "user", "content": "Refund 7"}]
            asking = pool.submit(client.chat.completions.create, model="support", messages=messages)
            process.wait()
        with server(site, port) as (_, admin):
            restarted.set()
            assert "may or may not have been carried out" in asking.result().choices[0].message.content
            assert len(admin.get("/v1/runs").json()) == 1
    assert len(billing.requests) == 1


@pytest.mark.parametrize(
    ("path", "asked"),
    [
        ("/v1/runs", {"agent": "support", "prompt": "Refund 7"}),
        ("/v1/runs", {"agent": "support", "prompt": "Refund 7", "stream": True}),
        ("/v1/tool-requests", {"tool": "refund", "parameters": {"order": "7"}}),
        ("/v1/chat/completions", {"model": "support", "messages": [{"role": "user", "content": "7"}], "stream": True}),
    ],
)
def test_a_write_runs_again_only_for_a_client_that_got_its_answer(site, billing, path, asked):
    given_up = threading.Event()
    with server(site, free_port()) as (_, http):
        for _ in range(2):
            http.post(path, json=asked)
        assert len(billing.requests) == 2
        billing.on("*", lambda _: given_up.wait(30), {})
        with pytest.raises(httpx2.ReadTimeout):
            http.post(path, json=asked, timeout=1)
        given_up.set()
        eventually(lambda: [run["status"] for run in http.get("/v1/runs").json()] == ["completed"] * 3)
        http.post(path, json=asked)
        assert "succeeded just now" in http.get("/v1/pending").json()[0]["message"]
    assert len(billing.requests) == 3


def test_the_start_of_a_write_is_synced_before_it_is_sent(site, billing):
    trace = site.folder / "trace"
    watch = [program("strace"), "-f", "-y", "-s", "5000", "-o", trace, "-e", "pwrite64,fsync,fdatasync,connect"]
    subprocess.run([*watch, sys.executable, "-m", "toolcrib", *REFUND], cwd=site.folder, check=True, env=os.environ)
    before, sending, _ = trace.read_text().partition(f"htons({billing.port})")
    on_the_log = re.findall(r"(pwrite64|fsync|fdatasync)\(\d+<[^>]*journal\.db-wal>(.*)", before)
    recorded = max(place for place, (_, data) in enumerate(on_the_log) if "call.started" in data)
    assert sending
    assert any("sync" in name for name, _ in on_the_log[recorded:])


@pytest.mark.parametrize("seed", range(2))
def test_no_mix_of_kills_repeated_commands_and_retries_sends_a_write_twice(tmp_path, seed):
    crash = pytest.importorskip("benchmarks.crash")
    total = crash.measure(tmp_path, kills=15, seed=seed)
    assert [total[name] for name in crash.FAULTS] == [0, 0, 0]
    assert total["repeats_held"]
