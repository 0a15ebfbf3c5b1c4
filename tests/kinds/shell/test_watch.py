"""`watch` shows the machine's disks and named log folders, and nothing else."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from toolcrib.core.errors import ManifestError, SettingError, ToolError
from toolcrib.core.tools import CallContext
from toolcrib.kinds.shell import watch

SYSTEM = {"system": True}
BLOCKS = """Filesystem Type 1024-blocks Used Available Capacity Mounted on
/dev/sda1 ext4 10485760 1048577 9437183 11% /
tmpfs tmpfs 1000 0 1000 0% /run
/dev/sdb1 xfs 5368709120 4294967296 1073741824 80% /srv/big disk
nas:/my share nfs4 2048 1024 1024 50% /srv/big
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def logs(tmp_path):
    write(tmp_path / "log/old/error.log.1", "upstream timed out\n")
    write(tmp_path / "log/access.log", "GET /\nGET /cart 502\n")
    return tmp_path / "log"


def named(*folders):
    return {"logs": list(map(str, folders))}


def disks(table):
    """The name, size and mount point of each."""
    return [(*line.split()[:2], line.split(None, 5)[5]) for line in table.splitlines()[1:]]


async def test_load_and_memory_are_the_machines(shell):
    def since_boot():
        return float(Path("/proc/uptime").read_text().split()[0])

    before = since_boot()
    output = await shell.output("cat /proc/uptime; head -1 /proc/meminfo", watch=SYSTEM)
    assert before <= float(output.split()[0]) <= since_boot()
    assert output.splitlines()[1] == Path("/proc/meminfo").read_text().splitlines()[0]


@pytest.mark.parametrize("options", ["", "-h", "-H", "-m", "-h /", "-h ."])
async def test_df_shows_the_machines_disks(shell, options):
    inside = await shell.output(f"df {options}", watch=SYSTEM)
    outside = subprocess.run(f"df {options}", shell=True, cwd=shell.root / "files", capture_output=True, text=True)
    assert disks(inside) and disks(inside) == disks(outside.stdout)


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ("-h /etc", ["/dev/sda1 10G 1.1G 9.0G 11% /"]),
        ("-hT '/srv/big disk/a/..'", ["/dev/sdb1 xfs 5.0T 4.0T 1.0T 80% /srv/big disk"]),
        (
            "/srv/big/a /srv/bigger",
            ["nas:/my share 2048 1024 1024 50% /srv/big", "/dev/sda1 10485760 1048577 9437183 11% /"],
        ),
        ("-hl -x xfs -xext4", ["tmpfs 1000K 0 1000K 0% /run"]),
        ("-m -t xfs", ["/dev/sdb1 5242880 4194304 1048576 80% /srv/big disk"]),
        ("--inodes", ["/dev/sda1 640 64 576 10% /"]),
    ],
)
async def test_the_options_of_df(shell, monkeypatch, options, rows):
    tables = watch.disk_files() | {"blocks": BLOCKS, "inodes": "/dev/sda1 ext4 640 64 576 10% /\n"}
    monkeypatch.setattr("toolcrib.kinds.shell.bubblewrap.disk_files", lambda: tables)
    output = await shell.output(f"df {options}", watch=SYSTEM)
    assert [" ".join(line.split()) for line in output.splitlines()[1:] if "may not exist" not in line] == rows


async def test_df_says_when_a_path_may_not_exist(shell):
    results = [await shell.run(f"df -h {path}", watch=SYSTEM) for path in ("/nope", "/", ".")]
    assert ["may not exist" in result.data.get("stderr", "") for result in results] == [True, False, False]


async def test_df_refuses_what_it_cannot_answer(shell, monkeypatch):
    result = await shell.run("df --output=pcent", watch=SYSTEM)
    assert not result.success and "knows only -h" in result.data["stderr"]
    monkeypatch.setattr(watch, "_DF_SECONDS", 0)
    assert "no figures" in await shell.output("df -h", watch=SYSTEM)


async def test_logs_are_read_only_where_they_are_named(shell, logs):
    command = f"tail -1 {logs}/access.log; grep -rh timed {logs}"
    assert await shell.output(command, watch=named(logs)) == "GET /cart 502\nupstream timed out\n"
    assert "No such file" in await shell.output(command)
    for change in ("echo x >> access.log", "touch new", "rm access.log", "chmod 0 old", f"mv {logs} {logs}2"):
        assert not (await shell.run(f"cd {logs} && {change}", watch=named(logs))).success
    assert not (await shell.run("touch /run/watch/df", watch=SYSTEM)).success
    assert (await shell.run(f"cp {logs}/access.log .", watch=named(logs))).success


async def test_a_folder_in_the_workspace_or_behind_a_link(shell, logs, tmp_path):
    write(shell.root / "logs/app.log", "started\n")
    (tmp_path / "current").symlink_to(logs)
    command = f"cat ../logs/app.log; head -1 {tmp_path}/current/access.log; ls .."
    assert await shell.output(command, watch=named("logs", tmp_path / "current")) == "started\nGET /\nfiles\nlogs\n"


