"""Running one command within its limits, and ended everything that it started."""

import os
import re
import selectors
import shutil
import signal
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from toolcrib.core.errors import ToolError
from toolcrib.core.settings import Settings

PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
_TICK = 0.05
# Standard input is a pipe that only Toolcrib holds open, so however Toolcrib ends, `read` returns.
_SUPERVISOR = """
{{ {ulimits}; }} 2>/dev/null
exec 3<&0 </dev/null
(read -r _ <&3; kill -9 {everyone}) >/dev/null 2>&1 &
exec 3<&-
"$0" -c -- "$1"
exit $?
"""


class Limits(Settings):
    max_memory_mb: int = Field(1024, ge=16)
    """The most memory for all of a command's processes together."""
    max_processes: int = Field(256, ge=8)
    """The most processes and threads at one time."""
    max_file_mb: int = Field(1024, ge=1)
    """The largest file that a command may write."""
    max_tmp_mb: int = Field(256, ge=1)
    """The size of the private `/tmp`."""
    max_output_kb: int = Field(64, ge=1, le=16_384)
    """How much is kept of standard output, and of standard error: half from the start and half from the end."""


@dataclass(frozen=True, slots=True)
class Job:
    command: str
    workdir: Path
    limits: Limits
    deadline: float
    timezone: str | None
    cancelled: threading.Event


@dataclass(frozen=True, slots=True)
class Launch:
    """Bubblewrap's part of the command line."""

    arguments: list[str]
    descriptors: list[int]


@dataclass(frozen=True, slots=True)
class Exit:
    exit_code: int
    stdout: str
    stderr: str
    stopped_for: str
    """The limit at which it was killed; empty if it ended by itself."""


class _Output:
    """The start and the end of a stream."""

    def __init__(self, limit: int) -> None:
        self._half, self._kept, self._dropped = limit // 2, bytearray(), 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if (surplus := len(self._kept) - 2 * self._half) > 0:
            del self._kept[self._half : self._half + surplus]
            self._dropped += surplus

    def text(self) -> str:
        if not self._dropped:
            return self._kept.decode(errors="replace")
        head, tail = (part.decode(errors="replace") for part in (self._kept[: self._half], self._kept[self._half :]))
        # Cut between words: half of a secret would get past redaction.
        head, tail = head[:-256] + re.sub(r"\S+\Z", "", head[-256:]), re.sub(r"\A\S{1,256}", "", tail)
        return f"{head}\n[about {self._dropped} bytes left out]\n{tail}"


def execute(job: Job, launch: Launch | None) -> Exit:
    """Blocks, and must: the kernel ends the sandbox with the thread that started it."""
    kept = job.limits.max_output_kb << 10
    stdout, stderr, status = _Output(kept), _Output(kept), _Output(4096)
    with ExitStack() as stack:
        reader, writer = os.pipe()
        stack.callback(os.close, reader)
        try:
            process = stack.enter_context(_start(job, launch, writer))
        finally:
            os.close(writer)
        assert process.stdout and process.stderr
        selector = stack.enter_context(selectors.DefaultSelector())
        for stream, output in ((process.stdout.fileno(), stdout), (process.stderr.fileno(), stderr), (reader, status)):
            selector.register(stream, selectors.EVENT_READ, output)
        try:
            stopped_for = _watch(job, process, selector, status)
        finally:
            _end(process, _first_process(status))
        # Without a sandbox, a process that left the group may hold the pipes open for ever.
        until = time.monotonic() + 0.2
        while _read(selector, 0) and time.monotonic() < until:
            pass
    if launch and not stopped_for and process.returncode == 1 and "exit-code" not in status.text():
        raise ToolError(f"The sandbox did not start, so nothing was run: {stderr.text().strip()}")
    return Exit(process.returncode, stdout.text(), stderr.text(), stopped_for)


def _start(job: Job, launch: Launch | None, status: int) -> "subprocess.Popen[bytes]":
    limits = job.limits
    ulimits = f"ulimit -c 0; ulimit -d {limits.max_memory_mb << 10}; ulimit -f {limits.max_file_mb << 11}"
    # The count is the sandbox's own from Linux 5.14. Before, and without a sandbox, it is the whole user's.
    if launch and [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] >= [5, 14]:
        ulimits += f"; ulimit -u {2 * limits.max_processes} || ulimit -p {2 * limits.max_processes}"
    script = _SUPERVISOR.format(ulimits=ulimits, everyone=-1 if launch else 0)
    path = PATH if launch else os.environ.get("PATH", PATH)
    environment = {"PATH": path, "HOME": "/tmp" if launch else str(job.workdir), "LANG": "C.UTF-8", "TERM": "dumb"}
    sandbox = [*launch.arguments, "--json-status-fd", str(status), "--"] if launch else []
    try:
        return subprocess.Popen(
            [*sandbox, "/bin/sh", "-c", script, shutil.which("bash", path=PATH) or "/bin/sh", job.command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=job.workdir,
            env=environment | {"TZ": job.timezone} if job.timezone else environment,
            pass_fds=[*launch.descriptors, status] if launch else [],
            start_new_session=True,
        )
    except OSError as error:
        raise ToolError(f"The shell did not start, so nothing was run: {error}") from error


def _watch(job: Job, process: "subprocess.Popen[bytes]", selector: selectors.BaseSelector, status: _Output) -> str:
    next_count = time.monotonic() + _TICK
    while process.poll() is None:
        if selector.get_map():
            _read(selector, _TICK)
        else:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_TICK)
        if job.cancelled.is_set() or (now := time.monotonic()) >= job.deadline:
            return "its time limit" if process.poll() is None else ""
        if now >= next_count and (first := _first_process(status)):
            if exceeded := _exceeded(first, job.limits):
                return exceeded
            next_count = time.monotonic() + _TICK
    return ""


def _read(selector: selectors.BaseSelector, seconds: float) -> bool:
    ready = selector.select(seconds)
    for key, _ in ready:
        if chunk := os.read(key.fd, 1 << 16):
            key.data.add(chunk)
        else:
            selector.unregister(key.fd)
    return bool(ready)


def _first_process(status: _Output) -> int | None:
    found = re.search(r'"child-pid": *(\d+)\D', status.text())
    return int(found[1]) if found else None


def _exceeded(first: int, limits: Limits) -> str:
    """The kernel's limits are per process, and the one on processes does not bind root, so the sums are taken here."""
    inside, tasks, kilobytes = Path(f"/proc/{first}/root/proc"), 0, 0
    try:
        # Until the sandbox is built, this is still the machine's own /proc.
        if inside.stat().st_dev == Path("/proc").stat().st_dev:
            return ""
        processes = [entry for entry in inside.iterdir() if entry.name.isdigit()]
    except OSError:
        return ""
    for process in processes:
        with suppress(OSError):
            for name, number in re.findall(
                rb"\n(Threads|RssAnon|RssShmem):\s+(\d+)", (process / "status").read_bytes()
            ):
                tasks += int(number) if name == b"Threads" else 0
                kilobytes += 0 if name == b"Threads" else int(number)
        if max(tasks, len(processes)) > limits.max_processes:
            return f"its limit of {limits.max_processes} processes"
    return f"its limit of {limits.max_memory_mb} MB of memory" if kilobytes > limits.max_memory_mb << 10 else ""


def _end(process: "subprocess.Popen[bytes]", first: int | None) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if first is None:
            os.killpg(process.pid, signal.SIGKILL)
        elif process.poll() is None:
            # Bubblewrap outlives its first process, which in turn outlives all the others.
            os.kill(first, signal.SIGKILL)
    process.wait()
