"""Two calls share an identity when they would send the same thing, and only then."""

from contextlib import AsyncExitStack

import pytest

from tests.presets.accounts import SETTINGS
from toolcrib.core.tools import CallContext, Setup
from toolcrib.core.values import canonical
from toolcrib.kinds import load_kind

NOWHERE = "http://127.0.0.1:9"
LONG = "x" * 30_000
POST = {"kind": "http", "method": "POST", "url": NOWHERE + "/{{ call.idempotency_key }}"}
ANY = {"parameters": {"it": "any"}}


def preset(name, **settings):
    return {"kind": "preset", "preset": name, "with": SETTINGS[name] | settings}


# The entry, its action, a call, changes that leave it the same, and changes that each make it another.
CASES = {
    "mail": (
        {"kind": "email", "sender": "s@example.com", "outbox": "outbox"},
        "send",
        {"to": "a@example.com, b@example.com", "subject": "Hi", "body": LONG, "attachments": ["a.csv", "b.csv"]},
        [
            {"to": ["B@Example.com", "Ana <a@example.com>"]},
            {"to": ['"Silva, <Ana>" <a@example.com>', "b@example.com", "a@example.com"], "cc": None, "bcc": []},
            {"cc": "a@example.com", "subject": " Hi", "body": LONG + "\r\n"},
            {"attachments": "b.csv, files/a.csv"},
        ],
        [
            {"to": "a@example.com"},
            {"to": "a@example.com", "bcc": "b@example.com"},
            {"subject": "hi"},
            {"body": LONG + "."},
            {"attachments": ["other/a.csv", "b.csv"]},
        ],
    ),
    "json": (
        POST | {"body": {"it": "{{ it }}", "n": "{{ n }}"}, "parameters": {"it": "any", "n": {"default": 1}}},
        "post",
        {"it": {"a": 1, "b": [1, 2]}},
        [{"it": {"b": [1.0, 2], "a": 1}}, {"n": 1}, {"n": None}],
        [
            {"it": {"a": 1, "b": [2, 1]}},
            {"it": {"a": True, "b": [1, 2]}},
            {"it": '{"a":1,"b":2}'},
            {"it": '{"b":2,"a":1}'},
        ],
    ),
    "query": (
        POST | ANY | {"query": {"it": "{{ it | explode }}"}, "idempotency_header": "Key"},
        "post",
        {"it": {"a": 1, "b": [1, 2]}},
        [{"it": {"b": ["1", 2], "a": "1"}}],
        [{"it": {"a": 1, "b": [2, 1]}}, {"it": {"a": 1, "b": [1, 2], "c": ""}}],
    ),
    "file": (POST | {"file": "{{ it }}"}, "post", {"it": "a.csv"}, [{"it": "b.csv"}], [{"it": "other/a.csv"}]),
    "multipart": (
        POST | {"multipart": {"doc": "{{ it | file }}"}},
        "post",
        {"it": "a.csv"},
        [{"it": "files/a.csv"}],
        [{"it": "b.csv"}, {"it": "other/a.csv"}],
    ),
    "whatsapp": (
        preset("whatsapp", region="GB"),
        "send",
        {"to": "+442079460958", "text": "Hi"},
        [{"to": "+44 20 7946-0958"}, {"to": "020 7946 0958"}],
        [{"to": "+442079460959"}, {"text": "hi"}],
    ),
    "twilio": (
        preset("twilio_whatsapp"),
        "send_template",
        {"to": "+442079460958", "template": "HX" + "0" * 32, "variables": {"1": "a", "2": "b"}},
        [{"variables": {"2": "b", "1": "a"}}],
        [{"variables": {"1": "b", "2": "a"}}],
    ),
    "github": (
        preset("github"),
        "create_issue",
        {"title": "Slow", "labels": ["bug", "ui"]},
        [{"labels": ["UI", "bug"]}, {"repo": "Acme/Shop", "body": "", "assignees": []}],
        [{"labels": ["bug"]}, {"repo": "acme/other"}, {"body": "x"}, {"assignees": ["ana"]}],
    ),
    "jira": (
        preset("jira", base_url=NOWHERE),
        "create_issue",
        {"summary": "Slow", "labels": ["a", "b"], "description": "x"},
        [{"labels": ["b", "a"], "project": "shop", "type": "Task", "description": "x\n"}],
        [{"labels": ["A", "b"]}, {"description": "y"}, {"type": "Bug"}],
    ),
    "jira's move": (
        preset("jira", base_url=NOWHERE),
        "move_issue",
        {"issue": "SHOP-1", "status": "Done"},
        [{"issue": "shop-1", "status": " done", "transition": None}],
        [{"issue": "SHOP-2"}, {"status": "Open"}, {"transition": "Reject"}],
    ),
    "calendar": (
        preset("google_calendar", time_zone="UTC"),
        "create_event",
        {"title": "Review", "start": "2027-03-05T14:30", "attendees": ["a@example.com", "b@example.com"]},
        [
            {"start": "2027-03-05 15:30+01:00", "end": "2027-03-05T15:30"},
            {"attendees": "B@example.com, A <a@example.com>"},
        ],
        [{"start": "2027-03-05T14:31"}, {"attendees": "a@example.com"}, {"location": "Here"}],
    ),
    "shell": (
        {"kind": "shell"},
        "run",
        {"command": "touch 'a b'"},
        [{"command": " touch 'a b'\n"}],
        [{"command": "touch 'a  b'"}, {"command": "touch a\\ "}, {"command": "touch a\\"}],
    ),
    "remote agent": (
        {"kind": "remote_agent", "url": NOWHERE, "agent": "billing"},
        None,
        {"request": "Refund 12"},
        [{"task_id": None}],
        [{"request": "Refund 13"}, {"task_id": "t1"}],
    ),
}


@pytest.mark.parametrize(("entry", "action", "first", "same", "different"), CASES.values(), ids=CASES)
async def test_identity(tmp_path, entry, action, first, same, different):
    (tmp_path / "files/other").mkdir(parents=True)
    for name, text in {"a.csv": LONG, "b.csv": LONG, "other/a.csv": LONG + "."}.items():
        (tmp_path / "files" / name).write_text(text)
    kind = load_kind(entry["kind"])
    async with AsyncExitStack() as cleanup:
        config = kind.config.model_validate({"name": "it", **entry})
        tools = await kind.build(config, Setup(tmp_path / "toolcrib.yaml", cleanup=cleanup))
        (tool,) = [tool for tool in tools if tool.action == action]

        async def identity(changes):
            return canonical(tool.identity(await tool.preview(first | changes, CallContext(idempotency_key="k"))))

        assert [await identity(changes) for changes in same] == [await identity({})] * len(same)
        assert len({await identity(changes) for changes in ({}, *different)}) == len(different) + 1
