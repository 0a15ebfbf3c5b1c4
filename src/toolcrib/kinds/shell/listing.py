"""A bounded listing of the working folder, to tell afterwards which files a command created."""

import os
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MAX_ENTRIES = 20_000
_NOT_ENTERED = (".git", ".toolcrib", ".venv", "node_modules")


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
