import pytest

from tests.conftest import Site
from tests.needs import free_port
from tests.servers.a2a_agent import a2a_agent
from tests.servers.toolcrib import serving
from tests.servers.web import Reply, WebServer
from toolcrib.core.errors import ManifestError
from toolcrib.core.request import Origin, RunRequest
from toolcrib.testing import ScriptedModel, call

both = pytest.mark.parametrize("protocol", ["toolcrib", "a2a"])
CLERK = """
    tools: [{name: send, function: sample.send}]
    agents: [{name: clerk, tools: [send]}]
"""
DONE = {"id": "run_1", "status": "completed", "text": "Done."}


@pytest.fixture
def far(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("far"))


def forwarding(site, url, key="some-key", protocol="toolcrib", agent="clerk", more="approval: allow"):
    entry = f"name: far, kind: remote_agent, url: '{url}', api_key: {key}, protocol: {protocol}, agent: '{agent}'"
    return site.write(f"tools: [{{{entry}, {more}}}]\nagents: [{{name: clerk, tools: [far]}}]")


def card(url):
    return {"name": "x", "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}]}


@both
async def test_one_toolcrib_forwards_to_another_in_a_session_of_its_own(site, far, protocol):
    theirs = ScriptedModel("Blue.", "Still blue.", "Who?")
    with serving(far.write(CLERK).manifest, theirs) as server:
        forwarding(site, server.url, server.keys["user"], protocol)
        async with site.open(ScriptedModel(call("far", request="Which colour?"), "They say blue.")) as crib:
            run = await crib.run("clerk", "Ask them", session="ours")
            await crib.call("far", {"request": "Sure?"}, session="ours")
            await crib.call("far", {"request": "Sure?"}, session="another")
    assert (run.text, run.calls[0].data["answer"]) == ("They say blue.", "Blue.")
    assert [len(request.messages) for request in theirs.requests] == [2, 4, 2]


@both
async def test_a_remote_run_that_waits_holds_ours_and_a_retry_fetches_its_answer(site, far, protocol):
    with serving(far.write(CLERK).manifest, ScriptedModel(call("send", to="ann"), "Sent.")) as server:
        forwarding(site, server.url, server.keys["user"], protocol)
        async with site.open(ScriptedModel(call("far", request="Write to Ann"), "They sent it.")) as crib:
            run = await crib.run("clerk", "Ask them")
            (theirs,) = server.wait(server.service.workspace.pending())
            assert run.status == "waiting" and not run.calls[0].success
            assert "waits for a person" in run.pending[0].message and theirs.id in run.pending[0].message
            server.approver.post(f"/v1/pending/{theirs.id}", json={"decision": "approve"}).raise_for_status()
            run = await crib.decide(run.pending[0].id, "retry")
    assert (run.status, run.calls[0].data["answer"], len(far.ledger)) == ("completed", "Sent.", 1)


@both
async def test_a_loop_is_stopped(site, far, protocol):
    port, shared = free_port(), "an-admin-key-for-both-servers"
    ours = ScriptedModel(call("far", request="Ping"), call("far", request="Ping"), "I give up.", "Nobody knows.")
    for one in (site, far):
        (one.folder / ".env").write_text(f"TOOLCRIB_API_KEY={shared}\n")
    forwarding(far, f"http://127.0.0.1:{port}", shared, protocol)
    with serving(far.manifest, ScriptedModel(call("far", request="Ping"), "No idea.")) as second:
        with serving(forwarding(site, second.url, shared, protocol).manifest, ours, port=port) as first:
            run = first.user.post("/v1/runs", json={"agent": "clerk", "prompt": "Ping", "session_id": "s"}).json()
        assert len(second.wait(second.service.workspace.runs())) == 1
    assert run["text"] == "Nobody knows."
    assert "loop" in ours.requests[2].messages[-1].text


async def test_it_asks_first_shows_what_it_would_send_and_keeps_to_eight_hops(site):
    with WebServer().on("POST /v1/runs", DONE) as web:
        async with forwarding(site, f"{web.url}/", more="description: Theirs").open() as crib:
            held = (
                await crib.submit(
                    RunRequest(tool="far", arguments={"request": "Go"}, origin=Origin(via=tuple("abcdefg")))
                )
            ).calls[0]
            assert held.pending.preview == {"url": web.url, "agent": "clerk", "request": "Go"}
            assert (
                "8 times"
                in (
                    (
                        await crib.submit(
                            RunRequest(tool="far", arguments={"request": "Go"}, origin=Origin(via=tuple("abcdefgh")))
                        )
                    ).calls[0]
                ).message
            )
            assert (await crib.decide(held.pending.id, "approve")).status == "completed"
    (request,) = web.requests
    assert request.headers["Toolcrib-Via"].startswith("a, b, c, d, e, f, g, ")
    assert request.headers["Authorization"] == "Bearer some-key"


async def test_a_dropped_connection_is_tried_again_under_the_same_key(site):
    with WebServer().on("POST /v1/runs", Reply(drop=True), DONE | {"status": "running"}).on("*", DONE) as web:
        async with forwarding(site, web.url).open() as crib:
            assert (await crib.call("far", {"request": "Go"})).data["answer"] == "Done."
    first, second = web.to("/v1/runs")
    assert first.headers["Idempotency-Key"] == second.headers["Idempotency-Key"] and first.body == second.body


@pytest.mark.parametrize(
    ("reply", "status", "words"),
    [
        (Reply(307, headers={"Location": "/elsewhere"}), "error", "redirects are not followed"),
        (Reply(401, {"error": {"message": "The key is wrong."}}), "error", "401: The key is wrong."),
        (DONE | {"status": "limit", "text": "Out of steps."}, "error", "Out of steps."),
        (Reply(502), "unknown", "502"),
        ("<html>", "unknown", "not a Toolcrib run"),
        (DONE | {"status": "running"}, "unknown", "still working on it, as run run_1"),
    ],
)
async def test_a_refusal_is_an_error_and_doubt_goes_to_a_person(site, reply, status, words):
    with WebServer().on("*", reply) as web:
        async with forwarding(site, web.url, more="approval: allow, timeout: 1").open() as crib:
            result = await crib.call("far", {"request": "Go"})
    assert result.status == status and words in result.message
    assert not web.to("/elsewhere")


@both
async def test_a_server_that_is_down_is_a_plain_error(site, protocol):
    async with forwarding(site, f"http://127.0.0.1:{free_port()}", protocol=protocol).open() as crib:
        result = await crib.call("far", {"request": "Go"})
    assert result.status == "error" and "refused" in result.message


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
async def test_a_plain_sdk_agent_answers_asks_back_and_crashes(site, binding):
    with a2a_agent(binding) as url:
        async with forwarding(site, url, protocol="a2a", agent="").open() as crib:
            assert (await crib.call("far", {"request": "hello"})).data == {"answer": "Hello yourself."}
            asked = await crib.call("far", {"request": "Convert 10 USD"})
            assert (asked.success, asked.data["question"]) == (False, "To which currency?")
            done = await crib.call("far", {"request": "EUR", "task_id": asked.data["task_id"]})
            assert repr(done.data["answer"]["amount"]) == "12" and done.data["answer"]["currency"] == "EUR"
            assert (await crib.call("far", {"request": "crash"})).status == "unknown"


async def test_an_a2a_message_is_sent_once_and_never_to_another_host_of_the_card(site):
    with WebServer() as other, WebServer() as web:
        web.on("/card.json", card(f"{other.url}/rpc")).on("POST /rpc", Reply(drop=True))
        async with forwarding(site, f"{web.url}/card.json", protocol="a2a", agent="").open() as crib:
            assert (await crib.call("far", {"request": "Go"})).status == "unknown"
    assert (len(web.to("/rpc")), other.requests) == (1, [])


async def test_an_agent_of_version_0_3_is_polled_until_it_ends(site):
    def task(state, **more):
        result = {"kind": "task", "id": "t", "contextId": "c", "status": {"state": state}, **more}
        return lambda request: {"jsonrpc": "2.0", "id": request.json["id"], "result": result}

    artifact = {"artifactId": "a", "parts": [{"kind": "text", "text": "Old but good."}]}
    with WebServer() as web:
        web.on("/.well-known/agent-card.json", {"name": "x", "url": f"{web.url}/rpc", "protocolVersion": "0.3.0"})
        web.on("POST /rpc", task("working"), task("completed", artifacts=[artifact]))
        async with forwarding(site, web.url, protocol="a2a", agent="").open() as crib:
            assert (await crib.call("far", {"request": "Go"})).data["answer"] == "Old but good."
    assert [request.json["method"] for request in web.to("/rpc")] == ["message/send", "tasks/get"]


@pytest.mark.parametrize(("url", "agent", "words"), [("example.com", "a", "https://"), ("http://x", "", '"agent"')])
def test_incomplete_settings_are_named(site, url, agent, words):
    with pytest.raises(ManifestError, match=words):
        forwarding(site, url, agent=agent).open()
