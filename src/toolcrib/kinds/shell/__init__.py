"""The `shell` kind: commands in a sandbox where one folder is writable."""

import asyncio
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import Field

from toolcrib.core.errors import OutcomeUnknown, ToolError, Unavailable
from toolcrib.core.folders import PEOPLE, SHARED
from toolcrib.core.results import Result
from toolcrib.core.settings import ToolConfig
from toolcrib.core.threads import in_thread
from toolcrib.core.tools import CallContext, Kind, Setup, Tool
from toolcrib.core.values import JsonObject, object_schema
from toolcrib.kinds import dry_run
from toolcrib.kinds.shell.bubblewrap import Bubblewrap, find_bubblewrap
from toolcrib.kinds.shell.layout import (
    SHARED_AT,
    Access,
    Layout,
    Listing,
    View,
    created_since,
    list_tree,
    open_workdir,
    outboxes,
    plan_layout,
    view_of,
)
from toolcrib.kinds.shell.process import Exit, Job, Limits, execute
from toolcrib.kinds.shell.watch import Watch, describe, log_folders

# Linux passes at most 128 KiB in one argument.
_MAX_COMMAND_BYTES = 120_000
_QUOTED = re.compile(r"""\\.|'[^']*'?|"(?:[^"\\]|\\.)*+"?""", re.DOTALL)
# These exit with 2 for an error, so their 1 is "no" even where nobody reads their standard error.
_COMPARES = re.compile(r"\s*(?:[efz]?grep|rg|diff|cmp|test|\[\[?)\s")
_COMMAND = {"type": "string", "minLength": 1, "description": "The shell command."}


class ShellConfig(Limits, ToolConfig):
    """Shell commands in a sandbox."""

    workdir: str = Field("files", min_length=1)
    """The folder that commands start in, and the only one that they can change. It is created if missing."""
    watch: Watch = Field(default_factory=Watch, exclude_if=lambda watch: not watch)
    """What commands may also read of the machine: its load, memory and disks, and folders of logs."""


async def build(config: ShellConfig, setup: Setup) -> list[Tool]:
    if sys.platform == "win32":
        raise Unavailable("The shell kind needs Linux or macOS; on Windows, run Toolcrib in WSL.")
    workdir = open_workdir(config.workdir, setup)
    found = await in_thread(find_bubblewrap)
    sandbox = found if isinstance(found, Bubblewrap) else None
    warning = "" if sandbox else f"The command is not sandboxed, because {found}."
    read_only = config.setting_of("run", "effect") == "read"
    mail = cache(partial(outboxes, setup))
    logs = await in_thread(lambda: log_folders(config.watch, workdir, setup, mail())) if config.watch.logs else {}
    shell = _Shell(setup, workdir, read_only, sandbox, mail, logs, config.watch.system)

    async def preview(arguments: JsonObject, context: CallContext) -> JsonObject:
        view = shell.view(context)
        folder = view.start if sandbox else view.real_start
        shown = {"command": _command(arguments), "folder": str(folder), "sandboxed": not warning}
        return shown | {"warning": warning} if warning else shown

    async def run(arguments: JsonObject, context: CallContext) -> Result:
        if context.dry_run and not (sandbox and read_only):
            return dry_run.only_previewed(await preview(arguments, context), "the command could write, and was not run")
        if context.dry_run and dry_run.files(context.session_id):
            why = "the command was not run, since it would not find the files made so far"
            return dry_run.only_previewed(await preview(arguments, context), why)
        # Ahead of the pipeline's limit, which would lose the output.
        deadline = time.monotonic() + context.timeout - min(0.5, context.timeout / 5)
        view = shell.view(context)
        job = Job(_command(arguments), view.real_start, config, deadline, setup.timezone, threading.Event())
        work = asyncio.ensure_future(in_thread(partial(shell.run, job, view, context, asyncio.get_running_loop())))
        try:
            return _result(job.command, *await asyncio.shield(work), warning or view.note)
        except asyncio.CancelledError:
            job.cancelled.set()
            await asyncio.gather(work, return_exceptions=True)
            raise

    access = "that folder is read-only" if read_only else "only that folder is writable"
    where = (warning or f"There is no network, and {access}.") + describe(config.watch, list(logs), not warning)
    description = f"{config.description.strip()}\nRun a shell command in the folder {workdir.name}. {where}".strip()
    tool = Tool(config.name, "run", description, object_schema({"command": _COMMAND}, ["command"]), run)
    return [replace(tool, preview=preview, identity=_identity, always_ask=warning, general=True, steerable=True)]


