import asyncio
import os
import subprocess
import sys

import pytest

from toolcrib.core.errors import OutcomeUnknown, ToolError
from toolcrib.core.tools import CallContext

# Every process of the tree holds the pipe open, so its end of file says that all of them are gone.
TREE = "exec 9>alive; sleep 60 & (sleep 60 &); echo started; echo x >&9; sleep 60"


@pytest.fixture
def alive(any_shell):
    (any_shell.root / "files").mkdir()
    os.mkfifo(any_shell.root / "files" / "alive")
    reader = os.open(any_shell.root / "files" / "alive", os.O_RDONLY | os.O_NONBLOCK)

    async def until(wanted):
        async with asyncio.timeout(20):
            while True:
                try:
                    if os.read(reader, 10) == wanted:
                        return True
                except BlockingIOError:
                    pass
                await asyncio.sleep(0.01)

    yield until
    os.close(reader)


async def test_a_command_gives_its_code_and_both_streams(any_shell):
    result = await any_shell.run("echo Zoë; echo oops >&2; cat; printf '\\377'")
    assert result.success
    assert result.data == {"exit_code": 0, "stdout": "Zoë\n\ufffd", "stderr": "oops\n"}


@pytest.mark.parametrize(
    ("command", "code"), [("exit 3", 3), ("cat missing", 1), ("grep x missing", 2), ("nothing 2>/dev/null", 127)]
)
async def test_a_failed_command_is_an_error_with_its_output(any_shell, command, code):
    result = await any_shell.run(f"echo half; {command}")
    assert (result.status, result.data["stdout"]) == ("error", "half\n")
    assert f"code {code}" in result.message


@pytest.mark.parametrize(
    "command",
    [
        *(f"cp missing x {way}" for way in ("2>&1", "2>err.log", "2>>log", "&>log", ">&log", "2>/dev/null", "2>&-")),
        "cp missing x >log 2>&1",
        "cp missing x 2>/dev/null && grep z x",
        "exec 2>/dev/null; cp missing x",
        "{ cp missing x; } 2>log",
        "sh -c 'cp missing x 2>log | cat; cp missing x 2>log'",
        "set -o pipefail; cat missing 2>/dev/null | sort",
    ],
)
async def test_an_error_message_that_is_sent_elsewhere_still_counts(shell, command):
    assert (await shell.run(command)).status == "error"


@pytest.mark.parametrize(
    ("command", "code"),
    [
        *((no, 1) for no in ("grep z a", "grep -c z a", "grep z a 2>&1", "diff a b", "cmp a b", "test -f c")),
        ("ls | xargs grep z", 123),
        ("grep -E 'y|z;' a 2>/dev/null", 1),
        ("find . 2>/dev/null | grep z", 1),
    ],
)
async def test_a_command_that_answers_no_has_not_failed(shell, command, code):
    result = await shell.run(f"echo 1 > a; echo 2 > b; {command}")
    assert (result.status, result.data["exit_code"]) == ("ok", code)
    assert f"code {code}" in result.message


async def test_the_environment_is_not_inherited(any_shell, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "env-marker")
    output = await any_shell.output("env")
    assert "PATH=" in output
    assert "env-marker" not in output


async def test_everyday_programs_work(shell):
    assert (
        await shell.output("printf 'b 2\\na 1\\n' | sort | awk '{print $2}' | tee $(mktemp); whoami")
        == "1\n2\nsandbox\n"
    )


@pytest.mark.parametrize("command", ["echo \0", "x" * 200_000], ids=["nul", "long"])
async def test_a_command_that_cannot_be_passed_is_refused(shell, command):
    with pytest.raises(ToolError, match="A command can"):
        await shell.run(command)


async def test_long_output_keeps_its_start_and_end(any_shell):
    output = await any_shell.output("seq 200000", max_output_kb=1)
    assert output.startswith("1\n2\n") and output.endswith("199999\n200000\n")
    assert "bytes left out" in output and len(output) < 1100


