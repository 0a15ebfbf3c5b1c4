"""Tools handed to the real LangChain and Pydantic AI."""

import json
import shutil

import pytest
from langchain.agents import create_agent
from langchain_classic.agents import AgentExecutor, create_tool_calling_agent
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool as langchain_tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from tests.needs import ROOT
from tests.servers.web import WebServer
from toolcrib import ToolRegistry
from toolcrib.core.errors import NotFound, ToolcribError, Unavailable

TOOLS = '''
from typing import Annotated, Literal
from pydantic import BaseModel, Field

class Line(BaseModel):
    sku: str = Field(description="The product's code.")
    count: int = Field(ge=1)

def order(
    lines: list[Line], gift: Line | None = None, speed: Literal["slow", "fast"] = "slow",
    cents: Annotated[int, Field(le=500)] = 0,
):
    """Place an order.

    Args:
        lines: What to send.
        cents: The discount.
    """
    return [line.count for line in lines]
'''
MANIFEST = """
tools:
  - {name: mail, kind: email, sender: shop@example.com, outbox: outbox}
  - {name: place, function: orders.order, approval: allow}
  - name: odd
    kind: http
    url: URL/x?a={{ from }}&b={{ config }}&c={{ callbacks }}
"""
LETTER = {"to": ["ann@example.com"], "subject": "Hi", "body": "Hello"}
ORDER = {"lines": [{"sku": "a", "count": 2}]}
ODD = {"from": "1", "config": "2", "callbacks": "3"}


@pytest.fixture
def registry(site):
    (site.folder / "orders.py").write_text(TOOLS)
    with WebServer().on("*", lambda request: request.query) as web:
        site.write(MANIFEST.replace("URL", web.url))
        with ToolRegistry(site.manifest) as opened:
            yield opened


class LangChainModel(FakeMessagesListChatModel):
    schemas: dict = {}

    def bind_tools(self, tools, **_):
        self.schemas = {one["name"]: one for one in (convert_to_openai_tool(tool)["function"] for tool in tools)}
        return self


def in_langchain(tools, calls, classic=False):
    """The schemas that the model was given, and the results."""
    asked = [{"name": name, "args": arguments, "id": name} for name, arguments in calls.items()]
    model = LangChainModel(responses=[AIMessage("", tool_calls=asked), AIMessage("Done.")])
    if classic:
        prompt = ChatPromptTemplate([("human", "{input}"), ("placeholder", "{agent_scratchpad}")])
        agent = create_tool_calling_agent(model, tools, prompt)
        done = AgentExecutor(agent=agent, tools=tools, return_intermediate_steps=True).invoke({"input": "Go."})
        return model.schemas, {action.tool: result for action, result in done["intermediate_steps"]}
    messages = create_agent(model, tools).invoke({"messages": ["Go."]})["messages"]
    return model.schemas, {one.name: json.loads(one.content) for one in messages if one.type == "tool"}


def in_pydantic_ai(tools, calls):
    schemas, results = {}, {}

    def reply(messages, info):
        for one in info.function_tools:
            schemas[one.name] = {"description": one.description, "parameters": one.parameters_json_schema}
        if len(messages) == 1:
            return ModelResponse([ToolCallPart(name, arguments) for name, arguments in calls.items()])
        results.update({part.tool_name: part.content for part in messages[-1].parts})
        return ModelResponse([TextPart("Done.")])

    Agent(FunctionModel(reply), tools=tools).run_sync("Go.")
    return schemas, results


PLAIN = {
    "LangChain": in_langchain,
    "AgentExecutor": lambda tools, calls: in_langchain([langchain_tool(one) for one in tools], calls, classic=True),
    "Pydantic AI": in_pydantic_ai,
}
ADAPTED = {
    "LangChain": lambda tools, calls: in_langchain([one.as_langchain() for one in tools], calls),
    "AgentExecutor": lambda tools, calls: in_langchain([one.as_langchain() for one in tools], calls, classic=True),
    "Pydantic AI": lambda tools, calls: in_pydantic_ai([one.as_pydantic_ai() for one in tools], calls),
}


