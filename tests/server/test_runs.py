"""Starting runs over HTTP, following them, and retrying safely."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.shop import SHOP, Held, ask, events, eventually, frames, refusal
from tests.servers.toolcrib import serving
from toolcrib import BlockingWorkspace
from toolcrib.core.model import Reply
from toolcrib.core.request import Part, RunRequest
from toolcrib.runners.following import MAX_UNREAD
from toolcrib.server.access import Caller
from toolcrib.server.service import Service
from toolcrib.testing import ScriptedModel, call


@pytest.fixture
def shop(site):
    return site.write(SHOP).manifest


def test_a_run_answers_with_its_calls_and_keeps_its_session(shop):
    with ScriptedModel(call("add", a=2, b=3), "Five.", "Yes.") as model, serving(shop, model) as server:
        response = ask(server.user, prompt="2 + 3?", session_id="a/b")
        run = response.json()
        assert (run["status"], run["text"], run["owner"], run["calls"][0]["data"]) == ("completed", "Five.", "user", 5)
        assert "<tool-request>" in run["response"]
        assert server.user.get(response.headers["Location"]).json() == run
        ask(server.user, prompt="Sure?", session_id="a/b")
        assert "Five." in [message.text for message in model.requests[-1].messages]
        assert server.user.delete("/v1/sessions/a/b").json()["session_id"] == "a/b"
        assert server.user.get("/v1/runs").json() == []


def test_a_stream_numbers_stored_events_and_resumes_after_any_of_them(shop):
    model = ScriptedModel(call("clerk", request="Add"), call("add", a=1), "Two\u2028it is.", "It is two.")
    with serving(shop, model) as server:
        live = events(ask(server.admin, "boss", stream=True))
        stored = [frame for frame in live if frame[0]]
        assert [frame[0] for frame in stored] == list(range(1, len(stored) + 1))
        assert "".join(data["data"]["text"] for _, kind, data in live if kind == "text") == "Two\u2028it is.It is two."
        assert {kind for position, kind, _ in live if position is None} == {"text", "run"}
        run = live[-1][2]
        for last in range(len(stored) + 1):
            again = server.admin.get(f"/v1/runs/{run['id']}/events", headers={"Last-Event-ID": str(last)})
            assert events(again) == [*stored[last:], (None, "run", run)]


def test_a_dropped_connection_loses_nothing_and_silence_is_kept_alive(shop):
    held = Held(call("add", a=1))
    with serving(shop, ScriptedModel(held, "Two."), keep_alive_seconds=0.05) as server:
        with server.user.stream("POST", "/v1/runs", json={"agent": "clerk", "prompt": "Go", "stream": True}) as first:
            seen = frames(first.iter_lines())
            assert [next(seen)[:2], next(seen)[:2]] == [(1, "run.started"), (None, "comment")]
        with server.user.stream("GET", first.headers["Location"] + "/events", headers={"Last-Event-ID": "1"}) as second:
            held.release()
            rest = events(second)
        assert [position for position, _, _ in rest if position] == [2, 3, 4, 5, 6]
        assert rest[-1][2]["text"] == "Two."


def test_a_stream_follows_a_run_that_another_process_drives(shop):
    held = Held("From elsewhere.")
    with BlockingWorkspace.open(shop, models={"default": ScriptedModel(held)}) as other, ThreadPoolExecutor() as pool:
        pool.submit(other.run, "talker", "Hi", run_id="theirs")
        assert held.reached.wait(30)
        with serving(shop, ScriptedModel()) as server, server.admin.stream("GET", "/v1/runs/theirs/events") as stream:
            held.release()
            seen = events(stream)
    # Had the server taken the run for an interrupted one, there would be a run.resumed.
    assert [kind for _, kind, _ in seen] == ["run.started", "model.replied", "run.finished", "run"]


async def test_a_reader_that_falls_behind_loses_live_text_and_no_stored_event(shop):
    text, admin = "one word " * 2 * MAX_UNREAD + "more", Caller("test:admin", "admin")
    held = Held(call("add", a=1))
    async with Service(shop, models={"default": ScriptedModel(held, text)}) as service:
        job = await service.start(admin, RunRequest(agent="clerk", prompt=[Part("Go")], stream_text=True))
        reader = service.follow(admin, job.run_id)
        seen = [await anext(reader)]
        held.release()
        await job.wait()
        seen += [item async for item in reader]
    assert [position for position, _ in seen if position] == [1, 2, 3, 4, 5, 6]
    assert len(seen) < MAX_UNREAD
    assert seen[-1][1].data["text"] == text


def test_a_run_can_be_left_going_and_cancelled(shop):
    with serving(shop, ScriptedModel(Held("Never."))) as server:
        started = ask(server.user, wait=False)
        assert (started.status_code, started.json()["status"]) == (202, "running")
        with server.user.stream("GET", started.headers["Location"] + "/events") as stream:
            assert server.user.post(started.headers["Location"] + "/cancel").json()["status"] == "cancelled"
            assert events(stream)[-1][2]["status"] == "cancelled"


async def test_an_interrupted_run_can_be_resumed_on_request(site, shop):
    with serving(shop, ScriptedModel("Resumed.")) as server:
        async with site.open(ScriptedModel(held := Held("Never."))) as other:
            task = asyncio.create_task(other.run("talker", "Hi", run_id="lost"))
            await asyncio.to_thread(held.reached.wait, 30)
            task.cancel()
        assert [server.admin.post("/v1/runs/lost/resume").json()["text"] for _ in range(2)] == ["Resumed."] * 2


def test_a_run_whose_server_has_gone_ends_its_streams_and_is_resumed_by_a_retry(shop):
    held, once = Held("Never."), {"Idempotency-Key": "k"}
    with serving(shop, ScriptedModel("Resumed."), keep_alive_seconds=0.05) as server:
        with serving(shop, ScriptedModel(held)) as other:
            ann = server.key("ann", agents=["clerk"])
            place = ask(other.client(ann), headers=once, wait=False).headers["Location"]
            assert held.reached.wait(30)
        assert events(server.client(ann).get(f"{place}/events"))[-1][2]["error"]["code"] == "interrupted"
        assert ask(server.client(ann), headers=once).json()["text"] == "Resumed."


def test_a_decision_takes_arguments_and_a_reason_and_records_the_key(site, shop):
    model = ScriptedModel(call("send", to="ann"), call("send", to="cy"), "Done.")
    with serving(shop, model) as server:
        assert events(ask(server.user, stream=True))[-1][2]["status"] == "waiting"
        (item,) = server.approver.get("/v1/pending").json()
        decide = f"/v1/pending/{item['id']}"
        assert server.approver.post(decide, json={"decision": "approve", "arguments": {}}).status_code == 400
        run = server.approver.post(decide, json={"decision": "approve", "arguments": {"to": "bo"}}).json()
        assert run["calls"][0]["decided_by"] == "approver"
        assert refusal(server.admin.post(decide, json={"decision": "approve"})) == (409, "conflict")
        denial = {"decision": "deny", "reason": "Enough.", "stream": True}
        assert (
            events(server.admin.post(f"/v1/pending/{run['pending'][0]['id']}", json=denial))[-1][2]["text"] == "Done."
        )
    assert "Enough." in model.requests[-1].messages[-1].text
    assert site.ledger == [{"to": "bo", "text": ""}]


def test_retries_get_one_run_even_at_once_at_two_servers_and_after_a_restart(shop):
    key, held = {"Idempotency-Key": "order 7"}, Held("Once.")
    with ScriptedModel(held, "Another's.") as model, serving(shop, model) as one, serving(shop, model) as two:
        secret = one.key("ann", agents=["clerk"])
        clients = [server.client(secret) for server in (one, two) * 3]
        with ThreadPoolExecutor(6) as pool:
            replies = [pool.submit(ask, client, headers=key) for client in clients]
            assert held.reached.wait(30)
            assert refusal(ask(clients[0], prompt="Other", headers=key)) == (409, "idempotency_key_reused")
            held.release()
        (first,) = {(reply.result().json()["id"], reply.result().json()["text"]) for reply in replies}
        assert ask(two.user, headers=key).json()["text"] == "Another's."
    with serving(shop, ScriptedModel()) as server:
        again = events(ask(server.client(secret), headers=key, stream=True))[-1][2]
        assert (again["id"], again["text"]) == (first[0], "Once.")


def test_a_request_that_was_refused_does_not_use_up_its_key(shop):
    with serving(shop, ScriptedModel("Hi.")) as server:
        assert ask(server.user, prompt=" ", headers={"Idempotency-Key": "k"}).status_code == 400
        assert ask(server.user, headers={"Idempotency-Key": "k"}).json()["text"] == "Hi."


def test_lists_are_paged_and_deciding_a_page_skips_nothing(shop):
    with serving(shop) as server:
        made = [
            server.admin.post("/v1/tool-requests", json={"tool": "send", "parameters": {"to": to}}) for to in "abcde"
        ]

        def walk(address):
            while address:
                response = server.admin.get(address)
                assert len(response.json()) <= 2
                yield from response.json()
                address = response.links.get("next", {}).get("url")

        assert [run["id"] for run in walk("/v1/runs?limit=2")] == [call.json()["run_id"] for call in reversed(made)]
        assert [tool["name"] for tool in walk("/v1/tools?limit=2")] == ["add", "whoami", "send", "hang"]
        assert [agent["name"] for agent in walk("/v1/agents?limit=2")] == ["clerk", "boss", "talker"]
        for item in walk("/v1/pending?limit=2"):
            server.admin.post(f"/v1/pending/{item['id']}", json={"decision": "deny"})
        assert server.admin.get("/v1/pending").json() == []


def test_via_reaches_the_run_and_is_bounded(shop):
    with serving(shop, ScriptedModel("Hi.")) as server:
        first = events(ask(server.admin, stream=True, headers={"Toolcrib-Via": "north/desk, south/desk"}))[0]
        assert first[2]["data"]["via"] == ["north/desk", "south/desk"]
        assert "loop" in ask(server.admin, headers={"Toolcrib-Via": "a," * 17}).json()["error"]["message"]


def test_metrics_count_runs_calls_and_tokens_but_not_made_up_tools(shop):
    model = ScriptedModel([call("add", a=1), call("made_up")], Reply("Two.", input_tokens=7))
    with serving(shop, model) as server:
        ask(server.user)
        text = eventually(lambda: "/v1/runs" in (text := server.admin.get("/metrics").text) and text)
    assert "made_up" not in text
    assert {
        'toolcrib_calls_total{status="ok",tool="add"} 1.0',
        'toolcrib_runs_finished_total{status="completed"} 1.0',
        'toolcrib_model_tokens_total{direction="input",model="scripted:model"} 7.0',
        'toolcrib_http_requests_total{method="POST",route="/v1/runs",status="200"} 1.0',
    } <= set(text.splitlines())
