import re

import pytest

from tests.models.exchanges import answered, ask, request, turn_of
from tests.models.hosted import message, message_events, refused, sse, text, thinking, tool_use
from toolcrib.core.errors import ContextOverflow, ModelError
from toolcrib.core.messages import Call, Message, ToolSpec
from toolcrib.core.model import Reply, Request

COUNTS = {"input_tokens": 90, "output_tokens": 7, "cached_tokens": 80, "cache_write_tokens": 6}
either_way = pytest.mark.parametrize("stream", [False, True])
K2 = Call("c1", "shop_stock", {"sku": "K2"})
OK = message(text("ok"))
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


@either_way
async def test_text_and_calls_arrive_and_cached_tokens_count(host, stream):
    step = message(text("Zoë, one moment."), tool_use(), tool_use({}, "c2"), stop="tool_use")
    model, server = host("anthropic", step, variables={"ANTHROPIC_API_KEY": "sk-ant-12345678"})
    calls = (K2, Call("c2", "shop_stock", {}))
    assert await ask(model, stream=stream) == Reply("Zoë, one moment.", calls, **COUNTS)
    headers = server.requests[0].headers
    assert (headers["x-api-key"], headers["anthropic-version"]) == ("sk-ant-12345678", "2023-06-01")


@either_way
async def test_a_turn_goes_back_as_it_came(host, stream):
    hidden = {"type": "redacted_thinking", "data": "aGlkZGVu"}
    blocks = [
        thinking(),
        hidden,
        text("\nFirst."),
        tool_use(),
        thinking("", "b25seQ"),
        text("Then. "),
        tool_use(id="c2"),
    ]
    model, server = host("anthropic", message(*blocks, stop="tool_use"), OK)
    reply = await ask(model, stream=stream)
    assert reply.text == "First.\n\nThen."
    await ask(model, *turn_of(model, reply))
    assert server.sent[1]["messages"][1] == {"role": "assistant", "content": blocks}


async def test_results_open_one_turn_under_legal_ids_with_failures_flagged(host):
    ids = ["functions.stock:0", "functions.stock.0", "x" * 200]
    turn = Message("assistant", " \n", tuple(Call(one, "mail.send it", {}) for one in ids), model="other:model")
    results = [Message("tool", "{}", call_id=one, is_error=one == ids[1]) for one in ids]
    model, server = host("anthropic", OK)
    await ask(model, turn, *results, Message("assistant"), Message("user", "Go on."))
    _, calls, answers = (one["content"] for one in server.sent[0]["messages"])
    assert [block["type"] for block in answers] == ["tool_result"] * 3 + ["text"]
    assert [block["id"] for block in calls] == [block["tool_use_id"] for block in answers[:3]]
    assert len({block["id"] for block in calls}) == 3
    assert all(re.fullmatch(r"[\w-]{1,64}", block[key]) for block in calls for key in ("id", "name"))
    assert [block.get("is_error") for block in answers[:3]] == [None, True, None]


async def test_argument_names_that_anthropic_refuses_travel_under_others(host):
    names = ["filter[id]", "filter(id)", "größe", "x" * 70, "plain"]
    tool = ToolSpec("find", "", {"properties": {name: {} for name in names}, "required": names})

    def call_it(request):
        required = request.json["tools"][0]["input_schema"]["required"]
        return message(tool_use({name: n for n, name in enumerate(required)}, name="find"), stop="tool_use")(request)

    model, server = host("anthropic", call_it, OK)
    reply = await ask(model, tools=[tool])
    assert reply.calls[0].arguments == {name: n for n, name in enumerate(names)}
    await ask(model, *turn_of(model, reply), tools=[tool])
    shown = list(server.sent[1]["tools"][0]["input_schema"]["properties"])
    assert shown == list(server.sent[1]["messages"][1]["content"][0]["input"]) and shown[-1] == "plain"
    assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in shown)


async def test_no_text_block_is_blank(host):
    model, server = host("anthropic", OK)
    await model.complete(Request([Message("system"), Message("user", " ")]))
    assert "system" not in server.sent[0] and server.sent[0]["messages"][0]["content"][0]["text"].strip()


