import pytest

from toolcrib.testing import ScriptedModel, call

REFUND = "Refund the last order of Bar Stella"
LAST = "SELECT id FROM orders WHERE customer_id IN (SELECT id FROM customers WHERE name = 'Bar Stella')"


def query(sql):
    return call("shop_query", sql=sql)


def refund(order):
    return call("refund_post", order=order)


def mail(to, body="Hello there", **more):
    return call("mail_send", to=to, subject="News", body=body, **more)


LOOKUP = query(f"{LAST} ORDER BY order_date DESC LIMIT 1")


@pytest.mark.parametrize("guess", ["last_order_id", "last", "Bar Stella", "1", "12345", "<order>", "2026-07-31"])
async def test_an_id_is_looked_up_before_anyone_is_asked_to_approve(ask, guess):
    run, requests = await ask("clerk", REFUND, refund(guess), LOOKUP, LOOKUP, refund("100"))
    assert [item.arguments for item in run.pending] == [{"order": "100"}]
    assert "orders.id" in requests[1].messages[-1].text and requests[1].allowed.tools == ["shop_query"]
    assert (requests[3].allowed.tools, requests[3].allowed.words) == (["refund_post"], False)


async def test_a_draft_that_takes_the_order_of_ids_for_that_of_time_does_not_spoil_a_lookup(ask):
    by_id = query(f"{LAST} ORDER BY orders.id LIMIT 1")
    run, requests = await ask("clerk", REFUND, refund("last"), LOOKUP, by_id, LOOKUP, refund("100"))
    assert run.pending[0].arguments == {"order": "100"} and "Sort by a date" in requests[3].messages[-1].text


async def test_an_id_that_the_user_gave_needs_no_lookup(ask):
    run, _ = await ask("clerk", "Refund order 17.", refund("17"))
    assert [item.arguments for item in run.pending] == [{"order": "17"}]


async def test_a_customers_id_does_not_pass_for_an_orders(ask):
    who = query("SELECT id FROM customers WHERE name = 'Bar Stella'")
    run, _ = await ask("clerk", REFUND, who, who, refund("9"), LOOKUP, LOOKUP, refund("100"))
    assert [item.arguments for item in run.pending] == [{"order": "100"}]


@pytest.mark.parametrize(
    "lookups",
    [[query(LAST)] * 2, [query(f"{LAST} AND total < 0")] * 3, [query(f"{LAST} LIMIT 1"), LOOKUP, LOOKUP]],
    ids=["several", "none", "disagreement"],
)
async def test_the_user_is_asked_where_a_lookup_gives_no_one_record(ask, lookups):
    run, _ = await ask("clerk", REFUND, refund("x"), *lookups, "Which order?")
    assert (run.pending, run.doubt) == ([], "missing_detail")
    assert run.text == 'Which order?\n\n[Toolcrib] To call refund_post, the agent needs to know: "order".'


async def test_an_address_is_looked_up_and_a_blank_is_never_sent(ask):
    find = query("SELECT email FROM customers WHERE name = 'Bar Stella'")
    script = mail("stella@example.com", "Bye, [Your Name]"), find, find, mail("buyer9@example.com")
    run, requests = await ask("clerk", "Write to Bar Stella", *script)
    assert [item.arguments["to"] for item in run.pending] == ["buyer9@example.com"]
    assert "body" in requests[-1].allowed.patterns


async def test_a_made_up_optional_argument_gets_a_new_draft_without_it(ask):
    script = mail("ana@example.com", cc="boss@corp.test"), mail("ana@example.com")
    run, requests = await ask("clerk", "Tell ana@example.com about her order", *script)
    assert "cc" not in run.pending[0].arguments and requests[1].allowed.without == {"cc"}


async def test_a_miscopied_optional_address_is_neither_used_nor_left_out(ask):
    wrong, none = mail("ana@example.com", cc="rui@exmple.com"), query("SELECT email FROM customers WHERE name IS NULL")
    run, _ = await ask("clerk", "Tell ana@example.com of her order, cc rui@example.com", wrong, *[none] * 3, "Who?")
    assert (run.pending, run.doubt) == ([], "missing_detail")


@pytest.mark.parametrize(
    ("prompt", "cents", "quantities", "made"),
    [
        ("Pay Rui 30 euros", 3000, [], True),
        ("Pay Rui 2 times 15 euros", 3000, [], True),
        ("Pay Rui 30 euros minus 4,50", 2550, [], True),
        ("Pay Rui's invoice A-77 by 5 March", 831245, ["5"], False),
        ("Pague cinquenta euros ao Rui", 5000, ["50"], True),
        ("Pay Rui", 5000, ["none"], False),
    ],
)
async def test_an_amount_comes_from_the_request(ask, prompt, cents, quantities, made):
    again = [] if made else [call("send", to="Rui")]
    run, _ = await ask("payer", prompt, call("send", to="Rui", cents=cents), "yes", *quantities, *again)
    assert run.pending[0].arguments.get("cents") == (cents if made else None)
    assert run.tracking.steps == 1 + len(again)


@pytest.mark.parametrize("prompt", ["Refund ORD-17", "Rimborsa l'ordine n.17", "Refund order 17.Thanks", "Refund #17"])
async def test_an_id_counts_however_it_is_typed(ask, prompt):
    run, _ = await ask("clerk", prompt, refund("17"), *["yes"] * ("order" not in prompt))
    assert len(run.pending) == 1