async def test_the_model_is_told(any_shell, logs):
    tool = await any_shell.tool(watch=SYSTEM | named(logs))
    assert "df -h show this machine's" in tool.description and f"Its logs are in {logs}" in tool.description
    assert ("(read-only)" in tool.description) == any_shell.needs_sandbox


async def test_no_other_process_is_visible(shell, logs):
    with subprocess.Popen(
        [sys.executable, "-c", "input('command-marker')"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        (logs / "process").symlink_to(f"/proc/{other.pid}")
        output = await shell.output(f"cat /proc/*/cmdline {logs}/process/*", watch=SYSTEM | named(logs))
        other.communicate(b"\n")
    assert "cmdline" in output and "command-marker" not in output


@pytest.mark.parametrize("person", ["", "ana"])
@pytest.mark.parametrize("workdir", ["files", "."])
async def test_secrets_that_a_log_folder_holds_or_links_to_stay_hidden(shell, logs, tmp_path, person, workdir):
    theirs = write(shell.root / "files/people/bob-1/notes.txt", "private-marker" if person else "")
    for index, secret in enumerate([shell.root / ".env", shell.root / ".toolcrib/journal.db", theirs, shell.root]):
        (logs / f"soft{index}.log").symlink_to(secret)
        if secret.is_file():
            os.link(secret, logs / f"hard{index}.log")
    for name in (".env", "old/prod.env", "toolcrib.yaml", "other/.toolcrib/journal.db", "other/files/people/a/b"):
        write(logs / name, "marker")
    (shell.root / ".env.local").symlink_to(write(logs / "settings", "marker"))
    (shell.root / ".toolcrib/moved.db").symlink_to(write(logs / "moved.db", "marker"))
    write(logs / "mail/1.eml", "marker")
    write(shell.root / "toolcrib.yaml", json.dumps({"tools": [{"outbox": str(logs / "mail")}], "#": "marker"}))
    os.link(logs / "access.log", logs / "latest.log")
    for folder in (logs, tmp_path):
        tool = await shell.tool(workdir=workdir, watch=named(folder))
        result = await tool.run({"command": f"grep -R . {tmp_path}"}, CallContext(person=person))
        assert "latest.log:GET /cart" in result.data["stdout"] and "marker" not in result.data["stdout"]


async def test_files_that_are_kept_in_a_log_folder_stay_hidden(shell, logs):
    write(logs / "kept/people/bob-1/notes.txt", "marker")
    (shell.root / "files").symlink_to(logs / "kept")
    tool = await shell.tool(watch=named(logs))
    result = await tool.run({"command": f"echo mine > mine; grep -R . {logs}"}, CallContext(person="ana"))
    assert "mine:mine" in result.data["stdout"] and "marker" not in result.data["stdout"]


async def test_a_pipe_or_socket_among_the_logs_takes_no_write(shell, logs, monkeypatch):
    os.mkfifo(logs / "pipe")
    monkeypatch.chdir(logs)
    with socket.socket(socket.AF_UNIX) as listener, os.fdopen(os.open("pipe", os.O_NONBLOCK), "rb") as reader:
        listener.bind("socket")
        output = await shell.output(f"cd {logs}; echo hello > pipe; test -S socket || echo gone", watch=named(logs))
        assert "gone" in output and "denied" in output and not reader.read()


async def test_a_folder_too_large_to_look_through_runs_nothing(shell, logs, monkeypatch):
    monkeypatch.setattr(watch, "MAX_ENTRIES", 2)
    with pytest.raises(ToolError, match="over 2 entries"):
        await shell.run("true", watch=named(logs))


@pytest.mark.parametrize(
    ("folder", "problem"),
    [
        ("nowhere", "does not exist"),
        ("~nobody-at-all/logs", "does not exist"),
        ("x" * 300, "does not exist"),
        ("", "needs a path"),
        ("a\0b", "needs a path"),
        ("notes.txt", "is a file"),
        *[(wide, "too wide") for wide in (".", "/", "/usr", "/tmp", "~", ".git")],
        *[(private, "not for logs") for private in (".toolcrib", "/proc", "/etc", "/dev", "state")],
        ("files/people", "lies in the workdir"),
        ("files/link", "could redirect"),
    ],
)
async def test_a_wrong_folder_is_refused(shell, logs, folder, problem):
    (shell.root / "files/people").mkdir(parents=True)
    (shell.root / "files/link").symlink_to(logs)
    (shell.root / "state").symlink_to(".toolcrib")
    with pytest.raises(SettingError, match=problem) as caught:
        await shell.tool(watch=named(logs, folder))
    assert caught.value.path == ("watch", "logs", 1)


async def test_the_error_names_its_line(site):
    site.write("tools:\n  - name: bash\n    kind: shell\n    watch:\n      logs:\n        - missing\n")
    async with site.open() as crib:
        with pytest.raises(ManifestError, match=r':6: tool "bash": the log folder "missing" does not exist'):
            await crib.tool("bash.run")
