import pytest

from tests.models.exchanges import answered, ask, turn_of
from tests.models.hosted import function_call, reasoning, refused, response, response_events, said, sse
from toolcrib.core.errors import ContextOverflow, ModelError
from toolcrib.core.messages import Call, Message
from toolcrib.core.model import Reply, Request

either_way = pytest.mark.parametrize("stream", [False, True])
K2 = Call("c1", "shop_stock", {"sku": "K2"})
OK = response(said("ok"))


@either_way
async def test_text_calls_and_usage_arrive_and_nothing_is_stored(host, stream):
    model, server = host("openai", response(said("Zoë, one moment."), function_call()), api_key="sk-12345678")
    reply = Reply("Zoë, one moment.", (K2,), input_tokens=90, output_tokens=7, cached_tokens=80)
    assert await ask(model, stream=stream) == reply
    [sent] = server.sent
    assert (sent["store"], sent["include"], sent["tools"][0]["strict"]) == (
        False,
        ["reasoning.encrypted_content"],
        False,
    )
    assert server.requests[0].headers["Authorization"] == "Bearer sk-12345678"


@either_way
async def test_a_turn_goes_back_as_it_came(host, stream):
    first, second = said(" First.", phase="commentary"), said("Then.\n", "msg_2", phase="commentary")
    items = [reasoning(), first, function_call(), reasoning("bW9yZQ", "rs_2"), second, function_call("{}", "c2")]
    model, server = host("openai", response(*items), OK)
    reply = await ask(model, stream=stream)
    assert reply.text == "First.\n\nThen."
    await ask(model, *turn_of(model, reply))
    assert server.sent[1]["input"][2:-2] == items
    assert [item["call_id"] for item in server.sent[1]["input"][-2:]] == ["c1", "c2"]


@pytest.mark.parametrize("items", [[reasoning(None), function_call()], [function_call(), reasoning()]])
async def test_reasoning_that_would_be_refused_is_not_sent_back(host, items):
    model, server = host("openai", response(*items), OK)
    await ask(model, *turn_of(model, await ask(model)))
    assert [item["type"] for item in server.sent[1]["input"][2:]] == ["function_call", "function_call_output"]


async def test_the_cache_key_follows_the_system_prompt_unless_it_is_set(host):
    model, server = host("openai", OK)
    await ask(model)
    await ask(model, *answered([K2]))
    await model.complete(Request([Message("system", "Be kind."), Message("user", "Hi")]))
    first, second, other = (sent["prompt_cache_key"] for sent in server.sent)
    assert first == second != other
    model, server = host("openai", OK, options={"prompt_cache_key": "mine"})
    await ask(model)
    assert server.sent[0]["prompt_cache_key"] == "mine" and server.requests[0].body.count(b"prompt_cache_key") == 1


async def test_a_model_that_does_not_reason_is_asked_for_reasoning_only_once(host):
    model, server = host("openai", refused("Encrypted content is not supported with this model."), OK)
    assert [(await ask(model)).text for _ in range(2)] == ["ok", "ok"]
    assert ["include" in sent for sent in server.sent] == [True, False, False]


@pytest.mark.parametrize(
    ("step", "settings"),
    [
        (response(function_call(), reason="max_output_tokens"), {}),
        (response(function_call() | {"status": "incomplete"}), {}),
        (response(function_call()), {"max_tokens": 7}),
        (sse(response_events(function_call())[:-1]), {}),
        (sse(response_events(function_call())[:-3]), {}),
    ],
)
@either_way
async def test_no_call_of_a_cut_reply_can_run(host, stream, step, settings):
    model, _ = host("openai", step, **settings)
    reply = await ask(model, stream=stream)
    assert reply.stop == "length" and "cut off" in reply.calls[0].problem and not reply.calls[0].arguments


async def test_broken_arguments_are_neither_run_nor_replayed(host):
    model, server = host("openai", response(reasoning(), function_call('{"text":"Dear Sa')), OK)
    reply = await ask(model)
    await ask(model, *turn_of(model, reply))
    assert reply.calls[0].problem and b"Dear" not in server.requests[1].body


@either_way
async def test_a_refusal_runs_nothing(host, stream):
    refusal = said("") | {"content": [{"type": "refusal", "refusal": "I will not."}]}
    model, _ = host("openai", response(refusal, function_call()), response(function_call(), reason="content_filter"))
    for words in ("I will not.", ""):
        reply = await ask(model, stream=stream)
        assert (reply.text, reply.calls, reply.stop) == (words, (), "refusal")


def failed(code, message):
    return {"type": "response.failed", "response": {"status": "failed", "error": {"code": code, "message": message}}}


@pytest.mark.parametrize(
    ("event", "kind", "words", "requests"),
    [
        (failed("server_error", "It broke"), ModelError, "500: It broke", 2),
        (failed("invalid_prompt", "Not allowed"), ModelError, "400: Not allowed", 1),
        (failed("context_length_exceeded", "Too long"), ContextOverflow, "Too long", 1),
        ({"type": "error", "code": "insufficient_quota", "message": "Pay"}, ModelError, "Pay", 1),
    ],
)
async def test_an_error_inside_a_stream_is_raised_and_retried_only_if_it_may_pass(host, event, kind, words, requests):
    model, server = host("openai", sse([*response_events(function_call())[:-1], event]), retries=1)
    with pytest.raises(kind, match=words):
        await ask(model, stream=True)
    assert len(server.requests) == requests
