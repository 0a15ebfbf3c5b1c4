"""Reads in a dry run. The files that they make have no name on disk, so not even `kill -9` leaves one behind."""

import atexit
import shutil
import tempfile
import threading
from pathlib import Path
from typing import BinaryIO

from toolcrib.core.results import Result
from toolcrib.core.values import Json

_MAX_FILES = 64
_files: dict[tuple[str, Path], BinaryIO] = {}
_lock = threading.Lock()


def only_previewed(preview: Json, why: str) -> Result:
    """The result of a read that could not run without leaving something behind."""
    return Result.ok({"dry_run": True, "effect": "read", "approval": "allow", "preview": preview}, f"Dry run: {why}.")


def files(session_id: str) -> list[Path]:
    """Where the session's files would be."""
    with _lock:
        return [path for session, path in _files if session == session_id]


def keep_file(session_id: str, path: Path, file: BinaryIO) -> bool:
    """False where the name is taken. The oldest file makes room."""
    with _lock:
        if _files.setdefault((session_id, path), file) is not file:
            return False
        if len(_files) > _MAX_FILES:
            _files.pop(next(iter(_files))).close()
        return True


def read_file(session_id: str, path: Path) -> BinaryIO | None:
    with _lock:
        if (file := _files.get((session_id, path))) is None:
            return None
        # A copy, since readers of one descriptor would share its position.
        file.seek(0)
        shutil.copyfileobj(file, copy := tempfile.TemporaryFile())  # noqa: SIM115
    copy.seek(0)
    return copy


@atexit.register
def _close() -> None:
    for file in _files.values():
        file.close()
