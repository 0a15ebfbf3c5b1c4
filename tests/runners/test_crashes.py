"""Real processes, killed with SIGKILL."""

import asyncio
import json
import random
import signal
import sys
import time

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL")
crash = pytest.importorskip("tests.runners.team_run")


def finish(folder):
    assert not crash.attempt(folder)
    outcome = asyncio.run(crash.inspect(folder))
    assert (outcome.status, outcome.writes, outcome.lost_events) == ("completed", dict.fromkeys(crash.WRITES, 1), 0)
    return outcome


def test_a_kill_at_every_event_repeats_no_write_and_loses_no_event(tmp_path):
    events = finish(crash.prepare(tmp_path / "whole")).events
    assert events > 20
    for boundary in range(1, events + 1):
        folder = crash.prepare(tmp_path / str(boundary))
        assert crash.attempt(folder, kill_at_event=boundary)
        finish(folder)


@pytest.mark.parametrize("write", crash.WRITES)
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_inside_a_write_leaves_it_to_a_person(tmp_path, moment, write):
    (crash.prepare(tmp_path) / f"{moment} {write}").touch()
    assert crash.attempt(tmp_path)
    assert asyncio.run(crash.inspect(tmp_path)).status == "waiting"
    assert finish(tmp_path).asked_a_person == 1


@pytest.mark.parametrize("seed", range(3))
def test_kills_during_recovery_too(tmp_path, seed):
    chance = random.Random(seed)
    crash.prepare(tmp_path)
    assert all(crash.attempt(tmp_path, kill_at_event=chance.randint(2, 5)) for _ in range(3))
    finish(tmp_path)


def interrupted_call(site, settings, how):
    site.write(f"tools: [{{name: send, function: sample.send_and_hang, approval: allow, {settings}}}]")
    process = site.start("call", "send", "--args", '{"to": "ana"}')
    while not site.ledger:
        assert process.poll() is None
        time.sleep(0.02)
    assert json.loads(site.cli("pending", "--json").stdout) == [], "a write that is under way is not in doubt"
    process.send_signal(how)
    _, errors = process.communicate()
    assert "Traceback" not in errors
    (site.folder / "release").touch()
    return json.loads(site.cli("runs", "--json").stdout)[0]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
def test_an_interrupted_write_is_listed_and_settled_from_the_command_line(site, how):
    run = interrupted_call(site, "", how)
    resumed = site.cli("resume", run["id"], "--json")
    (item,) = json.loads(resumed.stdout)["pending"]
    assert (run["status"], resumed.returncode, item["reason"]) == ("waiting", 3, "unknown_outcome")
    assert site.cli("resolve", item["id"], "--done").returncode == 0
    assert len(site.ledger) == 1


@pytest.mark.parametrize("settings", ["idempotent: true", "effect: read"])
def test_an_interrupted_read_or_idempotent_write_simply_runs_again(site, settings):
    run = interrupted_call(site, settings, signal.SIGKILL)
    assert site.cli("resume", run["id"]).returncode == 0
    assert site.ledger == [site.ledger[0]] * 2
