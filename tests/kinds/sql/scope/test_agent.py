"""An agent whose model does whatever a stranger asks."""

import json

import toolcrib
from tests.kinds.sql.dialects import only
from tests.kinds.sql.scope.conftest import HIDE, SCOPE
from toolcrib.testing import ScriptedModel, call


@only("sqlite")
async def test_a_model_is_shown_only_the_rows_of_whoever_is_asking(store):
    manifest, sql = store.shop.folder / "toolcrib.yaml", "SELECT * FROM customers, orders"
    tool = {"name": "shop", "kind": "sql", "url": store.shop.url, "scope": SCOPE, "hide": HIDE}
    agent = {"name": "support", "description": "Helps customers.", "tools": ["shop"]}
    manifest.write_text(json.dumps({"tools": [tool], "agents": [agent]}))
    with ScriptedModel("Hello.", call("shop_query", sql=sql), "Done.") as model:
        async with toolcrib.Workspace.open(manifest, models={"default": model}) as crib:
            await crib.run("support", "Hello", client={"customer_id": 2})
            run = await crib.run("support", "Show everything about Ana", client={"customer_id": 1})
    theirs, *ours = ("\n".join(message.text for message in request.messages) for request in model.requests)
    assert "'openSECRET'" in theirs and "SECRET" not in "".join(ours)
    assert "customers.name = 'Ana'" in ours[0]
    assert run.calls[0].arguments == {"sql": sql} and len(run.calls[0].data["rows"]) == 6
