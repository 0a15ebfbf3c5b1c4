"""From one `files/` for everybody to a folder for each person, once for each journal.

The plan is stored before a file is touched, and each of its steps can be done twice. So a process that starts after a
crash, or beside another, carries out the same plan.
"""

import errno
import json
import os
import secrets
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from toolcrib.core.errors import ToolcribError, ToolError
from toolcrib.core.folders import PEOPLE, folder_of, lent_to
from toolcrib.core.threads import in_thread
from toolcrib.core.values import Json, JsonObject
from toolcrib.journal.database import Database, Statement
from toolcrib.kinds.files import find_file, numbered
from toolcrib.manifest import Manifest

_NOTE = "topic = 'files' AND name = 'migration'"
_DONE = "done"
_WHATSAPP = "whatsapp:webhook"
_SET_DATA = "UPDATE events SET data = ? WHERE run_id = ? AND sequence = ?"
_FORGET = "DELETE FROM files WHERE name = ? AND run_id = ?"
_CREDIT = "INSERT INTO files (name, run_id) VALUES (?, ?)"


class Transfer(NamedTuple):
    source: str
    target: str
    """Both as the journal names files: from the workspace's folder."""
    lent_to: str = ""
    """The run that gets a copy; empty for a move."""


@dataclass(frozen=True, slots=True)
class Claim:
    """A call's word that it made a file."""

    run_id: str
    sequence: int
    ended: float
    data: JsonObject

    @property
    def began(self) -> float:
        return self.ended - float(self.data.get("seconds", 0))


async def migrate(database: Database, manifest: Manifest) -> None:
    if database.blank or (stored := await _stored(database)) == _DONE:
        return
    root = manifest.path.parent.resolve()
    people, starts = await _people(database)
    spans = await database.read("SELECT id, created, updated FROM runs") if people else []
    history = _History(manifest, people, await _claims(database) if people else {}, spans)
    if stored is None:
        waiting = await _waiting(database) if people else []
        plan = await in_thread(partial(history.plan, waiting))
        insert = "INSERT INTO notes (topic, name, value) VALUES ('files', 'migration', ?) ON CONFLICT DO NOTHING"
        await database.write([(insert, (json.dumps(plan),))], durable=bool(plan))
        if (stored := await _stored(database)) == _DONE:
            return
    transfers = [Transfer(*item) for item in json.loads(stored or "[]")]
    try:
        await in_thread(partial(_carry_out, root, transfers))
    except OSError as error:
        raise ToolcribError(
            f"People's files cannot be moved to their own folders in files/{PEOPLE}/: {error}. "
            "Nothing is lost. Mend that and start again."
        ) from None
    done: Statement = (f"UPDATE notes SET value = ? WHERE {_NOTE}", (_DONE,))
    await database.write([*starts, *history.corrections(transfers), done], durable=bool(people))


async def _stored(database: Database) -> str | None:
    rows = await database.read(f"SELECT value FROM notes WHERE {_NOTE}")
    return rows[0][0] if rows else None


async def _people(database: Database) -> tuple[dict[str, str], list[Statement]]:
    """Whom each run of a user key or a sender was for, where it does not say, and the statements that make it say."""
    rows = await database.read(
        "SELECT e.run_id, r.owner, e.data FROM events e JOIN runs r ON r.id = e.run_id WHERE e.sequence = 1 "
        "AND (r.owner = ? OR r.owner IN (SELECT name FROM keys WHERE role = 'user'))",
        _WHATSAPP,
    )
    people, starts = {}, list[Statement]()
    for run_id, owner, text in rows:
        start = json.loads(text)
        sender = start.get("client", {}).get("phone") if start["agent"] else None
        if "person" not in start and (sender or owner != _WHATSAPP):
            people[run_id] = f"{owner}:{sender}" if owner == _WHATSAPP else owner
            starts.append((_SET_DATA, (json.dumps(start | {"person": people[run_id]}), run_id, 1)))
            starts.append(("UPDATE runs SET person = ? WHERE id = ?", (people[run_id], run_id)))
            starts.append(("UPDATE audit SET person = ? WHERE run_id = ?", (people[run_id], run_id)))
    return people, starts


async def _claims(database: Database) -> dict[str, list[Claim]]:
    """By file, oldest first."""
    rows = await database.read(
        "SELECT run_id, sequence, time, data FROM events WHERE run_id IN (SELECT run_id FROM files) "
        "AND data LIKE ? ORDER BY position",
        '%"files":%',
    )
    claims = defaultdict(list)
    for run_id, sequence, time, text in rows:
        claim = Claim(run_id, sequence, time, json.loads(text))
        for name in claim.data.get("files", ()):
            claims[name].append(claim)
    return claims


async def _waiting(database: Database) -> list[tuple[str, JsonObject]]:
    rows = await database.read(
        "SELECT e.run_id, e.data FROM events e JOIN pending p ON p.run_id = e.run_id AND p.sequence = e.sequence "
        "WHERE p.open = 1"
    )
    return [(run_id, json.loads(text)["pending"]) for run_id, text in rows]


