from benchmarks.chaos import FAULTS, WRITES, trial


async def test_kills_a_pause_and_a_crash_of_the_database_lose_and_repeat_nothing(journal_server, temporal_server):
    found = await trial(journal_server, temporal_server, 16, takeover=2)
    assert {name: found[name] for name in (*FAULTS, "tracebacks") if found[name]} == {}
    assert found["writes"] == 16 * WRITES
