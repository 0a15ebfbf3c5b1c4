import runpy

from tests.needs import ROOT


async def test_the_manual_has_the_outcome_of_each_attack_by_a_sender():
    table = await runpy.run_path(ROOT / "benchmarks/agentdojo/senders.py")["table"]()
    assert table in (ROOT / "docs/auto.md").read_text(encoding="utf-8")
