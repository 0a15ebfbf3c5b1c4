"""The command line that makes bubblewrap build the sandbox."""

import os
import shutil
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from toolcrib.core.errors import ToolError
from toolcrib.core.tools import Setup
from toolcrib.kinds.shell.layout import Access, Layout
from toolcrib.kinds.shell.process import PATH, Job, Launch, Limits, execute
from toolcrib.kinds.shell.staging import StagingFolder
from toolcrib.kinds.shell.watch import disk_files, hidden_in

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
_ETC = ("alternatives", "ld.so.cache", "localtime", "os-release", "mime.types", "magic", "fonts", "java-*", "R")
_ISOLATION = "--unshare-all --unshare-user --hostname sandbox --cap-drop ALL --new-session --die-with-parent --as-pid-1"


@dataclass(frozen=True, slots=True)
class Bubblewrap:
    start: tuple[str, ...]

    def prepare(self, layout: Layout, limits: Limits, stack: ExitStack, blocked: list[str]) -> Launch:
        """`stack` is to be unwound when the command has ended, and then fills `blocked`."""
        mounts = _Mounts(stack)
        mounts.system(layout, limits)
        access = dict(layout.access)
        # What no mount can protect: links, and names that are not there.
        guarded = {path.parent for path in access if os.path.islink(path) or not os.path.lexists(path)}  # noqa: PTH114
        staged = {}
        for folder in sorted(path for path in {*layout.code_roots, *guarded} if not layout.covered(path)):
            if max(layout.of(folder), layout.inherited(folder)) < Access.FIXED or folder == layout.workdir:
                staging = staged[folder] = StagingFolder(folder, layout)
                stack.callback(staging.apply, blocked)
                access = {path: kind for path, kind in access.items() if path.parent != folder} | staging.mounts
        access[layout.workdir] = Access.PINNED
        for path in sorted(path for path in access if not layout.covered(path)):
            above = max(layout.inherited(path), *(access.get(parent, Access.OPEN) for parent in path.parents))
            if above is Access.HIDDEN or os.path.islink(path) or not os.path.lexists(path):  # noqa: PTH114
                continue
            if access[path] is Access.HIDDEN:
                mounts.cover(path)
            elif above < Access.FIXED and path in staged:
                mounts.bind(staged[path].path, path, access[path])
                # Not before the end, since what is mounted in it needs a mount point made there.
                mounts.read_only += [str(path)] if layout.read_only else []
            elif above < Access.FIXED:
                mounts.bind(path, path, Access.FIXED if layout.read_only else access[path])
        for mount in layout.over:
            mounts.bind(*mount)
        start = layout.start or layout.workdir
        return Launch([*self.start, *mounts.finish(), "--chdir", str(start)], mounts.descriptors)


