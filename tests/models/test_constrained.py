import json

import jsonschema_rs
import pytest
from pydantic import BaseModel

from tests.models.exchanges import STOCK, answered, ask, request
from toolcrib.core.messages import Call, Message, ToolSpec
from toolcrib.core.model import Allowed, Reply
from toolcrib.models.schemas import for_decoding, inline
from toolcrib.testing import call

either_way = pytest.mark.parametrize("stream", [False, True])


def listed(*calls):
    return json.dumps({"tool_calls": [{"name": one.name, "arguments": one.arguments} for one in calls]})


def schema_of(server):
    return server.requests[0]["response_format"]["json_schema"]["schema"]


@either_way
async def test_an_answer_arrives_as_prose(serve, stream):
    words = 'Zoë said "five" 😀\nC:\\new'
    model, _ = serve(listed(call("reply", answer=words)), calling="constrained")
    reply = await ask(model, stream=stream)
    assert (reply.text, reply.calls) == (words, ())


async def test_an_answer_is_streamed_piece_by_piece(serve):
    model, _ = serve(listed(call("reply", answer="There are five in stock.")), calling="constrained")
    shown = []
    await model.complete(request(on_text=shown.append))
    assert len(shown) > 3


@either_way
async def test_several_calls_arrive_as_written_and_are_not_shown(serve, stream):
    first, second = call("shop_stock", sku="A"), call("shop_stock", sku="B")
    model, _ = serve(listed(first, second, first), calling="constrained")
    reply = await ask(model, stream=stream)
    assert (reply.text, reply.calls) == ("", (first, second, first))


async def test_the_schema_admits_offered_calls_or_one_answer_and_nothing_else(serve):
    model, server = serve("ok", calling="constrained")
    await ask(model)
    good, answer = call("shop_stock", sku="A"), call("reply", answer="Hi")
    replies = [
        [good, good],
        [answer],
        [],
        [good, answer],
        [call("drop")],
        [call("shop_stock")],
        [call("shop_stock", sku=1)],
    ]
    verdicts = [jsonschema_rs.is_valid(schema_of(server), json.loads(listed(*calls))) for calls in replies]
    assert verdicts == [True, True, False, False, False, False, False]


@either_way
@pytest.mark.parametrize("stop", ["length", "done"])
async def test_a_cut_call_cannot_run_and_a_cut_answer_is_kept(serve, stream, stop):
    cut_call, cut_answer = listed(call("shop_stock", sku="K2"))[:-3], listed(call("reply", answer="Five é"))[:-7]
    model, _ = serve(Reply(cut_call, stop=stop), Reply(cut_answer, stop=stop), calling="constrained")
    reply = await ask(model, stream=stream)
    assert reply.text == "" and reply.calls[0].problem and reply.calls[0].arguments == {}
    assert (await ask(model, stream=stream)).text == "Five"


@either_way
async def test_a_server_that_ignores_the_schema_still_gives_its_answer(serve, stream):
    model, _ = serve("Five.", calling="constrained")
    assert (await ask(model, stream=stream)).text == "Five."


async def test_with_no_tools_it_is_plain_chat(serve):
    model, server = serve("Hello.", calling="constrained")
    assert (await ask(model, tools=())).text == "Hello."
    assert "response_format" not in server.requests[0]
    assert server.requests[0]["messages"][0]["content"] == "Be brief."


async def test_a_tool_may_be_named_reply(serve):
    model, _ = serve(listed(call("reply", answer="Hi")), calling="constrained")
    reply = await ask(model, stream=True, tools=[ToolSpec("reply", "Reply to a ticket.", {})])
    assert (reply.text, reply.calls) == ("", (call("reply", answer="Hi"),))


async def test_each_step_extends_the_last_prompt(serve):
    model, server = serve("ok", "ok", calling="constrained")
    failed = answered([Call("c1", "shop_stock", {})], '{"status":"error"}', model="other", state={"turn": {"x": 1}})
    denied = answered([Call("c2", "shop_stock", {"sku": "K2"})], '{"status":"denied"}')
    await ask(model, *failed)
    await ask(model, *failed, *denied, Message("assistant", "It was denied."), Message("user", "Why?"))
    before, after = (body["messages"] for body in server.requests)
    assert after[:4] == before and STOCK.description in before[0]["content"]
    assert [message["role"] for message in after[1:]] == ["user", "assistant"] * 3 + ["user"]


async def test_the_schema_admits_only_what_the_request_allows(serve):
    model, server = serve("ok", "ok", calling="constrained")
    note = ToolSpec("note", "", {"properties": {"text": {"type": "string"}, "cc": {}}, "required": ["text"]})
    held = Allowed(["note"], words=False, most_calls=1, patterns={"text": "^a+$"}, without=["cc", "text"])
    await ask(model, tools=[STOCK, note], allowed=held, temperature=0.7)
    good = call("note", text="aa")
    replies = [[good], [good, good], [call("note", text="b")], [call("note", text="a", cc=1)]]
    replies += [[call("shop_stock", sku="A")], [call("reply", answer="Hi")]]
    verdicts = [jsonschema_rs.is_valid(schema_of(server), json.loads(listed(*calls))) for calls in replies]
    assert verdicts == [True, False, False, False, False, False]
    assert (
        server.requests[0]["temperature"] == 0.7 and STOCK.description in server.requests[0]["messages"][0]["content"]
    )
    await ask(model, allowed=Allowed((), ("yes", "no")))
    schema = server.requests[1]["response_format"]["json_schema"]["schema"]
    assert [jsonschema_rs.is_valid(schema, json.loads(listed(call("reply", answer=a)))) for a in ("no", "x")] == [1, 0]


class Account(BaseModel):
    number: int
    parent: "Account | None" = None


class Transfer(BaseModel):
    pair: tuple[Account, Account]
    note: str | None = None


def test_references_are_resolved_under_tuples_and_recursion_ends():
    shape = for_decoding(Transfer.model_json_schema())
    assert "$ref" not in json.dumps(shape)
    assert jsonschema_rs.is_valid(
        shape, {"pair": [{"number": 1, "parent": {"number": 3}}, {"number": 2}], "note": None}
    )
    assert not jsonschema_rs.is_valid(shape, {"pair": [{"number": "one"}, {"number": 2}]})


def test_references_that_multiply_stay_small():
    levels = {f"d{n}": {"prefixItems": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    assert len(json.dumps(inline({"$ref": "#/$defs/d0", "$defs": levels}))) < 50_000
