"""An approval is bound to the code that would run."""

import json
import sys

import pytest

FILES = {
    "tools/__init__.py": "",
    "tools/code.py": """
from typing import TYPE_CHECKING
import importlib, yaml
from . import near
if TYPE_CHECKING:
    import tools.other
def f():
    from lib.deep import late
    return late.VALUE
def g(name):
    return importlib.import_module("named"), importlib.import_module(f"plugins.{name}")
class C:
    def m(self): ...
""",
    "tools/near.py": "from rates import *",
    "tools/other.py": "def h(): ...",
    "rates.py": "import tools.near",
    "lib/deep/late.py": "from ..base import VALUE",
    "lib/base.py": "VALUE = 1",
    "lib/unused.py": "",
    "named.py": "",
    "plugins/one.py": "",
}


@pytest.fixture
def laid_out(open_project, tmp_path):
    def lay_out(folder, changed=None, line_end="\n"):
        project = open_project(tmp_path / folder)
        for name, source in FILES.items():
            project.write(name, (source + "\nEDITED = 1" * (name == changed)).replace("\n", line_end))
        return project

    return lay_out


@pytest.mark.parametrize("changed", FILES)
async def test_it_changes_with_the_code_that_the_tool_can_reach_and_with_no_other(laid_out, changed):
    before, after = await laid_out("a").function(), await laid_out("b", changed).function()
    assert (before.revision == after.revision) == (changed in ("tools/other.py", "lib/unused.py"))


async def test_it_does_not_depend_on_line_ends_or_on_what_has_been_loaded(laid_out):
    first, second = laid_out("a"), laid_out("b", line_end="\r\n")
    await second.build(function="tools.other.h")
    await second.call(await second.function())
    assert (await first.function()).revision == (await second.methods(None))["m"].revision != ""


async def test_the_code_that_runs_is_that_of_the_revision_though_it_is_imported_after_an_edit(laid_out):
    project = laid_out("a")
    tool = await project.function()
    project.write("lib/base.py", "VALUE = 2")
    assert (await project.call(tool)).data == 1
    assert (await project.function()).revision == tool.revision


async def test_it_describes_a_module_as_it_was_when_another_tool_loaded_it(laid_out):
    project = laid_out("a")
    await project.build("import tools.other\ndef f(): ...", function="tools.code.f")
    untouched = (await laid_out("b").build(function="tools.other.h"))[0]
    project.write("tools/other.py", "def h(): return 2")
    assert (await project.build(function="tools.other.h"))[0].revision == untouched.revision


def ask(site):
    site.write("tools: [{name: pay, function: pay.pay}]")
    (site.folder / "pay.py").write_text("import fees, sample\ndef pay(): sample.send('bank', str(fees.rate()))")
    (site.folder / "fees.py").write_text("def rate():\n import rates_lib\n return 1")
    site.cli("call", "pay")
    return pending(site)[0]["id"]


def pending(site):
    return json.loads(site.cli("pending", "--json").stdout)


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("packages")
    (folder / "rates_lib.py").touch()
    (folder / "rates_lib-1.dist-info").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=";" if sys.platform == "win32" else ":")
    metadata = folder / "rates_lib-1.dist-info" / "METADATA"
    metadata.write_text("Name: rates_lib\nVersion: 1\n")
    return lambda version: metadata.write_text(f"Name: rates_lib\nVersion: {version}\n")


@pytest.mark.parametrize("change", ["module", "package"])
def test_a_person_is_asked_again_when_the_code_has_changed(site, install, change):
    first = ask(site)
    install(2) if change == "package" else (site.folder / "fees.py").write_text("def rate(): return 100")
    site.cli("approve", first)
    [again] = pending(site)
    assert site.ledger == [] and again["id"] != first and "changed" in again["message"]
    site.cli("approve", again["id"])
    assert len(site.ledger) == 1


def test_an_approval_holds_in_a_new_process_when_other_code_has_changed(site, install):
    first = ask(site)
    (site.folder / "other.py").write_text("def other(): ...")
    site.cli("approve", first)
    assert [entry["text"] for entry in site.ledger] == ["1"]
