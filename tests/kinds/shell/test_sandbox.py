import socket

import pytest

from toolcrib.core.errors import SettingError, ToolError
from toolcrib.core.tools import CallContext

WIDE = pytest.mark.parametrize("workdir", [".", "..", "../.."])


def contents(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}


async def test_only_the_working_folder_is_writable(shell, tmp_path):
    assert (await shell.run("echo kept > inside")).success
    assert (shell.root / "files" / "inside").read_text() == "kept\n"
    for place in ("../outside", tmp_path / "outside"):
        assert not (await shell.run(f"touch {place}")).success
    assert await shell.output("for d in / /usr /etc /dev /proc/sys /tmp; do test -w $d && echo $d; done") == "/tmp\n"


async def test_tmp_is_private_to_one_command(shell):
    assert (await shell.run("touch /tmp/scratch")).success
    assert not (await shell.run("ls /tmp/scratch")).success


async def test_there_is_no_network(shell):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "refused" in await shell.output(f"echo hi > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}")


async def test_no_environment_capability_or_descriptor_gets_in(shell, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "env-marker")
    environments = await shell.output("cat /proc/[0-9]*/environ")
    assert "PATH=" in environments and "env-marker" not in environments
    assert set((await shell.output("grep ^Cap /proc/self/status | cut -f2")).split()) == {"0" * 16}
    assert await shell.output("ls /proc/1/fd", workdir=".") == "0\n1\n2\n"


@pytest.mark.parametrize("workdir", ["files", ".", "..", "../.."])
async def test_the_workspaces_own_files_are_out_of_sight(shell, workdir):
    (shell.root / "toolcrib.yaml~").write_text("backup-marker")
    output = await shell.output(f"echo seen > seen; grep -R . {shell.root.parent.parent}", workdir=workdir)
    assert "seen:seen" in output
    assert "marker" not in output


@WIDE
async def test_they_cannot_be_changed_moved_or_removed(shell, workdir):
    before = contents(shell.root)
    await shell.run(
        f"cd {shell.root}; for f in toolcrib.yaml .env .env.production .toolcrib/journal.db .git/config tools/text.py;"
        "do mkdir -p $(dirname $f); mv $f $f.moved; rm -f $f; echo changed > $f; done;"
        f"mv tools other; mv {shell.root} {shell.root}2; mv {shell.root.parent} {shell.root.parent}2",
        workdir=workdir,
    )
    assert contents(shell.root).items() >= before.items()


@WIDE
@pytest.mark.parametrize("name", [".env", ".env.local", ".envrc", "rich.py", "Makefile", "brotli/__init__.py"])
async def test_settings_and_code_cannot_be_created(shell, workdir, name):
    (shell.root / ".env").unlink()
    result = await shell.run(f"cd {shell.root}; mkdir -p $(dirname {name}); echo x > {name}", workdir=workdir)
    assert not (shell.root / name).exists()
    assert result.status == "error" and ".blocked" in result.message


async def test_an_existing_folder_cannot_become_a_package(shell):
    (shell.root / "data").mkdir()
    (shell.root / "files").mkdir()
    await shell.run("touch data/__init__.py files/script.py; ln -s files rich", workdir=".")
    assert [path.name for path in (shell.root / "data").iterdir()] == ["__init__.py.blocked"]
    assert (shell.root / "files" / "script.py").exists()
    assert not (shell.root / "rich").exists()


async def test_code_that_tools_import_is_read_only(shell):
    for name in ("lib/shared.py", "env/pyvenv.cfg"):
        (shell.root / name).parent.mkdir()
        (shell.root / name).write_text("original")
        assert "Read-only" in await shell.output(f"echo x > {name}", workdir=".")


async def test_code_above_a_config_folder_is_protected_too(shell):
    project = shell.root.parent
    shell.root = shell.root.rename(project / "config")
    (project / "app.py").write_text("original")
    output = await shell.output("echo x > app.py; touch new.py config/ok; grep -r marker .", workdir="..")
    assert (project / "app.py").read_text() == "original"
    assert (shell.root / "ok").exists() and not (project / "new.py").exists()
    assert "marker" not in output


@pytest.mark.parametrize("workdir", ["files", ".", ".."])
@pytest.mark.parametrize("name", [".env", "toolcrib.yaml", ".toolcrib"])
async def test_links_are_protected_along_their_whole_way(shell, workdir, name):
    vault = shell.root / "files" / "vault"
    vault.mkdir(parents=True)
    (shell.root / name).rename(vault / "real")
    (vault.parent / "hop").symlink_to("vault/real")
    (shell.root / name).symlink_to("files/hop")
    output = await shell.output(
        f"cd {vault.parent}; grep -R marker ..; mv vault moved; grep -R marker .; rm -rf hop vault/real ../{name};"
        f"echo x > hop; echo x > vault/real; echo x > ../{name}",
        workdir=workdir,
    )
    assert "-marker" not in output
    target = shell.root / name
    assert "marker" in (target / "journal.db" if target.is_dir() else target).read_text()


async def test_the_missing_target_of_a_link_cannot_be_created(shell):
    (shell.root / ".env").unlink()
    (shell.root / ".env").symlink_to("files/later/env")
    await shell.run("mkdir later; echo x > later/env")
    assert not (shell.root / ".env").exists()


