"""Which folders a command gets, given whom it runs for."""

from dataclasses import dataclass
from pathlib import Path

from toolcrib.core.folders import SHARED, folder_of
from toolcrib.core.tools import Setup

SHARED_AT = Path("/", SHARED)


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