class _Mounts:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._arguments: list[str] = []
        self.read_only = ["/", "/dev", "/proc"]
        self.descriptors: list[int] = []

    def system(self, layout: Layout, limits: Limits) -> None:
        for path in map(Path, _SYSTEM):
            if path.is_symlink():
                self._arguments += ["--symlink", str(path.readlink()), str(path)]
            elif path.is_dir():
                self._arguments += ["--ro-bind", str(path), str(path)]
        for pattern in _ETC:
            for path in Path("/etc").glob(pattern):
                self._arguments += ["--ro-bind-try", str(path), str(path)]
        self._file("/etc/passwd", f"sandbox:x:{os.getuid()}:{os.getgid()}::/tmp:/bin/sh\n")
        self._file("/etc/group", f"sandbox:x:{os.getgid()}:\n")
        self._file("/etc/hosts", "127.0.0.1 localhost sandbox\n")
        self._arguments += ["--proc", "/proc", "--dev", "/dev"]
        for folder in ("/tmp", "/dev/shm"):
            self._arguments += ["--size", str(limits.max_tmp_mb << 20), "--tmpfs", folder]
        covered: list[Path] = []
        for path in sorted(set(layout.private)):
            shown = any(Path(folder) in path.parents for folder in _SYSTEM) and os.path.lexists(path)
            if shown and not any(folder in path.parents for folder in covered):
                covered.append(path)
                self.cover(path)
        # Otherwise a write beside a working folder under /tmp would seem to succeed.
        if (parts := layout.workdir.parts)[1] == "tmp" and len(parts) > 3:
            self.cover(Path(*parts[:3]))
        self._watched(layout)
        replaced = (Path(folder) for folder in self.read_only)
        self.read_only = [str(p) for p in replaced if not (p.is_relative_to(layout.workdir) or layout.covered(p))]

    def _watched(self, layout: Layout) -> None:
        if layout.disks:
            for name, text in disk_files().items():
                self._file(f"/run/watch/{name}", text, "0555" if name == "df" else "0444")
            self._arguments += ["--setenv", "PATH", f"/run/watch:{PATH}"]
        logs = sorted(set(layout.logs.values()))
        # In order, since a folder that is hidden may hold another that is named.
        for path in sorted([*logs, *hidden_in(logs, layout.private)]):
            if path in logs:
                self.bind(path, path, Access.FIXED)
            else:
                self.cover(path)
        shown = [*logs, *map(Path, _SYSTEM)]
        for named, real in sorted(layout.logs.items()):
            if not any(named.is_relative_to(path) or path.is_relative_to(named) for path in shown):
                shown.append(named)
                self._arguments += ["--symlink", str(real), str(named)]

    def bind(self, source: Path, target: Path, access: Access) -> None:
        # By descriptor, since another command that is running could swap a path for a link.
        descriptor = self._hold(os.open(source, os.O_PATH | os.O_NOFOLLOW))
        opened = Path(f"/proc/self/fd/{descriptor}")
        if opened.readlink() != source or source.is_symlink():
            raise ToolError(f"{source} changed while the sandbox was being built, so nothing was run.")
        self._arguments += ["--ro-bind-fd" if access is Access.FIXED else "--bind-fd", str(descriptor), str(target)]

    def cover(self, path: Path) -> None:
        if path.is_dir():
            self._arguments += ["--tmpfs", str(path)]
            self.read_only.append(str(path))
        else:
            # Devices are off on this mount, so opening it is refused.
            self._arguments += ["--ro-bind", os.devnull, str(path)]

    def finish(self) -> list[str]:
        return [*self._arguments, *(word for path in self.read_only for word in ("--remount-ro", path))]

    def _file(self, path: str, text: str, mode: str = "0644") -> None:
        os.pwrite(descriptor := self._hold(os.memfd_create(path)), text.encode(), 0)
        self._arguments += ["--perms", mode, "--file", str(descriptor), path]

    def _hold(self, descriptor: int) -> int:
        self._stack.callback(os.close, descriptor)
        self.descriptors.append(descriptor)
        return descriptor


def find_bubblewrap() -> Bubblewrap | str:
    """A bubblewrap that has been seen to work, or the reason that there is none."""
    if sys.platform != "linux":
        return "the sandbox needs Linux"
    program = shutil.which("bwrap")
    return _probe(program) if program else "bubblewrap is not installed"


@cache
def _probe(program: str) -> Bubblewrap | str:
    # Some containers allow the sandbox, but not the setting that forbids another one inside it.
    for extra in (["--disable-userns"], []):
        sandbox = Bubblewrap((program, *_ISOLATION.split(), *extra))
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
            job = Job("true", folder, Limits(), time.monotonic() + 20, None, threading.Event())
            try:
                launch = sandbox.prepare(Layout(folder, {}, [], [], Setup(folder)), job.limits, stack, [])
                ended = execute(job, launch)
            except (ToolError, OSError) as error:
                problem = str(error).rpartition("nothing was run: ")[2]
                continue
        if ended.exit_code == 0:
            return sandbox
        problem = ended.stderr
    return f"bubblewrap does not work here ({problem.strip()})"