@pytest.mark.parametrize("marker", [{"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}, None])
async def test_four_markers_cover_tools_system_and_the_last_two_steps(host, marker):
    options = {} if marker == {"type": "ephemeral"} else {"cache_control": marker}
    model, server = host("anthropic", OK, options=options)
    history = [*answered([K2]), *answered([Call("c2", "shop_stock", {})])]
    await ask(model, *history[:2])
    await ask(model, *history)
    sent = server.sent[1]
    ends = [sent["tools"][-1], sent["system"][-1], *(turn["content"][-1] for turn in sent["messages"])]
    assert [block.get("cache_control") for block in ends] == [marker, marker, None, None, marker, None, marker]
    assert server.requests[1].body.count(b"cache_control") == (4 if marker else 0)


@pytest.mark.parametrize(
    "step",
    [
        message(tool_use(), stop="max_tokens"),
        message(tool_use(), stop="schema_enforcement_failed"),
        sse(message_events(tool_use())[:-2]),
        sse(message_events(tool_use())[:-4]),
    ],
)
@either_way
async def test_no_call_of_a_cut_reply_can_run(host, stream, step):
    model, _ = host("anthropic", step)
    reply = await ask(model, stream=stream)
    assert reply.stop == "length" and "cut off" in reply.calls[0].problem and not reply.calls[0].arguments


async def test_broken_arguments_cannot_run_whatever_the_stop_reason(host):
    events = message_events(tool_use(), stop="tool_use")
    model, _ = host("anthropic", sse(events[:-4] + events[-3:]))
    [call] = (await ask(model, stream=True)).calls
    assert call.problem and not call.arguments


@either_way
async def test_thinking_cut_before_its_signature_is_not_kept(host, stream):
    model, _ = host("anthropic", message(text("So far"), thinking("Now", ""), stop="max_tokens"))
    reply = await ask(model, stream=stream)
    assert (reply.text, reply.stop, reply.state) == ("So far", "length", None)


@either_way
async def test_a_paused_turn_goes_on(host, stream):
    model, server = host("anthropic", message(thinking(), text("One. "), stop="pause_turn"), message(text("Two.")))
    reply = await ask(model, stream=stream)
    assert (reply.text, reply.stop, reply.input_tokens, reply.output_tokens) == ("One. \n\nTwo.", "done", 180, 14)
    assert server.sent[1]["messages"][-1] == {"role": "assistant", "content": [thinking(), text("One.")]}


async def test_a_turn_that_only_ever_pauses_ends_as_cut_off(host):
    model, server = host("anthropic", message(text("Hm."), stop="pause_turn"))
    assert ((await ask(model)).stop, len(server.requests)) == ("length", 6)


@either_way
async def test_a_refusal_runs_nothing_and_gives_its_reason(host, stream):
    details = {"type": "refusal", "explanation": "Against policy."}
    model, _ = host("anthropic", message(tool_use(), stop="refusal", stop_details=details), message(stop="refusal"))
    for words in ("Against policy.", ""):
        reply = await ask(model, stream=stream)
        assert (reply.text, reply.calls, reply.stop) == (words, (), "refusal")


async def test_a_full_window_is_an_overflow_unless_text_was_shown(host):
    full = message(text("There are"), tool_use(), stop="model_context_window_exceeded")
    model, _ = host("anthropic", refused("prompt is too long: 200001 tokens > 200000 maximum"), full)
    for _ in range(2):
        with pytest.raises(ContextOverflow):
            await ask(model)
    reply = await ask(model, stream=True)
    assert (reply.text, reply.stop) == ("There are", "length") and reply.calls[0].problem


async def test_overload_is_retried_also_inside_a_stream(host):
    hidden = sse([*message_events(thinking(), tool_use())[:-2], OVERLOADED])
    model, _ = host("anthropic", refused("Overloaded", 529, "overloaded_error"), hidden, OK)
    notices = []
    assert await ask(model, stream=True, on_notice=notices.append) == Reply("ok", **COUNTS)
    assert ["529: Overloaded" in notice for notice in notices] == [True, True]


@pytest.mark.parametrize(("end", "words"), [([OVERLOADED], "Overloaded"), ([], "broke off")])
async def test_a_stream_that_fails_after_text_is_not_repeated(host, end, words):
    model, server = host("anthropic", sse([*message_events(text("There are"))[:-3], *end]))
    with pytest.raises(ModelError, match=words):
        await model.complete(request(on_text=[].append))
    assert len(server.requests) == 1