async def test_endless_output_ends_at_the_time_limit(shell):
    with pytest.raises(OutcomeUnknown, match="left out") as stopped:
        await shell.run("yes", seconds=1)
    assert len(str(stopped.value)) < 70_000


async def test_a_time_out_ends_the_whole_tree_and_keeps_the_output(any_shell, alive):
    with pytest.raises(OutcomeUnknown, match=r"(?s)time limit.*started"):
        await any_shell.run(TREE, seconds=1)
    assert await alive(b"")


async def test_cancelling_ends_the_whole_tree(any_shell, alive):
    await any_shell.tool()
    call = asyncio.create_task(any_shell.run(TREE))
    await alive(b"x\n")
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert await alive(b"")


async def test_background_processes_end_with_the_command(any_shell, alive):
    detach = "setsid" if any_shell.needs_sandbox else ""
    assert (await any_shell.run(f"exec 9>alive; {detach} sleep 60 & echo done")).data["stdout"] == "done\n"
    assert await alive(b"")


async def test_killing_toolcrib_ends_the_whole_tree(any_shell, alive):
    await any_shell.tool()
    program = (
        "import asyncio, pathlib, sys\n"
        "from toolcrib.kinds.shell import KIND, CallContext, Setup\n"
        "[tool] = asyncio.run(KIND.build(KIND.config(name='bash'), Setup(pathlib.Path(sys.argv[1]))))\n"
        "asyncio.run(tool.run({'command': sys.argv[2]}, CallContext()))"
    )
    with subprocess.Popen([sys.executable, "-c", program, any_shell.root / "toolcrib.yaml", TREE]) as process:
        try:
            await alive(b"x\n")
        finally:
            process.kill()
    assert await alive(b"")


async def test_processes_are_capped(shell):
    with pytest.raises(OutcomeUnknown, match="16 processes"):
        await shell.run("for i in $(seq 24); do sleep 30 & done; wait", max_processes=16)


async def test_memory_is_capped_for_one_process_and_for_all_together(shell):
    assert not (await shell.run("dd if=/dev/zero of=/dev/null bs=64M count=1", max_memory_mb=32)).success
    with pytest.raises(OutcomeUnknown, match="32 MB"):
        await shell.run("for i in 1 2 3; do dd if=/dev/zero bs=20M count=1 | sleep 30 & done; wait", max_memory_mb=32)


async def test_files_and_tmp_are_capped(shell):
    assert not (await shell.run("head -c 3000000 /dev/zero > big", max_file_mb=1)).success
    assert (shell.root / "files" / "big").stat().st_size == 1 << 20
    assert "No space left" in await shell.output("head -c 3000000 /dev/zero > /tmp/big", max_tmp_mb=1)


async def test_created_files_are_recorded_and_older_ones_are_not(any_shell):
    files = any_shell.root / "files"
    files.mkdir()
    (files / "old.txt").write_text("old")
    await any_shell.run("echo more >> old.txt; mkdir sub; echo new > sub/new.txt; ln -s old.txt link")
    await any_shell.run("mv old.txt backup.txt; echo fresh > old.txt")
    await any_shell.run("mv old.txt renamed.txt")
    assert any_shell.created == [files / "sub" / "new.txt"]


async def test_a_missing_sandbox_is_said_everywhere_and_always_asks(any_shell):
    tool, sandboxed = await any_shell.tool(), any_shell.needs_sandbox
    preview = await tool.preview({"command": "touch made"}, CallContext())
    assert not (any_shell.root / "files" / "made").exists()
    assert preview.items() >= {"command": "touch made", "folder": str(any_shell.root / "files")}.items()
    assert preview["sandboxed"] is sandboxed
    for text in (tool.always_ask, tool.description, str(preview), (await any_shell.run("true")).message):
        assert ("not sandboxed" in text) is not sandboxed
