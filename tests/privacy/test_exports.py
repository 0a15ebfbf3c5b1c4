"""An export read through the shell, by a model that has never seen its columns."""

import pytest

from tests.needs import missing
from tests.privacy.test_masker import PLACEHOLDER
from tests.privacy.test_runs import converse, leaked, seen
from toolcrib.testing import call


@pytest.fixture(autouse=True)
async def _exported(site, customers):
    async with site.open() as crib:
        sql = "SELECT id, phone, ssn, reach, sms_sent, name FROM customers"
        assert (await crib.call("db.export", {"sql": sql, "filename": "people.csv"})).status == "ok"
        if (await crib.call("bash", {"command": "true"})).status != "ok":
            missing("a working bubblewrap")


@pytest.mark.parametrize(
    ("command", "masked", "with_figures"),
    [
        ("cat people.csv", 200, True),
        ("head -n 201 people.csv", 200, True),
        ("tail -n 100 people.csv", 100, True),
        ("grep -rn Lima .", 200, True),
        ("grep Lima *.csv | cut -d, -f2", 100, False),
        ("grep Lima people.csv | cut -d, -f3,4,5 | sort > copy; cat copy", 100, True),
        ("awk -F, '/Lima/ {print $3, $1, $4, $2, $5}' people.csv", 200, True),
    ],
)
async def test_identifiers_are_masked_and_figures_are_not(site, customers, command, masked, with_figures):
    requests = await converse(site, ["Go."], call("bash_run", command=command), "Done.", agent="analyst")
    output = requests[-1].messages[-1].text
    assert leaked(customers, seen(requests)) == []
    assert len(PLACEHOLDER.findall(output)) == masked
    assert all((str(row[name]) in output) == with_figures for row in customers[50:] for name in ("reach", "sms_sent"))


async def test_they_stay_masked_and_usable_once_the_file_is_gone(site, customers):
    def write(request):
        output = next(message.text for message in request.messages if message.role == "tool")
        return call("send", to=PLACEHOLDER.findall(output)[2], text="Hi")

    tail = call("bash_run", command="tail -n 8 people.csv")
    await converse(site, ["Go."], tail, "Done.", agent="analyst", session="s")
    (site.folder / "files" / "people.csv").unlink()
    assert leaked(customers, seen(await converse(site, ["Write."], write, "Done.", agent="analyst", session="s"))) == []
    assert site.ledger[0]["to"] == customers[97]["phone"]
