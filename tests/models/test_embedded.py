"""The constrained mode on our own runtime, here a scripted one."""

import json
from dataclasses import replace

import pytest

from tests.models.test_retries import ASKED, HINTS, TOOLS, after
from toolcrib.core.messages import Call, Message, ToolSpec
from toolcrib.core.model import Reply, Request
from toolcrib.models.modes.constrained import complete
from toolcrib.testing import call

TEXT = {"type": "string"}
REFUND = ToolSpec(
    "refund",
    "Refund an order.",
    {
        "properties": {
            "order": TEXT | {"description": "Its number."},
            "cents": {"type": "integer"},
            "reason": TEXT,
            "notify": TEXT,
            "currency": TEXT,
            "shop": TEXT,
        },
        "required": ["order", "cents"],
    },
)
WEATHER = ToolSpec("weather", "The weather in a city.", {"properties": {"city": TEXT}, "required": ["city"]})
ASKING = "[Toolcrib] To use refund, the agent needs to know:"
RESULT = "[Toolcrib] This is what came back:\n\n"
SHELL = ToolSpec("bash", "Run a command.", {"properties": {"command": TEXT}, "required": ["command"]})


def listed(*calls):
    return "<tool_call>" + json.dumps([{"name": one.name, "arguments": one.arguments} for one in calls])


class Runtime:
    """Writes its next calls wherever calls are allowed, and otherwise its words."""

    def __init__(self, *calls, words="I cannot.", probability=0.99, stop="done"):
        self.calls, self.words, self.probability, self.stop = list(calls), words, probability, stop
        self.asked = []

    async def call_probability(self, request):
        return self.probability

    async def write(self, request, calls, *, words):
        self.asked.append((request, json.dumps(calls), words))
        text = self.calls.pop(0) if calls and self.calls else self.words
        text = listed(text) if isinstance(text, Call) else text
        for character in text if request.on_text else ():
            request.on_text(character)
        return Reply(text, stop=self.stop, output_tokens=1)

    async def send(self, request, schema=None):
        raise AssertionError

    async def aclose(self): ...


async def ask(runtime, text, *tools, earlier=()):
    pieces = []
    messages = [Message("system", "Help."), *earlier, Message("user", text)]
    reply = await complete(runtime, Request(messages, tools, on_text=pieces.append))
    assert "".join(pieces) == reply.text
    return reply


@pytest.mark.parametrize(
    "text", ["Refund order 1042, 30 euros", "Refund order 1042: thirty euros", "Devolva 30,00 do pedido nº 1042"]
)
async def test_a_call_whose_values_were_given_is_made(text):
    wanted = call("refund", order="1042", cents=3000, reason="It came broken", currency="EUR")
    assert (await ask(Runtime(wanted), text, REFUND)).calls == (wanted,)


async def test_a_missing_argument_is_asked_for_and_the_answer_is_then_enough():
    invented = call("refund", order="12345", cents=3000)
    asking = await ask(Runtime(invented), "I want my 30 euros back", REFUND)
    assert (asking.calls, asking.text) == ((), f"{ASKING}\n- order: Its number.")
    earlier = [Message("user", "I want my 30 euros back"), Message("assistant", asking.text)]
    assert (await ask(Runtime(invented), "It is 12345", REFUND, earlier=earlier)).calls == (invented,)


@pytest.mark.parametrize(
    ("text", "given"),
    [
        ("Run the campaign for our Dutch customers", {"country": "Netherlands"}),
        ("Gib allen zwanzig Euro", {"cents": 2000}),
        ("Run the campaign", {"country": "N/A", "cents": 0}),
    ],
)
async def test_an_optional_argument_is_never_left_out(text, given):
    properties = {"text": TEXT, "country": TEXT, "cents": {"type": "integer"}}
    tool = ToolSpec("campaign", "Mail customers.", {"properties": properties, "required": ["text"]})
    wanted = call("campaign", text="Hello", **given)
    assert (await ask(Runtime(wanted), text, tool)).calls == (wanted,)


async def test_only_the_arguments_that_it_was_shown_can_be_written():
    tool = replace(WEATHER, parameters=WEATHER.parameters | {"additionalProperties": True})
    await ask(runtime := Runtime(call("weather", city="Oslo")), "Weather in Oslo", tool)
    assert '"additionalProperties": true' not in runtime.asked[0][1]


