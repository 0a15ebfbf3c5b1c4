import asyncio
import sys

import pytest

from toolcrib.core.results import Result
from toolcrib.core.tools import CallContext
from toolcrib.kinds.python.returns import MAX_ITEMS

OBJECTS = """
from toolcrib.core.results import Result
class Row(BaseModel):
    price: decimal.Decimal
@dataclasses.dataclass
class Point:
    x: int
    key: str = dataclasses.field(default="k", repr=False)
class Client: ...
class Issue:
    def __init__(self): self.number, self.client, self._token = 7, Client(), "t"
class Page:
    def to_dict(self): return {"size": 1}
class Colour(str, enum.Enum):
    RED = "red"
loop = [1]
loop.append(loop)
"""


@pytest.mark.parametrize(
    ("returned", "result"),
    [
        ("None", Result.ok()),
        ("{}", Result.ok({})),
        ("{'success': True, 'message': 'Made.', 'id': 7}", Result.ok({"id": 7}, "Made.")),
        ("{'success': False, 'message': 'No.', 'code': 4}", Result.error("No.", {"code": 4})),
        ("{'success': False, 'error': ValueError('No.')}", Result.error("No.")),
        (
            "{'success': False, 'error': {'code': 4}}",
            Result.error("The tool reported a failure.", {"error": {"code": 4}}),
        ),
        ("{'success': 0, 'error': 'none'}", Result.ok({"success": 0, "error": "none"})),
        ("Result('unknown', 'Maybe.', {1})", Result("unknown", "Maybe.", [1])),
        ("[decimal.Decimal('0.30'), decimal.Decimal('1E+2')]", Result.ok(["0.30", "100"])),
        ("(float('nan'), float('-inf'))", Result.ok(["NaN", "-Infinity"])),
        ("b'\\xff\\x00'", Result.ok({"base64": "/wA="})),
        ("{datetime.date(2026, 3, 1): {2, 1}, 5: Colour.RED}", Result.ok({"2026-03-01": [1, 2], "5": "red"})),
        ("[Row(price='1.10'), Point(1), Page()]", Result.ok([{"price": "1.10"}, {"x": 1}, {"size": 1}])),
        ("Issue()", Result.ok({"number": 7, "client": "<Client>"})),
        ("loop", Result.ok([1, "[circular reference]"])),
    ],
)
async def test_what_a_function_returns_becomes_a_result(project, returned, result):
    assert await project.call(await project.function(f"{OBJECTS}\ndef f(): return {returned}")) == result


@pytest.mark.parametrize(
    "body",
    [
        "def f(x: int): return [x]",
        "async def f(x: int): return [x]",
        "def f(x: int): yield x",
        "async def f(x: int): yield x",
    ],
)
@pytest.mark.parametrize("decorator", ["", "@logged\n"])
async def test_every_sort_of_function_is_run_to_its_end(project, body, decorator):
    logged = "def logged(f): return functools.wraps(f)(lambda *a, **k: f(*a, **k))\n"
    tool = await project.function(logged + decorator + body)
    assert tool.parameters["properties"] == {"x": {"type": "integer"}}
    assert (await project.call(tool, x=1)).data == [1]


@pytest.mark.parametrize("prefix", ["", "async "])
async def test_an_endless_generator_is_stopped_with_notice(project, prefix):
    data = (await project.call(await project.function(f"{prefix}def f():\n while True: yield 1"))).data
    assert len(data) == MAX_ITEMS + 1 and "stopped" in data[-1]


@pytest.mark.parametrize("prefix", ["", "async "])
@pytest.mark.parametrize(("body", "error"), [("raise TimeoutError", TimeoutError), ("sys.exit(1)", RuntimeError)])
async def test_exceptions_reach_the_caller_and_none_ends_the_process(project, prefix, body, error):
    with pytest.raises(error):
        await project.call(await project.function(f"{prefix}def f(): {body}"))


async def test_a_call_inherits_no_thread_local_state(project):
    tool = await project.function("""
        local = threading.local()
        def f():
            local.calls = getattr(local, "calls", 0) + 1
            return local.calls
    """)
    assert [(await project.call(tool)).data for _ in range(5)] == [1] * 5


async def test_a_time_limit_does_not_wait_for_a_blocked_function(project):
    tool = await project.function("release, ended = threading.Event(), []\ndef f(): ended.append(release.wait(20))")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(project.call(tool), 0.05)
    module = sys.modules["tools.code"]
    assert module.ended == []
    module.release.set()


async def test_a_function_is_told_the_callers_folder(project):
    tool = await project.function("import toolcrib\ndef f(context: toolcrib.CallContext): return context.files_folder")
    context = CallContext(person="ana")
    assert (await tool.run({}, context)).data == str(project.setup.files_of(context))
