"""A staging copy of a folder in which some names are off limits.

A mount can cover a file, but it cannot cover a link, or stop a name from being created. So the command gets a
scratch folder that holds hard links to the ordinary files, and its changes are carried over when it has ended.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

from toolcrib.kinds.shell.layout import Access, Layout, python_files

_PREFIX = ".toolcrib-shell-"


class StagingFolder:
    def __init__(self, folder: Path, layout: Layout) -> None:
        self._folder, self._layout = folder, layout
        self._linked: dict[str, int] = {}
        self.mounts: dict[Path, Access] = {}
        """The real entries to mount inside it."""
        # Inside the folder, because hard links and renames need one file system.
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=folder))
        for entry in folder.iterdir():
            if not entry.name.startswith(_PREFIX) and (access := layout.of(entry)) < Access.HIDDEN:
                with suppress(FileNotFoundError):
                    self._show(entry, access)

    def _show(self, entry: Path, access: Access) -> None:
        copy = self.path / entry.name
        if entry.is_symlink():
            copy.symlink_to(entry.readlink())
        elif entry.is_dir():
            is_code = self._layout.may_hold_code(entry) and any(python_files(entry))
            self.mounts[entry] = Access.FIXED if is_code else max(access, Access.PINNED)
        elif entry.is_file() and access is Access.FIXED:
            self.mounts[entry] = access
        elif entry.is_file():
            try:
                os.link(entry, copy, follow_symlinks=False)
                self._linked[entry.name] = copy.lstat().st_ino
            except OSError:
                self.mounts[entry] = Access.PINNED

    def apply(self, blocked: list[str]) -> None:
        """Apply what the command did to the real folder, and add to `blocked` what was not let through."""
        for folder, access in self.mounts.items():
            if access is Access.PINNED and self._layout.may_hold_code(folder) and folder.is_dir():
                _quarantine(folder, blocked)
        self.path.chmod(0o700)
        left = {made.name: made for made in self.path.iterdir() if self._folder / made.name not in self.mounts}
        for name, made in left.items():
            real = self._folder / name
            if made.is_symlink():
                if not (real.is_symlink() and real.readlink() == made.readlink()):
                    blocked.append(f"the link {name} was not kept")
            elif made.lstat().st_ino != self._linked.get(name) and (made.is_file() or made.is_dir()):
                self._keep(made, real, blocked)
        for name in self._linked.keys() - left.keys():
            with suppress(FileNotFoundError):
                if (self._folder / name).lstat().st_ino == self._linked[name]:
                    (self._folder / name).unlink()
        shutil.rmtree(self.path)

    def _keep(self, made: Path, real: Path, blocked: list[str]) -> None:
        if self._layout.of(real) > Access.OPEN or real.is_symlink() or real.is_dir():
            # Under another name, since it may be the only copy of a file that was moved.
            names = (self._folder / f"{real.name.lstrip('.')[:50]}{n or ''}.blocked" for n in count())
            real = next(path for path in names if not os.path.lexists(path))
            blocked.append(f"{made.name} was saved as {real.name}")
        elif made.is_dir():
            if self._layout.may_hold_code(real):
                _quarantine(made, blocked)
            real.unlink(missing_ok=True)
        made.replace(real)


def _quarantine(folder: Path, blocked: list[str]) -> None:
    """Python files in a folder of the workspace could be imported in place of a library."""
    status = folder.lstat()
    if status.st_uid == os.getuid() and status.st_mode & 0o700 != 0o700:
        # Python imports from a folder that cannot be listed.
        folder.chmod(status.st_mode | 0o700)
    for name, parent in python_files(folder):
        os.rename(name, f"{name}.blocked", src_dir_fd=parent, dst_dir_fd=parent)
        blocked.append(f"{name} under {folder.name}/ was saved as {name}.blocked (scripts belong in files/)")
