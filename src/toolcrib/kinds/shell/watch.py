"""`watch`: what a command may read of the machine itself, which is the state of its disks and named log folders."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from toolcrib.core.errors import SettingError, ToolError
from toolcrib.core.settings import Settings, TextList
from toolcrib.core.tools import Setup
from toolcrib.kinds.shell.layout import MAX_ENTRIES, SYSTEM, is_secret_name, secret_paths, traversed

_DF_SECONDS = 3


class Watch(Settings):
    """What commands may read of the machine."""

    system: bool = False
    """Show the machine's load, memory and disks, to `uptime`, `free` and `df`."""
    logs: TextList = []
    """Folders of log files, which commands can read and cannot change."""

    def __bool__(self) -> bool:
        return self.system or bool(self.logs)


def log_folders(watch: Watch, workdir: Path, setup: Setup, outboxes: Sequence[Path]) -> dict[Path, Path]:
    """The real folder for each one that is named."""
    found, secret = {}, [Path(os.path.realpath(path)) for path in secret_paths(setup)]
    private = [setup.state_folder, setup.files_folder, *outboxes, workdir, *SYSTEM, Path("/dev")]
    for index, written in enumerate(watch.logs):
        if not written.strip() or not written.isprintable():
            raise SettingError("a log folder needs a path, such as /var/log/nginx.", "watch", "logs", index)
        named = setup.root.resolve() / os.path.expanduser(written)  # noqa: PTH111
        real, problem = Path(os.path.realpath(named)), ""
        inside = [path for path in private if real.is_relative_to(os.path.realpath(path))]
        if not os.path.isdir(real):  # noqa: PTH112
            problem = "is a file; name its folder" if os.path.lexists(real) else "does not exist"
        elif not os.access(real, os.R_OK | os.X_OK):
            problem = "cannot be read by the account that Toolcrib runs as"
        elif inside:
            problem = "lies in the workdir" if inside[0] == workdir else f"lies in {inside[0]}, which is not for logs"
        elif any(step.is_relative_to(p) for step in traversed(named) for p in (workdir, setup.files_folder.resolve())):
            problem = "leads through a folder in which a command could redirect it"
        elif (
            real in (*secret, setup.root.resolve(), Path("/home"), Path("/tmp"))
            or any(real in folder.parents for folder in SYSTEM)
            or os.path.lexists(real / ".toolcrib")
        ):
            problem = "is too wide; name a folder that holds only logs"
        if problem:
            raise SettingError(f'the log folder "{written}" {problem}.', "watch", "logs", index)
        found[Path(os.path.normpath(named))] = real
    return found


def describe(watch: Watch, logs: Sequence[Path], sandboxed: bool) -> str:
    """For the model."""
    text = " uptime, free -h and df -h show this machine's load, memory and disks." if watch.system else ""
    text += f" Its logs are in {', '.join(map(str, logs))}{' (read-only)' * sandboxed}." if logs else ""
    return f"{text} Its processes, users and other files are out of sight." if text and sandboxed else text


def hidden_in(logs: Sequence[Path], private: Sequence[Path]) -> Iterator[Path]:
    """What the log folders hold besides logs. A symbolic link is harmless: it leads only where the sandbox does."""
    waiting, count, secret = list(logs), 0, set(private)
    names: dict[tuple[int, int, int], list[Path]] = {}
    for folder in waiting:
        with os.scandir(folder) as entries:
            for entry in entries:
                if (count := count + 1) > MAX_ENTRIES:
                    raise ToolError(f"The log folders hold over {MAX_ENTRIES:,} entries, so nothing was run.")
                if entry.is_symlink() or (path := Path(entry.path)) in logs:
                    continue
                if path in secret or is_secret_name(entry.name) or entry.name.endswith(".env"):
                    yield path
                elif entry.is_file():
                    # Rotation may have just removed it.
                    with suppress(FileNotFoundError):
                        status = entry.stat()
                        names.setdefault((status.st_dev, status.st_ino, status.st_nlink), []).append(path)
                elif entry.is_dir() and _is_plain_folder(path):
                    waiting.append(path)
                else:
                    # A socket or a pipe takes writes even on a read-only mount.
                    yield path
    # A hard link to a file elsewhere could be any file.
    yield from (path for (_, _, links), paths in names.items() if len(paths) < links for path in paths)


def _is_plain_folder(path: Path) -> bool:
    """Not one that cannot be looked through, another workspace, or a mount, which could be a /proc."""
    return os.access(path, os.R_OK | os.X_OK) and not os.path.lexists(path / ".toolcrib") and not path.is_mount()


def disk_files() -> dict[str, str]:
    """A `df` for the sandbox, and the tables that it prints from.

    The real one would report the sandbox's mounts, and a disk cannot be mounted there without showing its files.
    """
    files = {"df": Path(__file__).with_name("df.sh").read_text()}
    for name, option in (("blocks", "-PTk"), ("inodes", "-PTi")):
        # A network disk that is down never answers. The sandbox's `df` then says that it has no figures.
        with suppress(OSError, subprocess.TimeoutExpired):
            done = subprocess.run(["df", option], capture_output=True, timeout=_DF_SECONDS, env={"PATH": os.defpath})
            files[name] = done.stdout.decode(errors="replace")
    return files
