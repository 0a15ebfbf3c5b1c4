import pytest

from tests.kinds.sql.callers import asking
from tests.kinds.sql.dialects import only
from toolcrib.core.errors import SettingError, ToolError
from toolcrib.core.request import Principal, RunRequest
from toolcrib.core.tools import CallContext

QUERIES = {
    "find": {
        "description": "Find customers.",
        "sql": """SELECT name, '5% :off' FROM customers -- :note
                  WHERE name LIKE :name AND (:country IS NULL OR country = :country) ORDER BY id LIMIT :most;""",
        "parameters": {"country": {"type": "string", "default": None}, "most": {"type": "integer", "default": 2}},
    },
    "mine": {
        "description": "The caller's orders.",
        "sql": "SELECT id FROM orders WHERE customer_id = :me ORDER BY id",
        "from_client": {"me": "customer_id"},
    },
    "rename": {
        "description": "Rename a customer.",
        "sql": "UPDATE customers SET name = :name WHERE id = :id",
        "parameters": {"id": {"type": "integer"}},
        "effect": "write",
    },
    "count": {"description": "Count.", "sql": "SELECT count(*) FROM customers WHERE name LIKE '%a'"},
}


async def test_values_are_bound_and_stay_values(shop):
    async def names(**arguments):
        return [row[0] for row in (await shop.call("find", arguments, queries=QUERIES)).data["rows"]]

    assert (await shop.call("find", {"name": "A%"}, queries=QUERIES)).data["rows"] == [["Ana", "5% :off"]]
    assert await names(name="%") == ["Ana", "Zoë"]
    assert await names(name="%", country="Brazil", most=5) == ["Ana", "Li"]
    assert await names(name="x\\' OR 1=1 -- ") == []
    assert (await shop.call("count", {}, queries=QUERIES)).data["rows"] == [[1]]


async def test_a_client_value_is_out_of_the_models_reach(shop):
    mine = (await shop.tools(queries=QUERIES))["mine"]
    assert mine.parameters["properties"] == {}
    assert (await mine.run({"me": 1}, asking(customer_id=2))).data["rows"] == [[3]]
    claiming = RunRequest(principal=Principal(claimed={"customer_id": 2}))
    with pytest.raises(ToolError, match="only claims it"):
        await mine.run({}, CallContext(client={"customer_id": 2}, request=claiming))
    with pytest.raises(ToolError, match="customer_id"):
        await mine.run({"me": 1}, CallContext())


async def test_a_declared_write_previews_and_commits(shop):
    rename, arguments = (await shop.tools(queries=QUERIES))["rename"], {"name": "O'Neil \\ %s", "id": 1}
    assert rename.effect == "write"
    assert await rename.preview(arguments, CallContext()) == {
        "sql": QUERIES["rename"]["sql"],
        "values": arguments,
        "rows": 1,
    }
    assert (await rename.run(arguments, CallContext())).data == {"rows_changed": 1}
    assert shop.run("SELECT name FROM customers WHERE id = 1") == [(arguments["name"],)]


@only("sqlite")
async def test_only_queries_offers_no_free_sql_and_no_schema(shop):
    tools = await shop.tools(queries=QUERIES, only_queries=True)
    assert list(tools) == list(QUERIES)
    assert not any(tool.briefing for tool in tools.values())
    assert tools["find"].parameters["required"] == ["name"]


@only("sqlite")
@pytest.mark.parametrize(
    ("query", "problem"),
    [
        ({"sql": "DELETE FROM orders"}, "effect: write"),
        ({"sql": "SELECT :name", "parameters": {"nme": {}}}, 'did you mean "name"'),
        ({"sql": "SELECT :a", "from_client": {"b": "id"}}, "has no :b"),
        ({"sql": "SELECT :a", "parameters": {"a": {"type": "array"}}}, "single value"),
        ({"sql": "SELECT 'open"}, "never closed"),
    ],
)
async def test_a_mistake_in_a_query_is_a_setting_error(shop, query, problem):
    with pytest.raises(SettingError, match=problem) as caught:
        await shop.tools(queries={"it": {"description": "It.", **query}})
    assert caught.value.path[:2] == ("queries", "it")
