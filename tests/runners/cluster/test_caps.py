"""Caps on PostgreSQL, where writers run side by side."""

import asyncio
from contextlib import aclosing

from toolcrib.journal import Journal
from toolcrib.journal.ledger import Claim

TOOLS = """
tools:
  - name: refund
    function: sample.send
    approval: allow
    caps: [{sum: cents, max: 1000, per: client, within: 1d, then: deny}]
"""


async def test_200_refunds_at_once_on_two_workers_never_pass_a_cap(cluster, site):
    cluster.write(rest=TOOLS)
    with cluster.worker(max_runs=50), cluster.worker(max_runs=50):
        async with site.open() as crib:
            calls = (crib.call("refund", {"to": str(n), "cents": 7}, client={"id": 1}) for n in range(200))
            made = await asyncio.gather(*calls)
    assert sum(one.success for one in made) == len(site.ledger) == 142


async def test_the_last_share_goes_to_one_of_those_who_take_it_at_once(journal_url):
    async with aclosing(Journal(journal_url)) as one, aclosing(Journal(journal_url)) as other:
        for round_ in map(str, range(10)):
            claims = [Claim("refund", "", round_, 60, 1, 1)]
            takes = (journal.ledger.take(claims, round_, str(n)) for n, journal in enumerate([one, other] * 5))
            assert sum(await asyncio.gather(*takes)) == 1