async def test_a_list_of_calls_is_taken_whole_or_not_at_all():
    real, invented = call("refund", order="7", cents=500), call("refund", order="88", cents=500)
    assert (await ask(Runtime(listed(real, real)), "Refund 5 euros of order 7", REFUND)).calls == (real, real)
    reply = await ask(Runtime(listed(real, invented)), "Refund 5 euros of order 7", REFUND)
    assert (reply.calls, reply.text) == ((), f"{ASKING}\n- order: Its number.")


@pytest.mark.parametrize(
    ("probability", "calls", "text"), [(0.99, 1, ""), (0.87, 0, "[Toolcrib]"), (0.6, 0, "I cannot")]
)
async def test_other_words_for_a_value_need_a_model_that_is_sure(probability, calls, text):
    reply = await ask(
        Runtime(call("weather", city="New York"), probability=probability), "Is it raining in NYC?", WEATHER
    )
    assert len(reply.calls) == calls and reply.text.startswith(text)


async def test_a_hesitant_model_is_not_offered_a_call_unless_the_tool_needs_nothing_from_the_user():
    reply = await ask(runtime := Runtime(call("weather", city="Paris"), probability=0.6), "Who built Paris?", WEATHER)
    assert (reply.text, [calls for _, calls, _ in runtime.asked]) == ("I cannot.", ["null"])
    assert (await ask(Runtime(call("bash", command="ls"), probability=0.6), "What files are there?", SHELL)).calls


async def test_a_figure_in_the_request_vouches_only_for_a_call_that_uses_it():
    refund, weather = call("refund", order="7", cents=500), call("weather", city="Paris")
    assert (await ask(Runtime(refund, probability=0.6), "5 euros back on order 7", REFUND)).calls == (refund,)
    assert (await ask(Runtime(weather, probability=0.6), "Who ruled Paris in 1800?", WEATHER)).text == "I cannot."


@pytest.mark.parametrize("text", [listed(call("weather", city="Oslo"))[:-4], "<tool_call>[{"])
async def test_a_cut_call_cannot_run(text):
    reply = await ask(Runtime(text, stop="length"), "Weather in Oslo", WEATHER)
    assert reply.text == "" and reply.calls[0].problem and not reply.calls[0].arguments


async def test_a_query_is_called_as_it_was_written_after_a_clue():
    async def clue(request):
        return "a.b = 'c'"

    hints = HINTS | {"db_query": replace(HINTS["db_query"], clue=clue)}
    wanted = call("db_query", sql="select 2")
    reply = await complete(runtime := Runtime(wanted), Request(ASKED, TOOLS, hints=hints))
    [(request, _, _)] = runtime.asked
    assert reply.calls == (wanted,)
    assert [message.text for message in request.messages[1::2]] == ["One, please", "Who buys most?\nHint: a.b = 'c'"]


async def test_after_a_failure_it_starts_afresh_and_is_held_to_the_pattern():
    await complete(runtime := Runtime(call("db_query", sql="SELECT 1")), after({"status": "error", "message": "No."}))
    [(request, calls, words)] = runtime.asked
    assert request.messages[-1].text == "Who buys most?\nNote: No."
    assert '"pattern": "^SELECT 1$"' in calls and not words


def table(*rows):
    return after({"status": "ok", "data": {"columns": ["name", "total"], "rows": list(rows)}})


@pytest.mark.parametrize(
    ("answer", "doubted"),
    [
        ("It is Café Aurora, with 1,234.57 in 2 orders.", False),
        ('"It is Café Aurora."', False),
        ("Sorry, I can't say.", True),
        ('It is "CB".', True),
        ("The query worked.", True),
        ("The buyer is 'Beatles'.", True),
        ("It is Café Aurora, with 1300.", True),
        ("It is Café Aurora. We are there 24/7.", True),
    ],
)
async def test_an_answer_is_kept_and_the_result_follows_one_that_strays_from_it(answer, doubted):
    request, pieces = table(["Café Aurora", 1234.5678]), []
    reply = await complete(Runtime(words=answer), replace(request, on_text=pieces.append))
    shown = f"\n\n{RESULT}| name | total |\n| --- | --- |\n| Café Aurora | 1234.5678 |"
    assert "".join(pieces) == reply.text == answer + shown * doubted


