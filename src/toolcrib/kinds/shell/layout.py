"""Which folders a command gets, and which parts of them it must not see or change."""

import json
import os
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from ruamel.yaml import YAML

from toolcrib.core.errors import SettingError, Unavailable
from toolcrib.core.folders import SHARED, folder_of
from toolcrib.core.tools import Setup
from toolcrib.core.variables import VARIABLE, value_of

SHARED_AT = Path("/", SHARED)
MAX_ENTRIES = 20_000
_NOT_ENTERED = (".git", ".toolcrib", ".venv", "node_modules")
_MODULE = re.compile(r"""\b(?:class_path|function)["']?\s*:\s*["']?(\w+)[.:]""")
_PYTHON = (".py", ".pyc", ".pyd", ".so", ".pth")
_RUN_BY_NAME = re.compile(
    r"(gnu)?makefile|justfile|dockerfile|(docker-)?compose.*\.ya?ml|(pyproject|uv)\.toml|uv\.lock|setup\.cfg"
    r"|(tox|pytest)\.ini|requirements.*\.txt|package\.json|node_modules|__pycache__|.*\.(dist-info|egg-info)"
)
SYSTEM = [Path(name) for name in ("/proc", "/sys", "/etc", "/boot", "/usr/bin", "/usr/sbin", "/usr/lib")]


@dataclass(frozen=True, slots=True)
class View:
    own: Path
    """The one folder that the command could change."""
    own_at: Path
    """Where the sandbox shows that. A person's stands in the place of `files/`, which is so out of reach."""
    start: Path
    """Where the command starts in the sandbox."""
    real_start: Path
    note: str = ""


def view_of(workdir: Path, setup: Setup, person: str, read_only: bool) -> View:
    if not person:
        return View(workdir, workdir, workdir, workdir)
    files = setup.files_folder.resolve()
    own, shared = folder_of(files, person), files / SHARED
    if workdir.is_relative_to(files) and not workdir.is_relative_to(shared):
        own /= workdir.relative_to(files)
        return View(own, workdir, workdir, own)
    # Any other folder is the operator's. What one person wrote there, the next could read.
    shown = SHARED_AT / workdir.relative_to(shared) if workdir.is_relative_to(shared) else workdir
    if read_only:
        return View(own, files, shown, workdir)
    note = f"{shown} is read-only, and {files} is the folder to write in."
    if setup.root.resolve().is_relative_to(workdir):
        return View(own, files, workdir, workdir, note)
    return View(own, files, files, own, f"{note} Commands start there.")


@dataclass(frozen=True, slots=True)
class Listing:
    entries: list[os.DirEntry[str]]
    complete: bool

    def files(self) -> dict[str, int]:
        """The inode of each, by path."""
        return {entry.path: entry.inode() for entry in self.entries if entry.is_file(follow_symlinks=False)}


def list_tree(folder: Path, but: Path) -> Listing:
    """`but` is not entered: the people's folders, where other runs make files meanwhile."""
    entries: list[os.DirEntry[str]] = []
    waiting = deque([str(folder)])
    while waiting:
        with suppress(OSError), os.scandir(waiting.popleft()) as found:
            for entry in found:
                if len(entries) == MAX_ENTRIES:
                    return Listing(entries, complete=False)
                entries.append(entry)
                skipped = entry.name in _NOT_ENTERED or entry.name.startswith(".toolcrib-")
                if entry.is_dir(follow_symlinks=False) and not skipped and entry.path != str(but):
                    waiting.append(entry.path)
    return Listing(entries, complete=True)


def created_since(before: Listing, folder: Path, but: Path) -> list[Path]:
    """These are deleted with the session, so in doubt there are none."""
    if not before.complete:
        return []
    old, new = before.files(), list_tree(folder, but).files()
    # After `mv` or `gzip`, a new name holds the only copy of something that was there before.
    if old.keys() - new.keys():
        return []
    kept = set(old.values())
    return [Path(path) for path in sorted(new.keys() - old.keys()) if new[path] not in kept]


class Access(IntEnum):
    OPEN = 0
    PINNED = 1
    """A folder that can be written in, but not moved or removed."""
    FIXED = 2
    HIDDEN = 3


