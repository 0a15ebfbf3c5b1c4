import asyncio
import contextvars
import threading

import pytest

from toolcrib.core.threads import in_new_thread, in_thread


async def test_stuck_work_never_holds_up_other_work():
    meeting = threading.Barrier(50)
    await in_thread(int)
    places = await asyncio.gather(*(in_thread(lambda: meeting.wait(20)) for _ in range(50)))
    assert sorted(places) == list(range(50))


async def test_idle_threads_are_used_again_and_carry_no_context_over():
    name = contextvars.ContextVar("name", default="nobody")

    def work():
        seen = name.get()
        name.set("somebody")
        return seen, threading.current_thread()

    names, threads = zip(*[await in_thread(work) for _ in range(100)], strict=True)
    assert set(names) == {"nobody"} and len(set(threads)) < 100


@pytest.mark.parametrize("run", [in_thread, in_new_thread])
async def test_an_exit_is_only_an_error(run):
    with pytest.raises(RuntimeError, match="StopIteration"):
        await run(iter(()).__next__)
    assert await run(lambda: 7) == 7