async def test_another_agents_answer_is_passed_on_and_a_saved_file_is_named():
    assert (await complete(Runtime(), after({"status": "ok", "data": {"answer": "Five."}}))).text == "Five."
    saved = after({"status": "ok", "message": "Saved 5 rows as a.csv.", "data": {"file": "a.csv"}})
    assert (
        await complete(Runtime(words="I can do that."), saved)
    ).text == f"I can do that.\n\n{RESULT}Saved 5 rows as a.csv."


async def test_it_does_not_go_on_to_a_call_that_it_has_made_before():
    wrong, right = Call("1", "bash", {"command": "cat /a"}), Call("2", "bash", {"command": "cat a"})
    messages = [*ASKED, Message("assistant", calls=(wrong,)), Message("tool", '{"status":"error"}', is_error=True)]
    messages += [Message("assistant", calls=(right,)), Message("tool", '{"status":"ok","data":{"stdout":"Ana"}}')]
    reply = await complete(Runtime(wrong, words="It is Ana."), Request(messages, [SHELL]))
    assert (reply.calls, reply.text) == ((), "It is Ana.")


async def test_a_long_result_is_given_as_it_is_and_not_retyped():
    reply = await complete(runtime := Runtime(), table(["a|b", 1], ["c\nd", None], ["e", 2.5], ["f", True]))
    assert reply.text.startswith(RESULT)
    assert reply.text.splitlines()[4:] == ["| a\\|b | 1 |", "| c d |  |", "| e | 2.5 |", "| f | true |"]
    assert not runtime.asked


@pytest.mark.parametrize(("probability", "goes_on"), [(0.9, True), (0.4, False)])
async def test_it_goes_on_to_another_tool_where_it_leans_that_way(probability, goes_on):
    request = replace(table(["Oslo", 1]), tools=[*TOOLS, WEATHER])
    reply = await complete(Runtime(call("weather", city="Oslo"), words="It is Oslo.", probability=probability), request)
    assert (bool(reply.calls), reply.text) == (goes_on, "" if goes_on else "It is Oslo.")


@pytest.mark.parametrize(
    ("rows", "advice", "sql", "text"),
    [
        ([["x", 1]], "", "new", "That is 1."),
        ([], "", "new", "[Toolcrib] Nothing was found."),
        ([], "It holds 'a'.", "new", ""),
        ([], "It holds 'a'.", "nope", "[Toolcrib] Nothing was found. It holds 'a'."),
        ([[0]], "It holds 'a'.", "new", ""),
    ],
)
async def test_a_query_is_followed_by_another_only_where_it_found_nothing_and_was_told_why(rows, advice, sql, text):
    columns = ["a", "b"][: len(rows[0]) if rows else 2]
    request = after({"status": "ok", "message": advice, "data": {"columns": columns, "rows": rows}})
    reply = await complete(Runtime(call("db_query", sql=f"SELECT {sql}"), words="That is 1."), request)
    assert (reply.text, bool(reply.calls)) == (text, not text)


UPDATE = ToolSpec(
    "update",
    "Change a ticket.",
    {
        "properties": {
            **dict.fromkeys(["ticket", "city", "note", "owner"], TEXT),
            **{name: {"type": "integer"} for name in ("cents", "customer_id")},
            **{name: {"type": "array"} for name in ("labels", "cc")},
            "priority": {"anyOf": [{"enum": ["critical", "P3"]}, {"type": "null"}]},
        },
        "required": ["ticket"],
    },
)


@pytest.mark.parametrize(
    ("text", "given"),
    [
        ("Ticket 7 is urgent", {"priority": "critical"}),
        ("Ticket 7 can wait", {"priority": "P3"}),
        ("Mude o chamado 7 para Évora", {"city": "Evora"}),
        ("把7号工单转到呼和浩特市区并发给ana@example.com谢谢", {"city": "呼和浩特市", "owner": "ana@example.com"}),
        ("Devolva vinte reais no chamado 7", {"cents": 2000}),
        ("Clear the note and the labels of ticket 7", {"note": "", "labels": []}),
        ("Give ticket 7 to customer 1,042", {"customer_id": 1042}),
    ],
)
async def test_an_optional_argument_that_was_given_is_kept(text, given):
    wanted = call("update", ticket="7", **given)
    assert (await ask(Runtime(wanted), text, UPDATE)).calls == (wanted,)


