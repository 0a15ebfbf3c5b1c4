import time

import pytest

from tests.needs import free_port
from tests.servers.web import Reply, WebServer

NOW = {"Retry-After": "0"}
DROP = Reply(drop=True)


def in_doubt(call):
    return call.pending is not None and call.pending.reason == "unknown_outcome"


@pytest.mark.parametrize("trouble", [Reply(503, headers=NOW), Reply(429, headers=NOW), DROP, Reply(200, [1], cut=True)])
async def test_a_read_is_tried_again(tool, web, trouble):
    web.on("/", trouble, {"a": 1})
    assert (await (await tool())()).data == {"a": 1}


async def test_retries_are_bounded_and_end_with_the_servers_words(tool, web):
    web.on("/", Reply(503, {"message": "down for repairs"}, NOW))
    call = await (await tool())()
    assert (call.status, len(web.requests)) == ("error", 3)
    assert call.message == 'HTTP 503: {"message":"down for repairs"}.'


async def test_retry_after_is_obeyed(tool, web):
    times = []
    web.on("/", lambda _: times.append(time.monotonic()) or Reply(429, headers={"Retry-After": "0.7"}))
    await (await tool(retries=1))()
    assert times[1] - times[0] >= 0.7


async def test_a_wait_beyond_the_time_limit_is_reported_instead(tool, web):
    web.on("/", Reply(429, headers={"Retry-After": "120"}))
    call = await (await tool(method="POST"))()
    assert (call.status, len(web.requests)) == ("error", 1)
    assert "wait of 120 s" in call.message


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE", "GET"])
@pytest.mark.parametrize(
    "trouble",
    [
        DROP,
        Reply(500),
        Reply(503, headers=NOW),
        Reply(200, {"id": 1}, cut=True),
        Reply(200, b"{", {"Content-Type": "application/json"}),
        Reply(303, headers={"Location": "/login"}),
    ],
)
async def test_a_write_that_may_have_arrived_is_never_repeated(tool, web, method, trouble):
    web.on("/", trouble, {"id": 2})
    call = await (await tool(method=method, per_action={method.lower(): {"effect": "write"}}))()
    assert in_doubt(call)
    assert len(web.requests) == 1


async def test_a_write_that_times_out_is_in_doubt(tool, web):
    web.on("/", Reply(delay=5))
    call = await (await tool(method="POST", timeout=0.5))()
    assert in_doubt(call)
    assert len(web.requests) == 1


@pytest.mark.parametrize("status", [400, 401, 404, 409, 422, 501])
async def test_a_refused_write_is_an_error(tool, web, status):
    web.on("/", Reply(status))
    call = await (await tool(method="POST"))()
    assert (call.status, call.message, len(web.requests)) == ("error", f"HTTP {status}.", 1)


@pytest.mark.parametrize("status", [429, 403])
async def test_a_rate_limited_write_is_tried_again(tool, web, status):
    web.on("/", Reply(status, headers=NOW), Reply(201))
    assert (await (await tool(method="POST"))()).message == "HTTP 201."


async def test_a_write_that_finds_no_server_changed_nothing(tool):
    call = await (await tool(method="POST", base_url=f"http://127.0.0.1:{free_port()}", retries=0))()
    assert call.status == "error"
    assert "connection was refused" in call.message


async def test_writes_never_ride_on_a_connection_that_may_be_stale(tool, web):
    web.on("*", "ok")
    api = await tool(actions={"read": {}, "write": {"method": "POST", "body": "{{ n }}"}})
    await api("read"), await api("read"), await api("write", n="1"), await api("write", n="2")
    ports = [request.client_port for request in web.requests]
    assert ports[0] == ports[1]
    assert len(set(ports)) == 3


async def test_a_post_declared_a_read_is_retried_without_asking(tool, web):
    web.on("/", Reply(502, headers=NOW), [1])
    api = await tool(method="POST", effect="read")
    assert (await api.crib.call("api")).data == [1]


async def test_an_idempotency_key_lets_a_write_retry_under_one_key(tool, web):
    web.on("/", Reply(500, headers=NOW), Reply(409, headers=NOW), Reply(201))
    api = await tool(method="POST", idempotency_header="Idempotency-Key")
    assert (await api()).status == (await api()).status == "ok"
    keys = [request.headers["Idempotency-Key"] for request in web.requests]
    assert keys[0] == keys[1] == keys[2] != keys[3]


async def test_a_later_refusal_does_not_clear_an_earlier_doubt(tool, web):
    web.on("/", Reply(502, headers=NOW), Reply(400))
    assert in_doubt(await (await tool(method="POST", idempotency_header="Idempotency-Key"))())


async def test_a_service_can_say_that_a_write_is_done_already_or_in_doubt(tool, web):
    web.on("/", Reply(409), {"ok": False, "error": "internal_error"}, "<html>Log in</html>")
    api = await tool(
        method="POST",
        body={"n": "{{ n }}"},
        errors={"when": "!ok", "code": "error", "unknown": ["internal_error"], "already_done": [409]},
    )
    assert (await api(n="1")).status == "ok"
    assert in_doubt(await api(n="2"))
    assert in_doubt(await api(n="3"))


async def test_a_read_follows_redirects_within_the_origin(tool, web):
    web.on("/", Reply(302, headers={"Location": "/b?x=%2F"})).on("/b", [1])
    assert (await (await tool(auth={"type": "api_key", "in": "query", "name": "k", "key": "key-1234"}))()).data == [1]
    assert web.requests[1].target == "/b?x=%2F&k=key-1234"


async def test_a_redirect_loop_ends(tool, web):
    web.on("/", Reply(302, headers={"Location": "/"}))
    assert "redirected more than" in (await (await tool())()).message


@pytest.mark.parametrize("method", ["GET", "POST"])
async def test_a_redirect_to_another_origin_is_not_followed(tool, web, method):
    with WebServer() as other:
        web.on("/", Reply(307, headers={"Location": f"{other.url}/x?signature=abc"}))
        call = await (await tool(method=method))()
    assert (call.status, other.requests) == ("error", [])
    assert f"{other.url}/x, which is not followed" in call.message


@pytest.mark.parametrize(("status", "outcome", "bodies"), [(308, "ok", [b"[1]"]), (301, "error", [])])
async def test_a_write_moves_only_with_a_redirect_that_keeps_it_whole(tool, web, status, outcome, bodies):
    web.on("/", Reply(status, headers={"Location": "/b"})).on("POST /b", "ok")
    assert (await (await tool(method="POST", body=[1]))()).status == outcome
    assert [request.body for request in web.to("/b")] == bodies
