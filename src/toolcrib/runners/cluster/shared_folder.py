"""Making sure that every server and worker has the same `files/` folder."""

import secrets
from pathlib import Path

from toolcrib.core.errors import ToolcribError
from toolcrib.journal.key_value import KeyValueStore


async def require_shared(folder: Path, notes: KeyValueStore) -> None:
    """The first node leaves a mark in the folder and its name in the journal. The others have to find it."""
    try:
        if (name := await notes.get("files", "mark")) is None:
            folder.mkdir(exist_ok=True)
            (ours := folder / f".toolcrib-cluster-{secrets.token_hex(8)}").touch()
            if (name := await notes.first("files", "mark", ours.name)) != ours.name:
                ours.unlink()
        found = (folder / name).exists()
    except OSError as error:
        raise ToolcribError(f"The files folder {folder} cannot be used: {error.strerror}.") from None
    if not found:
        raise ToolcribError(
            f"{folder} is not the folder that the cluster's other nodes have, so they could not reach each other's "
            f"files. Mount one shared volume there on every node. If this is that volume, create the file {name} in it."
        )