@dataclass(frozen=True, slots=True)
class Layout:
    workdir: Path
    access: dict[Path, Access]
    """For paths in the working folder, which may be links or not exist."""
    code_roots: list[Path]
    """Folders in it from which Python imports."""
    private: list[Path]
    """What stays out of sight should it lie in a system folder, as a workspace in /usr/src/app does."""
    setup: Setup
    read_only: bool = False
    over: Sequence[tuple[Path, Path, Access]] = ()
    """Folders that are mounted last, each with the path that it covers."""
    start: Path | None = None
    """Where the command starts, if not in the working folder."""
    logs: Mapping[Path, Path] = field(default_factory=dict)
    """Folders to show read-only, by the path that the manifest gives."""
    disks: bool = False

    def covered(self, path: Path) -> bool:
        return any(path.is_relative_to(target) for _, target, _ in self.over)

    def of(self, path: Path) -> Access:
        by_name = _by_name(path.name, self.setup) if path.parent in self.code_roots else Access.OPEN
        return max(by_name, self.access.get(path, Access.OPEN))

    def may_hold_code(self, folder: Path) -> bool:
        if folder.parent not in self.code_roots or not folder.name.isidentifier():
            return False
        return folder != self.setup.files_folder.resolve() and not self.setup.root.resolve().is_relative_to(folder)

    def inherited(self, path: Path) -> Access:
        return max((self.of(parent) for parent in path.parents if self.workdir in parent.parents), default=Access.OPEN)