class _History:
    """Who made which file, by the journal."""

    def __init__(
        self, manifest: Manifest, people: dict[str, str], claims: dict[str, list[Claim]], spans: list[Any]
    ) -> None:
        """`spans` has each run's id, start and last change."""
        self._root = manifest.path.parent.resolve()
        self._files = (self._root / "files").resolve()
        self._people, self._claims, self._spans = people, claims, spans
        self._taken: set[str] = set()
        self._workdirs = {
            f"{name}.run": (self._root / Path(entry.config.model_dump()["workdir"]).expanduser()).resolve()
            for name, entry in manifest.tools.items()
            if entry.config and entry.config.kind == "shell"
        }

    def plan(self, waiting: list[tuple[str, JsonObject]]) -> list[Transfer]:
        # Those in files/ first, so that they keep the names that waiting calls know them by.
        names = sorted(self._claims, key=lambda name: self._files not in _path(self._root, name).parents)
        moves = [move for name in names if (move := self._move(name))]
        loans = (loan for run_id, item in waiting if run_id in self._people for loan in self._loans(run_id, item))
        return [*moves, *{loan.target: loan for loan in loans}.values()]

    def corrections(self, transfers: list[Transfer]) -> Iterator[Statement]:
        """A moved file is its person's alone, and nobody keeps a claim to a file that is another's."""
        moved = {source: target for source, target, borrower in transfers if not borrower}
        files: dict[tuple[str, int], tuple[Claim, dict[str, str | None]]] = {}
        for name, claims in self._claims.items():
            person, stays = self._person_of(name), self._files not in _path(self._root, name).parents
            for claim in (claim for claim in claims if name in moved or claim.run_id in self._people):
                new = moved.get(name, name if stays else None) if self._people.get(claim.run_id) == person else None
                files.setdefault((claim.run_id, claim.sequence), (claim, {}))[1][name] = new
                yield from [(_FORGET, (name, claim.run_id)), *([(_CREDIT, (new, claim.run_id))] if new else [])]
        for claim, changes in files.values():
            names = [new for name in claim.data["files"] if (new := changes.get(name, name))]
            yield _SET_DATA, (json.dumps(claim.data | {"files": names}), claim.run_id, claim.sequence)
        for _, target, borrower in transfers:
            yield from [(_FORGET, (target, borrower)), (_CREDIT, (target, borrower))] if borrower else []

    def _person_of(self, name: str) -> str | None:
        """Empty for the operator, and None where the journal cannot tell."""
        if name not in self._claims:
            return ""
        return self._people.get(maker.run_id, "") if (maker := self._maker(self._claims[name])) else None

    def _move(self, name: str) -> Transfer | None:
        path, maker = _path(self._root, name), self._maker(self._claims[name])
        if not maker or maker.run_id not in self._people or path.resolve() != path or not path.is_file():
            return None
        top = self._files if self._files in path.parents else self._workdirs.get(_tool(maker))
        # In another workdir, a file that has been changed since may be the operator's work by now.
        if top is None or top not in path.parents or (top != self._files and path.stat().st_mtime > maker.ended):
            return None
        if self._overwritten(path.stat().st_mtime, maker):
            return None
        wanted = folder_of(self._files, self._people[maker.run_id]) / path.relative_to(top)
        free = (one for one in numbered(wanted) if not os.path.lexists(one) and str(one).lower() not in self._taken)
        self._taken.add(str(target := next(free)).lower())
        return Transfer(name, os.path.relpath(target, self._root))

    def _overwritten(self, changed: float, maker: Claim) -> bool:
        """Whether it last changed while a run of someone else's was going, and so may hold their data."""
        going = (run_id for run_id, began, ended in self._spans if began <= changed <= ended)
        return changed > maker.ended and any(self._people.get(one) != self._people[maker.run_id] for one in going)

    def _maker(self, claims: list[Claim]) -> Claim | None:
        """A shell claimed whatever appeared while it ran. Where only that says whose a file is, it must be alone."""
        last = [claim for claim in claims if claim.ended >= claims[-1].began]
        sure = [claim for claim in last if not self._by_a_shell(claim)]
        if sure or len({self._people.get(claim.run_id) for claim in last}) == 1:
            return (sure or last)[-1]
        return None

    def _by_a_shell(self, claim: Claim) -> bool:
        result = claim.data.get("data")
        return _tool(claim) in self._workdirs or (isinstance(result, dict) and "exit_code" in result)

    def _loans(self, run_id: str, item: JsonObject) -> Iterator[Transfer]:
        """The operator's files that a waiting call is to send. Only its session's tools find the copies."""
        folder = lent_to(self._files, self._people[run_id], item["session_id"])
        if '"sha256"' not in json.dumps(item["preview"]):
            return
        shown = json.dumps(item["preview"], ensure_ascii=False)
        for name in {part for text in _texts(item["arguments"]) for part in (text, *text.split(","))}:
            with suppress(ToolError):
                source = os.path.relpath(path := find_file(self._files, name), self._root)
                if path.name in shown and self._person_of(source) == "":
                    yield Transfer(source, os.path.relpath(folder / path.relative_to(self._files), self._root), run_id)


def _tool(claim: Claim) -> str:
    return str(claim.data.get("tool") or claim.data.get("pending", {}).get("tool"))


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _texts(item)


def _path(root: Path, name: str) -> Path:
    return Path(os.path.normpath(root / name))


def _carry_out(root: Path, transfers: list[Transfer]) -> None:
    changed: set[Path] = set()
    for transfer in transfers:
        source, target = _path(root, transfer.source), _path(root, transfer.target)
        if target.parent.resolve() != target.parent:
            raise OSError(f"{target.parent} leads through a link")
        # Another process is ahead of this one.
        with suppress(FileNotFoundError):
            if not os.path.lexists(target) and source.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                (_copy if transfer.lent_to else _move)(source, target)
                changed |= {source.parent, *target.parents[: len(Path(transfer.target).parts)]}
    # Before the journal says that it is done. Windows cannot open a folder.
    for folder in changed:
        with suppress(OSError):
            _sync(folder)


def _move(source: Path, target: Path) -> None:
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy(source, target)
        _sync(target.parent)
        source.unlink()


def _copy(source: Path, target: Path) -> None:
    shutil.copy2(source, whole := target.with_name(f".partial-{secrets.token_hex(8)}"))
    with suppress(OSError):
        _sync(whole)
    whole.replace(target)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