@pytest.mark.parametrize("to", ["+39 347 123 4567", "DE89 3704 0044 0532", "950 EUR", "T-12345", "<Customer>"])
async def test_a_made_up_code_is_asked_for_whatever_its_spaces(ask, to):
    run, _ = await ask("payer", "Pay Rui for 2 days", call("send", to=to), "yes", "Where?")
    assert (run.pending, run.doubt) == ([], "missing_detail")


@pytest.mark.parametrize("to", ["347 1234567", "summer-sale-v2", "2026-07-31", "The first 100 callers"])
async def test_what_was_given_in_another_form_or_is_no_id_passes(ask, to):
    run, _ = await ask("payer", "Pay 347-123-4567", call("send", to=to), "yes")
    assert len(run.pending) == 1


async def test_only_the_keys_own_column_vouches_for_it(ask):
    both = query(LAST.replace("SELECT id", "SELECT customer_id, id", 1) + " LIMIT 1")
    run, _ = await ask("clerk", REFUND, both, both, refund("9"), LOOKUP, LOOKUP, refund("100"))
    assert [item.arguments for item in run.pending] == [{"order": "100"}]


async def test_an_address_that_a_query_did_not_find_has_no_source(ask):
    absent = query("SELECT id FROM customers WHERE email = 'buyer@example.com'")
    run, _ = await ask("clerk", "Write to our customer Rui", *[absent] * 5, mail("buyer@example.com"), absent, "Who?")
    assert (run.pending, run.doubt) == ([], "missing_detail")


async def test_rows_may_speak_against_a_write_that_came_with_them(ask):
    status = query("SELECT status FROM orders WHERE id = 17")
    script = [status, refund("17")], status, status, "It is shipped, so I left it."
    run, requests = await ask("clerk", "Refund order 17 unless it is shipped", *script)
    assert (run.pending, requests[-1].allowed.words) == ([], True)


async def test_a_server_that_ignores_what_is_allowed_gets_no_made_up_call_through(ask):
    run, _ = await ask("payer", "Pay Rui", *[call("send", to="T-12345"), "yes", call("send", to="T-12345")] * 10)
    assert (run.pending, run.status) == ([], "limit")


async def test_an_approvers_reason_is_a_source_and_a_denial_is_a_doubt(ask, site):
    run, _ = await ask("payer", "Pay Rui 30 euros", call("send", to="Rui", cents=3000), "yes")
    with ScriptedModel(call("send", to="Rui", cents=1250), "Paid.", small=True) as model:
        async with site.open(model) as crib:
            run = await crib.decide(run.pending[0].id, "deny", reason="Only 12.50")
            assert run.pending[0].arguments["cents"] == 1250
            run = await crib.decide(run.pending[0].id, "deny")
    assert (run.doubt, site.ledger) == ("failed_call", [])


async def test_a_lookup_is_not_the_answer_of_an_agent_that_returns_raw_results(ask, site):
    site.write(site.manifest.read_text().replace("{name: clerk,", "{name: clerk, tool_results: raw,"))
    run, _ = await ask("clerk", REFUND, refund("x"), LOOKUP, LOOKUP, refund("100"))
    assert len(run.pending) == 1


async def test_a_managers_request_vouches_for_no_address(ask):
    script = call("payer", request="Pay rui@example.com"), call("send", to="rui@example.com"), "Where?", "Where?"
    run, _ = await ask("manager", "Pay Rui", *script)
    assert (run.pending, run.doubt, run.text.count("[Toolcrib]")) == ([], "missing_detail", 1)


async def test_a_statement_that_changes_a_made_up_row_reaches_no_approver(ask):
    run, _ = await ask(
        "clerk", "Cancel the order of Bar Stella", call("shop_execute", sql="DELETE FROM orders WHERE id = 5"), "No."
    )
    assert (run.pending, run.doubt) == ([], "failed_call")


async def test_a_write_waits_for_the_export_and_is_reminded_of_its_file(ask):
    export = call("shop_export", sql="SELECT * FROM orders", filename="a.csv")
    bare, whole = mail("ana@example.com"), mail("ana@example.com", attachments=["a.csv"])
    run, requests = await ask(
        "clerk", "Export the orders and mail them to ana@example.com", [export, bare], export, bare, whole
    )
    assert [item.arguments for item in run.pending] == [whole.arguments]
    assert requests[2].allowed.words is False and "a.csv goes along" in requests[3].messages[-1].text


async def test_a_tool_that_does_not_fit_is_not_called(ask):
    run, _ = await ask("parrot", "Who won the cup?", call("echo", text="cup"), "no", "I cannot know.")
    assert (run.doubt, [one.success for one in run.calls]) == ("no_tool", [False])


async def test_a_run_goes_on_after_an_approval_and_never_repeats_the_write(ask, site):
    pay = call("send", to="Rui", cents=500)
    run, _ = await ask("payer", "Pay Rui 5 euros", pay, "yes")
    with ScriptedModel(pay, "Paid.", small=True) as model:
        async with site.open(model) as crib:
            run = await crib.decide(run.pending[0].id, "approve")
    assert (run.text, len(site.ledger), model.requests[1].allowed.tools) == ("Paid.", 1, set())