def open_workdir(written: str, setup: Setup) -> Path:
    asked = setup.root.absolute() / Path(written).expanduser()
    workdir, root = Path(os.path.realpath(asked)), setup.root.resolve()
    off_limits = [setup.state_folder, *_tool_modules(setup), Path(__file__).parents[2], *SYSTEM]
    off_limits += [
        p for p in (workdir, *workdir.parents) if p.name == ".git" or (_is_venv(p) and p not in root.parents)
    ]
    if workdir in _homes() or any(workdir in folder.parents for folder in SYSTEM):
        raise SettingError(f'{workdir} is too wide for "workdir"; give it a folder such as files.', "workdir")
    for folder in off_limits:
        if workdir.is_relative_to(folder.resolve()):
            raise SettingError(f'"workdir" cannot be in {folder}, which is used outside the sandbox.', "workdir")
    if any(step.is_symlink() and setup.files_folder.resolve() in step.parents for step in traversed(asked)):
        raise SettingError('"workdir" leads through a link in files/, which a command could redirect.', "workdir")
    # The first command makes it, so that a dry run does not.
    nearest = next(path for path in (workdir, *workdir.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and (nearest == workdir or os.access(nearest, os.W_OK))):
        raise Unavailable(f"The folder {workdir} cannot be made: {nearest} is not a folder that can be written in.")
    return workdir


def outboxes(setup: Setup) -> list[Path]:
    """The folders in which the manifest's `email` entries keep everybody's messages, under any profile."""
    found, load = [], json.loads if setup.manifest.suffix == ".json" else YAML(typ="base").load
    waiting = [load(setup.manifest.read_bytes())] if setup.manifest.is_file() else []
    for node in waiting:
        if isinstance(node, dict) and isinstance(written := node.get("outbox"), str):
            found.append(VARIABLE.sub(lambda match: value_of(match, setup.variables) or "", written))
        waiting += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return [setup.root.resolve() / name for name in found if name]


def plan_layout(workdir: Path, setup: Setup, listing: Listing, hidden: Sequence[Path]) -> Layout:
    root = setup.root.resolve()
    search_path = [Path(entry).resolve() for entry in sys.path]
    roots = [*_import_roots(setup), *(path for path in search_path if path == workdir or path in root.parents)]
    secret = [*secret_paths(setup), *hidden]
    programs = [Path(sys.prefix), Path(sys.executable).parent, Path(__file__).parents[2], *search_path]
    programs += [Path(folder) for folder in os.get_exec_path()]
    code = [path.absolute() for path in programs if os.path.exists(path) and not root.is_relative_to(path.resolve())]  # noqa: PTH110
    code += _linked_code(setup)
    access: dict[Path, Access] = {}
    for paths, wanted in (([*code, *_tool_modules(setup)], Access.FIXED), (secret, Access.HIDDEN)):
        for path in paths:
            *way, end = traversed(path)
            steps = [(step, Access.FIXED if os.path.islink(step) else Access.PINNED) for step in way]  # noqa: PTH114
            for step, needed in (*steps, (end, wanted)):
                if workdir in step.parents:
                    access[step] = max(needed, access.get(step, Access.OPEN))
    if not workdir.is_relative_to(setup.files_folder.resolve()):
        access = dict(_foreign(listing)) | access
    private = [Path(os.path.realpath(path)) for path in (*_import_roots(setup), *secret)]
    return Layout(workdir, access, [path for path in roots if path.is_relative_to(workdir)], private, setup)


def secret_paths(setup: Setup) -> list[Path]:
    root = setup.root.resolve()
    # Git's history holds the manifest too.
    history = [folder / ".git" for folder in (root, *root.parents) if os.path.lexists(folder / ".git")]
    return [setup.manifest.absolute(), root / ".env", *root.glob(".env.*"), root / ".toolcrib", *_homes(), *history]


def is_secret_name(name: str) -> bool:
    # Editors leave copies such as toolcrib.yaml~ about.
    return name.lower().startswith((".", "toolcrib.y", "toolcrib.json"))


def python_files(folder: Path) -> Iterator[tuple[str, int]]:
    """The importable files near the top of a folder, each as a name and its open parent."""
    with suppress(OSError):
        for path, folders, files, descriptor in os.fwalk(folder):
            deep = len(Path(path).parts) - len(folder.parts) >= 3
            folders[:] = [name for name in folders if name.isidentifier() and not deep]
            yield from ((name, descriptor) for name in files if name.lower().endswith((*_PYTHON, "pyvenv.cfg")))


def _by_name(name: str, setup: Setup) -> Access:
    name = name.lower()
    if is_secret_name(name) or name.lstrip("#").startswith(setup.manifest.name.lower()):
        return Access.HIDDEN
    return Access.FIXED if name.endswith(_PYTHON) or _RUN_BY_NAME.fullmatch(name) else Access.OPEN


def _foreign(listing: Listing) -> Iterator[tuple[Path, Access]]:
    """The like of other projects in the folder, and sockets, which lead out of any sandbox."""
    for entry in listing.entries:
        if entry.is_symlink():
            continue
        is_env = entry.name.startswith(".env.") and entry.name != ".env.example"
        if is_env or entry.name in (".env", ".toolcrib") or not (entry.is_file() or entry.is_dir()):
            yield Path(entry.path), Access.HIDDEN
        elif entry.name in (".git", ".venv"):
            yield Path(entry.path), Access.FIXED


def traversed(path: Path) -> list[Path]:
    """Every entry that opening `path` passes, links included, up to the last one or the first that is missing."""
    waiting, here, passed = list(reversed(path.parts)), Path("/"), list[Path]()
    while waiting and len(passed) < 1000:
        part = waiting.pop()
        passed.append(entry := here.parent if part == ".." else here / part)
        if not os.path.lexists(entry):
            break
        if entry.is_symlink():
            waiting += reversed(entry.readlink().parts)
        else:
            here = entry
    return passed


def _import_roots(setup: Setup) -> list[Path]:
    root = setup.root.resolve()
    return [root, root.parent] if root.name == "config" else [root]


def _tool_modules(setup: Setup) -> list[Path]:
    """Where the manifest's Python tools are, or would be if somebody wrote them."""
    text = setup.manifest.read_text(errors="replace") if setup.manifest.is_file() else ""
    names = set(_MODULE.findall(text))
    return [root / f"{name}{suffix}" for root in _import_roots(setup) for name in names for suffix in ("", ".py")]


def _linked_code(setup: Setup) -> list[Path]:
    links = [entry for root in _import_roots(setup) for entry in root.glob("*") if entry.is_symlink()]
    packages = [link for link in links if link.name.isidentifier() and link.name != setup.files_folder.name]
    modules = [link for link in links if link.name.endswith(_PYTHON)]
    return modules + [link for link in packages if any(python_files(Path(os.path.realpath(link))))]


def _is_venv(folder: Path) -> bool:
    return os.path.lexists(folder / "pyvenv.cfg") and os.path.lexists(folder / "bin" / "python")


def _homes() -> list[Path]:
    import pwd

    homes = [os.environ.get("HOME", "")]
    with suppress(KeyError):
        homes.append(pwd.getpwuid(os.getuid()).pw_dir)
    # Service accounts have homes such as /nonexistent and /usr/sbin.
    found = [Path(home).resolve() for home in homes if home and os.path.isdir(home)]  # noqa: PTH112
    return [home for home in found if home not in SYSTEM]