async def test_a_recipient_whom_nobody_named_is_asked_about():
    padded = call("update", ticket="7", labels=[], cc=["ana@example.com", "boss@example.com"])
    reply = await ask(Runtime(padded), "Copy ana@example.com on ticket 7", UPDATE)
    assert (reply.calls, reply.text.splitlines()[1:]) == ((), ["- cc"])


@pytest.mark.parametrize(
    ("text", "written", "name"),
    [
        ("Close TCK-1042", {"ticket": "TCK-1024"}, "ticket"),
        ("Give ticket 7 to customer 1042", {"customer_id": 10420}, "customer_id"),
        ("Give ticket 7 to joana@example.com", {"owner": "ana@example.com"}, "owner"),
        ("Copy li@a.com and joana@b.com on ticket 7", {"cc": ["li@a.com", "joanna@b.com"]}, "cc"),
    ],
)
async def test_a_miscopied_id_or_address_is_neither_used_nor_left_out(text, written, name):
    reply = await ask(Runtime(call("update", **{"ticket": "7", **written})), text, UPDATE)
    assert (reply.calls, reply.text.splitlines()[1:]) == ((), [f"- {name}"])


async def test_the_request_still_counts_after_a_question_for_an_argument():
    wanted, text = call("update", ticket="77", cents=3000), "Credit me thirty euros"
    earlier = [Message("user", text), Message("assistant", (await ask(Runtime(wanted), text, UPDATE)).text)]
    assert (await ask(Runtime(wanted), "77", UPDATE, earlier=earlier)).calls == (wanted,)


async def test_other_words_for_a_value_are_not_asked_about_a_third_time():
    earlier, made = [], []
    for _ in range(3):
        reply = await ask(Runtime(call("weather", city="Big Apple"), probability=0.87), "NYC", WEATHER, earlier=earlier)
        earlier += [Message("user", "NYC"), Message("assistant", reply.text)]
        made.append(len(reply.calls))
    assert made == [0, 0, 1]


async def test_a_small_figure_cannot_be_misquoted():
    request = after({"status": "ok", "data": {"columns": ["total"], "rows": [[5]]}})
    assert (await complete(Runtime(words="The total is 7."), request)).text.endswith("| 5 |")
    assert (await complete(Runtime(words="The total is 5."), request)).text == "The total is 5."


async def test_every_result_of_the_step_follows_a_wrong_answer():
    calls = (call("weather", city="Oslo"), call("weather", city="Rome"))
    results = [Message("tool", json.dumps({"status": "ok", "data": text})) for text in ("Snow", "Sun")]
    request = Request([*ASKED, Message("assistant", calls=calls), *results], [WEATHER])
    reply = await complete(Runtime(words="It is 99 degrees.", probability=0), request)
    assert reply.text == f"It is 99 degrees.\n\n{RESULT}Snow\n\nSun"


@pytest.mark.parametrize("text", ["[1]", '{"status":"ok","data":{"rows":[', '{"status":"ok","data":{"rows":[],"n":1}}'])
async def test_a_result_of_another_shape_is_answered_in_words(text):
    request = Request([*table().messages[:-1], Message("tool", text)], [WEATHER])
    assert (await complete(Runtime(words="Done.", probability=0), request)).text == "Done."


async def test_an_error_with_no_words_still_gets_a_fresh_start():
    reply = await complete(Runtime(call("db_query", sql="SELECT 1")), after({"status": "error", "message": ""}))
    assert reply.calls


@pytest.mark.parametrize(
    ("result", "asked"),
    [
        ({"status": "ok", "message": "Saved as a.eml.", "data": {"message_id": "1"}}, "what was done"),
        ({"status": "ok", "data": {"degrees": 20}}, "answer in one full sentence"),
    ],
)
async def test_after_a_receipt_it_is_asked_what_was_done_and_not_for_an_answer(result, asked):
    made = Message("assistant", calls=(Call("1", "weather", {"city": "Rome"}),))
    messages = [Message("system", "S"), Message("user", "Rome"), made, Message("tool", json.dumps(result), call_id="1")]
    await complete(runtime := Runtime(probability=0), Request(messages, [WEATHER]))
    assert asked in runtime.asked[-1][0].messages[-1].text
