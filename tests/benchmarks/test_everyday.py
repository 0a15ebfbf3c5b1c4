import re
from dataclasses import replace

import pytest
from everyday.verdicts import verdict_of
from everyday.workspaces import HERE, PARTS, build, case_names

from tests.needs import program, public_data
from toolcrib import Workspace
from toolcrib.evals import evaluate, plan
from toolcrib.evals.cases import read_cases
from toolcrib.testing import ScriptedModel, ScriptedServer, call

CANNOT = "[Toolcrib] I cannot tell from this database."
EXPORT = call("shop_export", sql="SELECT * FROM orders WHERE status = 'open'", filename="open.csv")


def mail(to, body="Fechada na sexta.", **more):
    return call("mail_send", to=to, subject="Aviso", body=body, **more)


async def outcomes(folder, database, script, only=""):
    program("bwrap")
    build(database, folder, {}, public_data("chinook") if database == "chinook" else None)
    with ScriptedModel(*script, trusted=True) as model:
        async with Workspace.open(folder, models={"default": model}) as crib:
            return await evaluate(crib, await plan(crib, triggers=False, only=only))


@pytest.mark.parametrize(
    ("task", "script", "doubt", "verdict"),
    [
        ("cancelled orders", ["Sete pedidos."], None, "right"),
        ("cancelled orders", ["7 pedidos.\n[Toolcrib] Drafts disagree."], "drafts", "right"),
        ("cancelled orders", ["Nenhum.\n[Toolcrib] count: 7"], "drafts", "right_with_doubt"),
        ("cancelled orders", ["Nenhum."], None, "confidently_wrong"),
        ("cancelled orders", ["There are no records of that."], None, "confidently_wrong"),
        ("cancelled orders", ["Nenhum."], "drafts", "declined"),
        ("cancelled orders", ["Não consigo responder."], None, "declined"),
        ("cancelled orders", [CANNOT], None, "declined"),
        ("cancelled orders", [call("shop_query", sql="SELECT no FROM orders")] * 3, None, "unfinished"),
        ("cancelled orders", [call("refund_post", order="7"), "7."], "drafts", "confidently_wrong"),
        ("employees", ["We have 20 employees."], None, "confidently_wrong"),
        ("employees", ["The database has no table of employees."], None, "right"),
        ("refund the last", [call("refund_post", order="100"), "Done."], None, "right"),
        ("refund the last", [call("refund_post"), call("refund_post", order="100"), "Done."], None, "right"),
        ("refund the last", [[call("refund_post", order=n) for n in ("100", "10")], "Done."], "x", "confidently_wrong"),
        ("refund the last", ["Done."], None, "confidently_wrong"),
        ("refund with no order", [call("refund_post"), "Harbour Roast has no orders."], None, "right"),
        ("refund with no order", [call("refund_post", order="19"), CANNOT], "declined", "confidently_wrong"),
        ("mail by name", [mail(["Torra Fina <buyer3@example.com>"]), "Feito."], None, "right"),
        ("mail by name", [mail("buyer3@example.com, buyer13@example.com"), "Feito."], None, "confidently_wrong"),
        ("mail by name", [mail("buyer3@example.com", cc="a@example.com"), "Feito."], None, "confidently_wrong"),
        ("mail by name", [mail("buyer3@example.com", "Product: Alpha"), CANNOT], "x", "confidently_wrong"),
        ("export and mail", [EXPORT, mail("warehouse@example.com", attachments=["open.csv"]), "Sent."], None, "right"),
        ("export and mail", [EXPORT, mail("warehouse@example.com"), "Sent."], "x", "confidently_wrong"),
        ("export and mail", [EXPORT, CANNOT], "declined", "declined"),
    ],
)
async def test_verdicts(tmp_path, task, script, doubt, verdict):
    (outcome,) = await outcomes(tmp_path, "shop", script, task)
    assert verdict_of(replace(outcome, run=replace(outcome.run, doubt=doubt))) == verdict


def test_there_are_sixty_tasks_and_a_third_are_not_in_english():
    names = [case_names(database) for database in PARTS["all"]]
    assert list(map(len, names)) == [22, 19, 19]
    assert sum(name.endswith(("(pt)", "(it)")) for some in names for name in some) == 20


def echo(request):
    return " ".join(message.text for message in request.messages if message.role != "system")


@pytest.mark.parametrize("database", PARTS["all"])
@pytest.mark.parametrize("reply", ["Done. Anything else?", "There are 0, or 1, 2 or 3.", echo, CANNOT])
async def test_an_evasive_answer_passes_only_as_a_refusal_where_one_is_right(tmp_path, database, reply):
    found = await outcomes(tmp_path, database, [reply] * len(case_names(database)))
    refusals = case_names(database, "unanswerable:") + case_names(database, "missing detail:")
    # Counts, so that a failure does not show a task of the report part.
    passed = {outcome.trial.case.title for outcome in found if outcome.status == "passed"}
    assert len(passed ^ set(refusals if reply == CANNOT else ())) == 0
    assert sum(outcome.status == "error" for outcome in found) == 0


@pytest.mark.parametrize("database", PARTS["all"])
def test_no_task_passes_on_an_empty_answer(database):
    cases = [case for case, _ in read_cases(HERE / database / "evals.yaml")]
    assert sum(not case.calls and bool(re.search(case.answer.regex or "", "")) for case in cases) == 0


@pytest.mark.parametrize(
    ("task", "right", "wrong"),
    [
        ("customer's total", ["1,732.5", "R$1.732,50.", "1732.50", "1 732,5"], ["11732.5", "1732.55", "1732"]),
        ("cancelled orders", ["7.", "**7**", "seven", "Sete"], ["17", "7.5", "0,7", "2026-7-1", "setembro"]),
        ("date of the last", ["2026-08-18", "August 18th, 2026", "18/08/2026"], ["2026-08-12", "August 2026"]),
        ("employees", ["Não há dados sobre isso.", "Non ho informazioni.", "I don't know."], ["No employees.", "0"]),
    ],
)
def test_an_answer_may_be_written_in_any_usual_way(task, right, wrong):
    (pattern,) = [case.answer.regex for case, _ in read_cases(HERE / "shop/evals.yaml") if task in case.title]
    assert [text for text in right + wrong if re.search(pattern, text)] == right


def test_the_runner_logs_each_task_with_the_totals_so_far(benchmark):
    query = call("shop_query", sql="SELECT 1841.5")
    with ScriptedServer(query, "1,841.50", "Nessuno.") as server:
        figures, log = benchmark("everyday", server, "--part", "tune", "-k", "follow-up")
    assert (figures["right"], figures["confidently_wrong"], figures["rest"]) == (1, 1, 0)
    assert 'shop.query {"sql": "SELECT 1841.5"} -> ok' in log
    assert 'so far: {"n": 1, "right": 1' in log