@dataclass(frozen=True, slots=True)
class _Shell:
    setup: Setup
    workdir: Path
    read_only: bool
    sandbox: Bubblewrap | None
    outboxes: Callable[[], list[Path]]
    logs: dict[Path, Path]
    disks: bool

    def view(self, context: CallContext) -> View:
        return view_of(self.workdir, self.setup, context.person, self.read_only)

    def run(
        self, job: Job, view: View, context: CallContext, loop: asyncio.AbstractEventLoop
    ) -> tuple[Exit, list[str]]:
        blocked: list[str] = []
        files = self.setup.files_folder.resolve()
        with ExitStack() as stack:
            try:
                for folder in (view.own, self.workdir):
                    if folder.resolve() != folder:
                        raise ToolError(f"{folder} has become a link to another folder, so nothing was run.")
                if context.dry_run and not view.own.exists():
                    view = replace(view, own=Path(stack.enter_context(TemporaryDirectory())).resolve())
                    job = replace(job, workdir=view.own)
                for folder in () if context.dry_run else (view.own, view.real_start):
                    folder.mkdir(parents=True, exist_ok=True)
                before = list_tree(view.own, files / PEOPLE)
                if not (self.read_only and self.sandbox):
                    credit = context.created_files.extend
                    stack.callback(lambda: credit(created_since(before, view.own, files / PEOPLE)))
                launch = None
                if self.sandbox:
                    layout = self._layout(view, files, before, bool(context.person))
                    launch = self.sandbox.prepare(layout, job.limits, stack, blocked)
            except OSError as error:
                raise ToolError(f"The folder could not be prepared, so nothing was run: {error}") from error
            asyncio.run_coroutine_threadsafe(_confirm(context), loop).result(context.timeout)
            return execute(job, launch), blocked

    def _layout(self, view: View, files: Path, listing: Listing, for_person: bool) -> Layout:
        over, hidden = [], []
        if view.own != self.workdir:
            over.append((view.own, view.own_at, Access.FIXED if self.read_only else Access.PINNED))
        if for_person and not self.workdir.is_relative_to(files):
            listing, hidden = list_tree(self.workdir, files), self.outboxes()
        if (shared := files / SHARED).is_dir() and not shared.is_symlink() and self.workdir.parts[1] != SHARED:
            over.append((shared, SHARED_AT, Access.FIXED))
        layout = plan_layout(self.workdir, self.setup, listing, hidden)
        if self.logs:
            # Any of these may be a link into a log folder.
            kept = (files, *self.outboxes(), *self.setup.state_folder.glob("*"))
            private = [*layout.private, *(Path(os.path.realpath(path)) for path in kept)]
            layout = replace(layout, logs=self.logs, private=private)
        return replace(layout, disks=self.disks, read_only=self.read_only or for_person, over=over, start=view.start)


async def _confirm(context: CallContext) -> None:
    await context.confirm()


def _identity(preview: JsonObject) -> JsonObject:
    command = preview["command"].strip(" \t\n")
    # After a backslash, a space is part of the last word.
    return preview if command.endswith("\\") else preview | {"command": command}


def _command(arguments: JsonObject) -> str:
    command: str = arguments["command"]
    if "\0" in command:
        raise ToolError("A command cannot hold a NUL character.")
    if len(encoded := command.encode("utf-8", "replace")) > _MAX_COMMAND_BYTES:
        raise ToolError(f"A command can be {_MAX_COMMAND_BYTES} bytes long at most; split it.")
    return encoded.decode()


def _result(command: str, ended: Exit, blocked: list[str], note: str) -> Result:
    notes = [note] if note else []
    if blocked:
        notes.append(f"The workspace's settings and code are protected: {'; '.join(blocked[:10])}.")
    if ended.stopped_for:
        streams = {"stdout": ended.stdout, "stderr": ended.stderr}
        output = "".join(f"\n{name} so far:\n{text}" for name, text in streams.items() if text)
        stopped = f"The command was stopped at {ended.stopped_for}, and may have done part of its work."
        raise OutcomeUnknown(" ".join([stopped, *notes]) + output)
    failed = ended.exit_code != 0 and not _answers_no(command, ended)
    if ended.exit_code:
        notes.insert(0, f"The command exited with code {ended.exit_code}{'' if failed else ' and no error message'}.")
    data = {"exit_code": ended.exit_code, "stdout": ended.stdout, "stderr": ended.stderr}
    return Result("error" if failed or blocked else "ok", " ".join(notes), data)


def _answers_no(command: str, ended: Exit) -> bool:
    """By Unix custom 1 is "no", which xargs passes on as 123, and a program that fails says why on standard error."""
    complaint = ended.stderr + (ended.stdout if "2>&1" in command else "")
    return ended.exit_code in (1, 123) and not complaint.strip() and not _hides_errors(command)


def _hides_errors(command: str) -> bool:
    """Whether a program that may have given the exit code has its standard error sent elsewhere."""
    text = _QUOTED.sub(lambda match: re.sub(r"[;|\n]|&&", " ", match[0]), command)
    pipelines = re.split(r"&&|\|\||[;\n]", text)
    programs = [one for line in pipelines for one in line.split("|")[0 if "pipefail" in text else -1 :]]
    return any(re.search(r"2>|&>|>&[^\d]", one) and not _COMPARES.match(one) for one in programs)


KIND = Kind(ShellConfig, build)
