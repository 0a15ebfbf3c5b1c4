import asyncio
import sys
import threading

import pytest

from toolcrib.core.errors import SettingError, Unavailable

CLASS = """
class Base:
    def inherited(self): ...
class C(Base):
    def plain(self): "Plain."; return 1
    async def later(self): return 2
    @staticmethod
    def static(x: int = 3): return x
    @classmethod
    def shared(cls): return 4
    @property
    def costly(self): raise AssertionError
    def _private(self): ...
    class Nested: ...
"""
ECHO = """
class C:
    def __init__(self, **given): self.given = given
    def show(self): return self.given
"""


async def test_without_a_list_the_classs_own_public_methods_are_offered(project):
    tools = await project.methods(CLASS, description="The shop.")
    assert {action: (await project.call(tool)).data for action, tool in tools.items()} == {
        "plain": 1,
        "later": 2,
        "static": 3,
        "shared": 4,
    }
    assert tools["plain"].description == "The shop.\nPlain."
    assert tools["plain"].effect == "write"


async def test_a_list_offers_just_those_methods(project):
    assert list(await project.methods(CLASS, methods=["inherited", "plain"])) == ["inherited", "plain"]


@pytest.mark.parametrize(
    ("entry", "path", "text"),
    [
        ({"methods": ["later", "plian"]}, ("methods", 1), 'did you mean "plain"'),
        ({"methods": ["_private"]}, ("methods", 0), "private"),
        ({"methods": ["costly"]}, ("methods", 0), "no method"),
        ({"methods": []}, ("methods",), "empty"),
        ({"init_params": {"colour": 1}}, ("init_params", "colour"), "takes no"),
        ({"class_path": "tools.code.Bsae"}, ("class_path",), 'did you mean "Base"'),
        ({"class_path": "tools/code.py"}, ("class_path",), "dotted path"),
        ({"class_path": None, "function": "tools.code.C"}, ("function",), "not a function"),
        ({"function": "tools.code.f"}, (), "exactly one"),
    ],
)
async def test_a_mistake_in_the_entry_names_its_setting(project, entry, path, text):
    with pytest.raises(SettingError, match=text) as refused:
        await project.build(CLASS, **{"class_path": "tools.code.C"} | entry)
    assert refused.value.path == path


@pytest.mark.parametrize(
    ("key", "value", "secret"),
    [
        ("token", "abcd1234", True),
        ("whatever", "abcd1234", True),
        ("company", "Acme Corporation", False),
        ("host", "db.example.com", False),
        ("base_url", "https://api.example.com/v1", False),
        ("base_url", "https://me:hunter22@api.example.com", True),
        ("url", "https://api.example.com/?k=1", True),
        ("url", "https://chat.example.com/T0/XXXXXXXXXXXXXXXXXXXXXXXX", True),
        ("webhook_url", "https://chat.example.com/a", True),
    ],
)
async def test_a_variable_is_passed_and_is_secret_unless_plainly_not(open_project, tmp_path, key, value, secret):
    project = open_project(tmp_path, VALUE=value)
    tools = await project.methods(ECHO, init_params={f"{key}_env_var": "VALUE", "n": 1})
    assert (await project.call(tools["show"])).data == {key: value, "n": 1}
    assert project.setup.secrets.redact(value) == ("[secret:VALUE]" if secret else value)


async def test_variables_take_the_constructors_types(open_project, tmp_path):
    project = open_project(tmp_path, PORT="5432", LIVE="false")
    source = ECHO.replace("**given): self.given = given", "port: int, live: bool): self.given = [port, live]")
    tools = await project.methods(source, init_params={"port_env_var": "PORT", "live_env_var": "LIVE"})
    assert (await project.call(tools["show"])).data == [5432, False]


