"""The tutorial's commands, in its order, print what it shows."""

import re

import httpx2

from tests.manual import blocks, served, transcript, type_in, with_model
from tests.needs import ROOT
from toolcrib.testing import ScriptedServer, call

PAGE = ROOT / "docs/tutorial.md"
COUNTRIES = "SELECT country, count(*) FROM customers GROUP BY 1 ORDER BY 2 DESC LIMIT 1"
MESSAGE = {"to": "ana@example.com", "subject": "Your order", "body": "It is ready."}


def steady(text):
    """Without what differs from run to run: ids, times and the width of columns."""
    return re.sub(r"\bp_\w+|\d{8}-\d{6}", "…", " ".join(text.split()))


def test_it_leads_from_an_empty_folder_to_an_approved_write(site):
    *steps, (serve, _) = transcript(PAGE)
    seen, printed, pending = [], {}, ""
    with ScriptedServer(call("shop_query", sql=COUNTRIES), "Brazil.", call("mail_send", **MESSAGE), "Sent.") as model:
        for command, shown in steps:
            name = command.split()[1]
            if name == "check":
                site.write(with_model(blocks(PAGE, "yaml")[0], model))
            done = type_in(site, re.sub(r"\bp_\w+", pending, command))
            if name == "init":
                site.write(with_model(site.manifest.read_text(), model))
            if name == "pending":
                pending = re.search(r"\bp_\w+", done.stdout)[0]
            assert [line for line in shown if steady(line) not in steady(done.stdout + done.stderr)] == [], command
            printed[name] = printed.get(name, "") + steady(done.stdout)
            seen.append((name, done.returncode, len(list(site.folder.glob("outbox/*.eml")))))

    assert seen[-6:-2] == [("check", 0, 0), ("run", 3, 0), ("pending", 0, 0), ("approve", 0, 1)]
    assert "Brazil 7" in printed["run"]
    assert "Sent." in printed["approve"]
    assert re.search(r"ok mail\.send .* approve ", printed["audit"])
    with served(site, serve.split()[1:]) as (url, key):
        runs = httpx2.get(f"{url}/v1/runs", headers={"Authorization": f"Bearer {key}"}, trust_env=False).json()
    assert [(run["agent"], run["status"]) for run in runs[:2]] == [
        ("clerk", "completed"),
        ("query_expert", "completed"),
    ]


def test_the_call_that_stands_in_for_a_weak_model_waits_too(site):
    site.write(blocks(PAGE, "yaml")[0])
    done = type_in(site, re.search(r"`(toolcrib call mail .*)`", PAGE.read_text(encoding="utf-8"))[1])
    assert done.returncode == 3
    assert type_in(site, f"toolcrib approve {re.search(r'p_[0-9a-f]+', done.stdout)[0]}").returncode == 0
    assert len(list(site.folder.glob("outbox/*.eml"))) == 1
