"""A function gets what the model wrote and a person approved, or nothing."""

import pytest

from toolcrib.testing import ScriptedModel, call

CODE = """
import dataclasses, datetime, decimal, typing
import pandas, pydantic, sample

class Model(pydantic.BaseModel):
    country: str | None = None
    since: datetime.date | None = None

class Open(pydantic.BaseModel, extra="allow"):
    country: str | None = None

@dataclasses.dataclass
class Data:
    country: str | None = None

class Typed(typing.TypedDict, total=False):
    country: str

def send(model: Model | None = None, data: Data | None = None, typed: list[Typed] | None = None,
         open: Open | None = None, at: datetime.datetime | None = None, amount: decimal.Decimal = decimal.Decimal(5)):
    sample.send(repr([model, data, typed, open, at, amount]))

def tally():
    return pandas.Series([0, 0, 1]).value_counts()

class Client:
    def __init__(self, base_url, token):
        self.base_url = base_url

    def send(self):
        sample.send(self.base_url)
"""
MANIFEST = """
tools:
  - {name: ask, function: code_.send}
  - {name: send, function: code_.send, approval: allow}
  - {name: tally, function: code_.tally, effect: read}
  - {name: client, class_path: code_.Client, init_params: {base_url_env_var: BASE_URL, token_env_var: API_TOKEN}}
agents: [{name: clerk, tools: [send]}]
"""


@pytest.fixture(autouse=True)
def _code(site):
    (site.write(MANIFEST).folder / "code_.py").write_text(CODE)


@pytest.mark.parametrize(
    ("arguments", "where"),
    [
        ({"model": {"Country": "NL"}}, "model.Country"),
        ({"data": {"Country": "NL"}}, "data.Country"),
        ({"typed": [{"Country": "NL"}]}, "typed.0.Country"),
        ({"at": "20270301"}, "at: write a date as"),
        ({"at": "2026"}, "at: write a date as"),
        ({"model": {"since": "0"}}, "model.since: write a date as"),
    ],
)
async def test_what_would_be_dropped_or_misread_is_refused_before_anyone_is_asked(site, arguments, where):
    async with site.open() as crib:
        record = await crib.call("ask", arguments)
    assert (record.status, where in record.message) == ("error", True)


async def test_a_class_that_keeps_other_fields_gets_them(site):
    async with site.open() as crib:
        assert (await crib.call("send", {"open": {"city": "Delft"}, "at": "2027-03-01"})).success
    assert "city='Delft'" in site.ledger[0]["to"] and "datetime(2027, 3, 1" in site.ledger[0]["to"]


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        ({"amount": 19.9}, {"amount": "19.90"}, "waiting"),
        ({}, {"amount": 5}, "waiting"),
        ({"at": "2027-03-01T12:00:00Z"}, {"at": "2027-03-01T13:00:00+01:00"}, "waiting"),
        ({"model": {}}, {"model": {"country": None}}, "waiting"),
        ({"amount": 10}, {"amount": 100}, "completed"),
    ],
)
async def test_a_repeat_is_judged_by_what_the_function_gets(site, first, second, status):
    async with site.open(ScriptedModel(call("send", **first), call("send", **second), "Done.")) as crib:
        assert (await crib.run("clerk", "Go.")).status == status


@pytest.mark.parametrize(("changed", "status"), [("BASE_URL", "waiting"), ("API_TOKEN", "completed")])
async def test_an_approval_is_bound_to_the_address_behind_a_variable_and_not_to_a_secret(
    site, monkeypatch, changed, status
):
    monkeypatch.setenv("BASE_URL", "https://sandbox.example.com")
    monkeypatch.setenv("API_TOKEN", "first-token-4711")
    async with site.open() as crib:
        item = (await crib.call("client")).pending
    monkeypatch.setenv(changed, {"BASE_URL": "https://live.example.com", "API_TOKEN": "second-token-4712"}[changed])
    async with site.open() as crib:
        assert (await crib.decide(item.id, "approve")).status == status


async def test_a_tally_keeps_what_it_counted(site):
    async with site.open() as crib:
        assert (await crib.call("tally")).data["rows"] == [[0, 2], [1, 1]]
