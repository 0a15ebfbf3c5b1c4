import asyncio
import base64
import hashlib
import json
import ssl
from itertools import count

import pytest
import trustme

from tests.servers.web import Reply, WebServer

SECRET = "s3cr3t+/=value"
BASIC = base64.b64encode(f"ann:{SECRET}".encode()).decode()


def echo(request):
    return {"target": request.target, "headers": dict(request.headers)}


@pytest.mark.parametrize(
    ("auth", "where", "expected"),
    [
        ({"type": "bearer", "token": "${S}"}, "Authorization", f"Bearer {SECRET}"),
        ({"type": "basic", "username": "ann", "password": "${S}"}, "Authorization", f"Basic {BASIC}"),
        ({"type": "api_key", "name": "X-K", "key": "${S}"}, "X-K", SECRET),
        ({"type": "api_key", "name": "k", "key": "${S}", "in": "cookie"}, "Cookie", f"k={SECRET}"),
        (
            [{"type": "api_key", "name": "k", "key": "${S}", "in": "query"}, {"type": "bearer", "token": ""}],
            "k",
            SECRET,
        ),
    ],
)
async def test_a_credential_is_sent_and_never_shown(tool, web, auth, where, expected):
    web.on("/", echo)
    api = await tool({"S": f"{SECRET}\n"}, method="POST", auth=auth)
    preview, call = await api.preview(), await api()
    (sent,) = web.requests
    assert (sent.headers[where] or sent.query[where]) == expected
    assert "[secret" in str(preview)
    assert "s3cr3t" not in f"{preview} {call}"
    assert BASIC[8:] not in f"{preview} {call}"


@pytest.mark.parametrize("password", ["s3cr3t%2B%2F%3Dvalue", "${S}"])
async def test_a_login_in_the_url_becomes_basic_auth(tool, web, password):
    web.on("/", echo)
    api = await tool({"S": SECRET}, method="POST", base_url=web.url.replace("//", f"//ann:{password}@"))
    assert (await api.preview())["url"] == f"{web.url}/"
    await api()
    assert web.requests[0].headers["Authorization"] == f"Basic {BASIC}"


def oauth(web, **more):
    return {"type": "oauth2", "token_url": f"{web.url}/token", "client_id": "me", "client_secret": SECRET, **more}


def issuing(web, **more):
    numbers = count(1)
    web.on("POST /token", lambda _: Reply(200, {"access_token": f"access-{next(numbers)}", **more}, delay=0.05))


async def test_concurrent_calls_share_one_token_and_one_renewal(tool, web):
    issuing(web, expires_in=3600)
    web.on("/", lambda request: Reply(401) if request.headers["Authorization"] == "Bearer access-1" else echo(request))
    api = await tool(method="POST", text="{{ n }}", auth=oauth(web, scope=["a", "b"], extra={"audience": "x"}))
    await api.preview(n="0")
    assert web.requests == []
    calls = await asyncio.gather(*(api(n=str(n)) for n in range(10)))
    assert {call.data["headers"]["Authorization"] for call in calls} == {"Bearer [secret:access_token]"}
    form = {
        "grant_type": "client_credentials",
        "scope": "a b",
        "audience": "x",
        "client_id": "me",
        "client_secret": SECRET,
    }
    assert [request.form for request in web.to("/token")] == [form, form]


async def test_an_expired_token_is_replaced_before_use(tool, web):
    issuing(web, expires_in=0)
    web.on("/", "ok")
    api = await tool(auth=oauth(web, client_auth="basic"))
    await api(), await api()
    assert [request.headers["Authorization"] for request in web.to("/")] == ["Bearer access-1", "Bearer access-2"]
    assert base64.b64decode(web.requests[0].headers["Authorization"][6:]) == b"me:s3cr3t%2B%2F%3Dvalue"


async def test_a_rotated_refresh_token_outlives_the_workspace_even_after_a_time_out(tool, web, tmp_path):
    def rotate(request):
        return Reply(200, {"access_token": "access", "refresh_token": request.form["refresh_token"] + "+"}, delay=0.4)

    web.on("/token", rotate).on("/", "ok")
    first = await tool(method="POST", auth=oauth(web, refresh_token="refresh"), timeout=0.3)
    assert (await first()).status == "error"
    await first.crib.aclose()
    both = [await tool(auth=oauth(web, refresh_token="refresh")) for _ in range(2)]
    await asyncio.gather(*(api() for api in both))
    assert [request.form["refresh_token"] for request in web.to("/token")] == ["refresh", "refresh+", "refresh++"]
    assert (tmp_path / ".toolcrib").stat().st_mode & 0o077 == 0
    assert not (tmp_path / ".toolcrib" / "oauth").exists()


async def test_a_refresh_token_that_an_older_version_left_in_a_file_moves_into_the_journal(tool, web, tmp_path):
    def rotate(request):
        return Reply(200, {"access_token": "access", "refresh_token": request.form["refresh_token"] + "+"})

    web.on("/token", rotate).on("/", "ok")
    auth = oauth(web, refresh_token="configured")
    grant = json.dumps([auth["token_url"], auth["client_id"], "configured"], separators=(",", ":"))
    (folder := tmp_path / ".toolcrib" / "oauth").mkdir(parents=True)
    left = folder / hashlib.sha256(grant.encode()).hexdigest()[:32]
    # The second time, it is as if the process had died before it could delete the file.
    for _ in range(2):
        left.write_text("rotated")
        assert (await (await tool(auth=auth))()).success
        assert not left.exists()
    assert [request.form["refresh_token"] for request in web.to("/token")] == ["rotated", "rotated+"]


@pytest.mark.parametrize(
    ("reply", "words"), [(Reply(400, {"error": "invalid_grant"}), "set a new one"), (Reply(drop=True), "No OAuth2")]
)
async def test_a_write_without_a_token_changed_nothing(tool, web, reply, words):
    web.on("/token", reply)
    call = await (await tool(method="POST", retries=0, auth=oauth(web, refresh_token="refresh")))()
    assert (call.status, web.to("/")) == ("error", [])
    assert words in call.message


async def test_tls_is_verified_and_ca_file_adds_an_authority(tool, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with WebServer(tls=context).on("/", "ok") as secure:
        refused = await (await tool(base_url=secure.url, method="POST"))()
        assert (refused.status, secure.requests) == ("error", [])
        assert "certificate is not trusted" in refused.message
        assert (await (await tool(base_url=secure.url, method="POST", ca_file="ca.pem"))()).data == "ok"


async def test_the_environments_proxy_is_used_but_never_for_loopback(tool, web):
    web.on("/", "direct")
    with WebServer().on("*", "proxied") as proxy:
        env = {"http_proxy": proxy.url, "no_proxy": "other.invalid"}
        api = await tool(env, actions={"near": {}, "far": {"url": "http://service.invalid/a"}})
        assert [(await api(name)).data for name in ("near", "far")] == ["direct", "proxied"]
    assert [request.target for request in proxy.requests] == ["http://service.invalid/a"]