@pytest.mark.parametrize(
    "hand_over", [*PLAIN.values(), *ADAPTED.values()], ids=[*PLAIN, *(f"{n}, adapted" for n in ADAPTED)]
)
def test_a_tool_arrives_whole_and_a_write_that_waits_returns_its_id(site, registry, hand_over):
    mail, place, _ = registry.get_all_callable_tools()
    schemas, results = hand_over([mail, place], {"mail_send": LETTER, "place": ORDER})
    for name, written in mail.parameters["properties"].items():
        assert written.items() <= schemas["mail_send"]["parameters"]["properties"][name].items()
    assert set(schemas["mail_send"]["parameters"]["required"]) == set(mail.parameters["required"])
    assert schemas["place"]["description"] == "Place an order."
    seen = schemas["place"]["parameters"]["properties"]
    assert (seen["cents"]["maximum"], seen["cents"]["description"]) == (500, "The discount.")
    assert (seen["speed"]["enum"], seen["lines"]["description"]) == (["slow", "fast"], "What to send.")
    assert "The product's code." in json.dumps(schemas["place"]) and '"minimum": 1' in json.dumps(schemas["place"])
    assert (results["place"]["data"], results["mail_send"]["status"]) == ([2], "pending")
    assert not (site.folder / "outbox").exists()
    assert registry.workspace.decide(results["mail_send"]["pending_id"], "approve").status == "completed"


@pytest.mark.parametrize("hand_over", ADAPTED.values(), ids=ADAPTED)
def test_an_adapter_keeps_arguments_that_python_or_the_framework_has_a_use_for(registry, hand_over):
    schemas, results = hand_over([registry.get_tool_method("odd")], {"odd_get": ODD})
    assert schemas["odd_get"]["parameters"]["properties"].keys() == ODD.keys()
    assert results["odd_get"]["data"] == {"a": "1", "b": "2", "c": "3"}


async def test_an_async_workspaces_tool_is_awaited_by_langchain(site, registry):
    async with site.open() as crib:
        place = (await crib.function("place")).as_langchain()
        assert (await place.ainvoke(ORDER))["data"] == [2]
        with pytest.raises(TypeError, match="Use ainvoke"):
            place.invoke(ORDER)


def test_a_method_is_found_by_the_names_in_the_manifest(registry):
    for names in (("place",), ("place", "order"), ("place", "place")):
        assert registry.get_tool_method(*names)(**ORDER)["data"] == [2]
    assert "maximum of 500" in registry.get_tool_method("place")(**ORDER, cents=501)["message"]
    with pytest.raises(NotFound, match='no method "sned"; did you mean "send"'):
        registry.get_tool_method("mail", "sned")
    with pytest.raises(NotFound, match='did you mean "mail"'):
        registry.get_tool_method("mial", "send")


def test_the_registry_reads_config_tools_yaml_by_default(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples" / "sdk-wrappers", tmp_path / "project"))
    monkeypatch.setenv("GITHUB_TOKEN", "a-token-for-nothing")
    monkeypatch.delenv("SLACK_BOT_TOKEN", raising=False)
    with ToolRegistry() as registry:
        assert [tool.name for tool in registry.get_all_callable_tools()] == ["github_issue_creator_create_issue"]
        create = registry.get_tool_method("github_issue_creator", "create_issue")
        assert create(repo="acme/shop", title="Slow")["status"] == "pending"
        with pytest.raises(Unavailable, match="SLACK_BOT_TOKEN"):
            registry.get_tool_method("slack_notifier", "send_message")


@pytest.mark.parametrize("hand_over", PLAIN.values(), ids=PLAIN)
def test_a_plain_function_loses_no_argument_that_its_signature_cannot_name(site, hand_over):
    (site.folder / "loose.py").write_text("def f(a: int, **more):\n    return [a, more]")
    with ToolRegistry(site.write("tools: [{name: f, function: loose.f, effect: read}]").manifest) as registry:
        tools = registry.get_all_callable_tools()
        schemas, results = hand_over(tools, {"f": {"a": 1, "other_arguments": {"z-z": 2}}})
    assert list(schemas["f"]["parameters"]["properties"]) == ["a", "other_arguments"]
    assert results["f"]["data"] == [1, {"z-z": 2}]
    with pytest.raises(ToolcribError, match="has been closed"):
        tools[0](a=1)