async def test_a_missing_variable_is_named_and_a_value_in_its_place_is_not(open_project, tmp_path):
    project = open_project(tmp_path, TOKEN="ghp_value")
    with pytest.raises(Unavailable, match="OTHER_TOKEN"):
        await project.methods(ECHO, init_params={"token_env_var": "OTHER_TOKEN"})
    with pytest.raises(SettingError) as refused:
        await project.methods(ECHO, init_params={"token_env_var": "ghp_value"})
    assert "ghp_value" not in str(refused.value)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import not_installed", "not_installed"),
        ("def broken(:", "SyntaxError"),
        ("sys.exit(2)", "SystemExit"),
        ("class C:\n def __init__(self): raise OSError('no route')\n def m(self): ...", "constructor.*no route"),
    ],
)
async def test_broken_code_is_unavailable_and_the_rest_loads(project, caplog, source, cause):
    with pytest.raises(Unavailable, match=cause) as failed:
        await project.methods(source)
    assert "Traceback" in caplog.text and "Traceback" not in str(failed.value)
    project.write("tools/fine.py", "def f(): return 1")
    [tool] = await project.build(function="tools.fine:f")
    assert (await project.call(tool)).data == 1


async def test_a_mistyped_module_gets_a_suggestion(project):
    with pytest.raises(Unavailable, match='did you mean "code"'):
        await project.build("x = 1", function="tools.cdoe.f")


async def test_a_module_named_like_one_of_pythons_is_explained(project):
    project.write("calendar.py", "def events(): ...")
    with pytest.raises(Unavailable, match=r"rename .*calendar\.py"):
        await project.build(function="calendar.events")


async def test_an_installed_function_needs_no_file(project):
    [tool] = await project.build(function="os.path.basename")
    assert (await project.call(tool, p="a/b")).data == "b"


async def test_import_and_constructor_run_off_the_event_loop(project):
    tools = await project.methods("""
        seen = [threading.current_thread() is threading.main_thread()]
        class C:
            def __init__(self): seen.append(threading.current_thread() is threading.main_thread())
            def show(self): return seen
    """)
    assert (await project.call(tools["show"])).data == [False, False]


@pytest.mark.parametrize("package", [True, False])
async def test_two_workspaces_each_get_their_own_modules_even_when_imported_late(open_project, tmp_path, package):
    tools = {}
    for name in ("red", "blue"):
        project = open_project(tmp_path / name)
        project.write("tools/late.py", f"NAME = {name!r}")
        if package:
            project.write("tools/__init__.py", "")
        tools[name] = await project.function("""
            async def f():
                await asyncio.sleep(0)
                from tools.late import NAME
                from . import late
                return [NAME, late.NAME]
        """)
    results = await asyncio.gather(*(project.call(tools[name]) for name in ("red", "blue", "red")))
    assert [result.data for result in results] == [["red"] * 2, ["blue"] * 2, ["red"] * 2]


async def test_entries_share_modules_and_a_reopened_workspace_gets_the_edit(open_project, tmp_path):
    source, path = "counter = itertools.count({})\ndef f(): return next(counter)", list(sys.path)
    first = open_project(tmp_path)
    tools = [await first.function(source.format(1)), await first.function()]
    assert [(await first.call(tool)).data for tool in tools] == [1, 2]
    await first.setup.cleanup.aclose()
    assert "tools.code" not in sys.modules and sys.path == path
    assert (await first.call(await open_project(tmp_path).function(source.format(7)))).data == 7


async def test_a_config_folder_imports_from_its_parent(open_project, tmp_path):
    project = open_project(tmp_path / "config")
    project.write("../tools/code.py", "def f(): return 'above'")
    assert (await project.call(await project.function())).data == "above"


async def test_many_functions_that_wait_for_one_import_do_not_take_a_thread_each(project):
    slow = """
    import time
    time.sleep(0.2)
    THREADS = threading.active_count()
    def f(): return THREADS
    """
    before = threading.active_count()
    tools = await asyncio.gather(project.function(slow), *(project.function() for _ in range(50)))
    assert int((await project.call(tools[-1])).data) <= before + 2