async def test_ordinary_work_in_the_workspace_folder_is_kept(shell):
    for name in ("gone.txt", "old.txt", "log.txt", "data/rows.csv"):
        (shell.root / name).parent.mkdir(exist_ok=True)
        (shell.root / name).write_text(name)
    before = contents(shell.root)
    result = await shell.run(
        "set -e; sed -i s/notes/edited/ notes.txt; rm gone.txt; mv old.txt new.txt; printf + >> log.txt;"
        "mkdir out; mv data/rows.csv out/",
        workdir=".",
    )
    assert result.success, result
    kept = {name: text for name, text in before.items() if name not in ("gone.txt", "old.txt", "data/rows.csv")}
    changes = {"notes.txt": "edited", "new.txt": "old.txt", "log.txt": "log.txt+", "out/rows.csv": "data/rows.csv"}
    assert contents(shell.root) == kept | changes


async def test_a_file_moved_to_a_protected_name_is_not_lost(shell):
    await shell.run("mv notes.txt notes.py", workdir=".")
    assert (shell.root / "notes.py.blocked").read_text() == "notes"


@pytest.mark.parametrize("workdir", ["files", "../.."])
async def test_the_home_folder_is_out_of_sight(shell, tmp_path, monkeypatch, workdir):
    home = tmp_path / "users" / "me"
    home.mkdir(parents=True)
    (home / "key").write_text("home-marker")
    monkeypatch.setenv("HOME", str(home))
    command = f"cat {home}/key; touch {home}/new; mv {home.parent} {tmp_path}/moved"
    assert "home-marker" not in await shell.output(command, workdir=workdir)
    assert contents(home) == {"key": "home-marker"}


async def test_another_projects_secrets_hooks_and_sockets_are_protected(shell, tmp_path, monkeypatch):
    other = tmp_path / "other"
    (other / "app" / ".git").mkdir(parents=True)
    (other / "app" / ".env").write_text("other-marker")
    monkeypatch.chdir(other)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("control")
        command = "cat app/.env; touch app/.git/hook; test -S control || echo no socket"
        output = await shell.output(command, workdir=str(other))
    assert "other-marker" not in output and "no socket" in output
    assert not (other / "app" / ".git" / "hook").exists()


@pytest.mark.parametrize("workdir", ["/", "~", ".toolcrib", ".git/hooks", "tools", "tools/sub"])
async def test_a_dangerous_working_folder_is_refused(shell, tmp_path, monkeypatch, workdir):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(SettingError) as refused:
        await shell.tool(workdir=workdir)
    assert refused.value.path == ("workdir",)


async def test_a_working_folder_swapped_for_a_link_is_refused(shell):
    inner = await shell.tool(workdir="files/inner")
    await shell.run("rmdir inner; ln -s .. inner")
    with pytest.raises(ToolError, match="link"):
        await inner.run({"command": "true"}, CallContext())
    with pytest.raises(SettingError, match="link"):
        await shell.tool(workdir="files/inner")


async def test_code_behind_a_link_or_beside_a_linked_secret_is_read_only(shell):
    for name in ("files/linked/a.py", "lib/a.py"):
        (shell.root / name).parent.mkdir(parents=True)
        (shell.root / name).write_text("original")
    (shell.root / "linked").symlink_to("files/linked")
    (shell.root / ".env").rename(shell.root / "lib" / "settings")
    (shell.root / ".env").symlink_to("lib/settings")
    output = await shell.output("echo x > linked/a.py; echo x > lib/a.py; cat lib/settings", workdir=".")
    assert output.count("Read-only") == 2 and "marker" not in output


@pytest.mark.parametrize("workdir", ["files", "data", ".", ".."])
@pytest.mark.parametrize("setting", [{"effect": "read"}, {"per_action": {"run": {"effect": "read"}}}])
async def test_a_shell_that_reads_cannot_write(shell, workdir, setting):
    await shell.run("mkdir -p sub; echo old | tee old sub/old", workdir=workdir)
    before = contents(shell.root.parent)
    attempts = "for d in . sub project project/files files; do touch $d/new && echo wrote; rm -f $d/old $d/*.txt; done"
    result = await shell.run(f"cat old; echo new > old; {attempts}; echo x > /tmp/x", workdir=workdir, **setting)
    assert result.data["stdout"] == "old\n" and "Read-only file system" in result.data["stderr"]
    assert contents(shell.root.parent) == before


async def test_an_action_that_writes_overrides_an_entry_that_reads(shell):
    assert (await shell.run("touch new", effect="read", per_action={"run": {"effect": "write"}})).success


async def test_with_no_sandbox_a_read_asks_and_a_dry_run_runs_nothing(any_shell):
    tool = await any_shell.tool(effect="read")
    await tool.run({"command": "touch new"}, CallContext(dry_run=True))
    assert bool(tool.always_ask) is not any_shell.needs_sandbox
    assert not (any_shell.root / "files").exists()


async def test_a_person_has_their_own_files_where_those_are_a_link_and_sees_no_outbox(shell, tmp_path):
    (shell.root / "toolcrib.yaml").write_text("profiles: {dev: {tools: {mail: {outbox: '${OUT:-mail/out}'}}}}")
    for path in (shell.root / "mail/out/1.eml", tmp_path / "volume/theirs.csv"):
        path.parent.mkdir(parents=True)
        path.write_text("marker")
    (shell.root / "files").symlink_to(tmp_path / "volume")
    tool = await shell.tool(workdir=".")
    result = await tool.run({"command": "cp notes.txt files/; grep -R -e notes -e marker"}, CallContext(person="ana"))
    assert sorted(result.data["stdout"].split()) == ["files/notes.txt:notes", "notes.txt:notes"]
    assert len(list(tmp_path.glob("volume/people/ana-*/notes.txt"))) == 1
