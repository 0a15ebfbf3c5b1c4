"""Plumbing of the embedded model. The model is too small for its answers to mean anything."""

import asyncio
import json
from importlib.util import find_spec

import pytest

from tests.models.exchanges import ask
from tests.needs import missing
from tests.servers.llama import gguf_file
from toolcrib.core.errors import ContextOverflow, Unavailable
from toolcrib.core.messages import Message, ToolSpec
from toolcrib.core.model import Request
from toolcrib.models.local.process import process_for

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"
STORY = [Message("user", "Write a very long story.")]


@pytest.fixture(autouse=True)
def runtime(monkeypatch):
    if not find_spec("mistralrs"):
        missing("the extra `local`")
    # Threads that wait for each other crawl while other tests use the cores.
    monkeypatch.setenv("RAYON_NUM_THREADS", "1")


async def test_a_hub_model_loads_once_in_silence_and_keeps_to_the_schema(make, monkeypatch, tmp_path, capfd):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("HF_HUB_CACHE", pytest.importorskip("huggingface_hub.constants").HF_HUB_CACHE)
    model, notices = make(provider="local", model=TINY, max_tokens=30), []
    try:
        reply = await ask(model, tools=[ToolSpec("ping", "", {})], stream=True, on_notice=notices.append)
    except Unavailable as error:
        if "cannot be downloaded" not in str(error):
            raise
        missing(f"the model {TINY}")
    assert model.trusted and reply.input_tokens > 50
    assert (reply.text or reply.calls) and {one.name for one in reply.calls} <= {"ping"}
    assert "tool_call" not in reply.text
    with pytest.raises(ContextOverflow):
        await ask(make(provider="local", model=TINY), Message("user", "word " * 9000), on_notice=notices.append)
    assert sum(notice.startswith("Loading") for notice in notices) == 1
    assert "mistralrs" not in "".join(capfd.readouterr())


async def test_a_gguf_file_takes_requests_in_turn_and_a_cancelled_one_gives_way(make):
    path = str(gguf_file())
    long, short = (make(provider="local", model=path, max_tokens=cap) for cap in (4000, 5))
    started = asyncio.Event()
    story = asyncio.create_task(long.complete(Request(STORY, on_text=lambda _: started.set())))
    await asyncio.wait_for(started.wait(), 120)
    story.cancel()
    first, second = await asyncio.gather(short.complete(Request(STORY)), short.complete(Request(STORY)))
    assert story.cancelled() and first == second and (first.stop, first.output_tokens) == ("length", 5)


@pytest.mark.parametrize("tag", ["<tool_call>", "<reponame>"], ids=["in pieces", "one special token, as Qwen has it"])
async def test_a_call_follows_its_tag_however_the_vocabulary_spells_that(tag):
    job = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 30, "temperature": 0, "tag": tag}
    process = process_for(str(gguf_file()))
    end = await process.generate(job | {"calls": {"const": [{"name": "ping"}]}}, Request([]), 120)
    assert json.loads(end["reply"].removeprefix(tag)) == [{"name": "ping"}] and not end["cut"]
    assert 0 <= (await process.generate(job | {"peek": True}, Request([]), 120))["call_probability"] < 0.5


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.gguf", "does not exist"),
        ("empty", "is not a model"),
        ("broken.gguf", "cannot be loaded"),
        ("nobody/nothing", "cannot be downloaded"),
    ],
)
async def test_a_model_that_cannot_be_had_is_unavailable_with_the_reason(make, tmp_path, monkeypatch, name, message):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (tmp_path / "empty").mkdir()
    (tmp_path / "broken.gguf").write_text("not a model")
    for _ in range(2):
        with pytest.raises(Unavailable, match=message):
            await ask(make(provider="local", model=name))
