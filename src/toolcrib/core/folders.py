"""The state folder, and the names of the folders in `files/`."""

import hashlib
import re
from pathlib import Path

PEOPLE = "people"
SHARED = "shared"


def folder_of(files: Path, person: str) -> Path:
    """A person's own folder. The operator, who has the empty name, has all of `files`."""
    if not person:
        return files
    # The label is for whoever lists the folder, and stops short of a sender's number or address.
    label = re.sub(r"[^a-z0-9]+", "-", person.partition(":")[0].lower()).strip("-")[:32] or "key"
    return files / PEOPLE / f"{label}-{_digest(person)}"


def lent_to(files: Path, person: str, session_id: str) -> Path:
    """Copies of the operator's files that a session was waiting to send when people got folders of their own."""
    return files / PEOPLE / f".lent-{_digest(person)}-{_digest(session_id)}"


def top_of(folder: Path) -> Path:
    """`files/`, given that or a person's folder."""
    return folder.parent.parent if folder.parent.name == PEOPLE and folder.name != "files" else folder


def make_state_folder(folder: Path) -> None:
    if not folder.is_dir():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (ignore := folder / ".gitignore").exists():
        folder.chmod(0o700)
        ignore.write_text("*\n")


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode("utf-8", "surrogatepass")).hexdigest()[:16]
