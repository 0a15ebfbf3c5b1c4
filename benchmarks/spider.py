"""Execution accuracy on Spider, through an agent with a `sql` tool under default settings.

An item is right when the run completes and the last query that worked returns the gold query's rows: in the same
order where that has ORDER BY, with the columns in any order. The tune part is four databases, and the report part is
the other five. `without_doubt` gives the share of runs that completed with no doubt, and the score among those.
For the baseline, run it again with --calling native.
"""

import argparse
import asyncio
import json
import re
import sqlite3
import statistics
import tempfile
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby, permutations
from operator import itemgetter
from pathlib import Path
from typing import Any

import real_model
import reporting

from toolcrib import Run, Workspace

TUNE = ("concert_singer", "pets_1", "car_1", "museum_visit")
QUESTIONS = {"en": "questions.jsonl", "pt": "questions.pt.jsonl"}
Rows = list[tuple[object, ...]]
_MOST_INSTRUCTIONS = 50_000_000


@dataclass(frozen=True)
class Scored:
    right: bool
    without_doubt: bool
    gold_has_rows: bool
    seconds: float


def rows_of(database: Path, sql: str) -> Rows | None:
    with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as connection:
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        connection.set_authorizer(lambda action, *_: sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else 0)
        connection.set_progress_handler(lambda: True, _MOST_INSTRUCTIONS)
        try:
            return connection.execute(sql).fetchall()
        except sqlite3.Error:
            return None


def matches(database: Path, sql: str, gold: str) -> bool:
    found, wanted = rows_of(database, sql) if sql else None, rows_of(database, gold)
    if found is None or wanted is None or len(found) != len(wanted) or (found and len(found[0]) != len(wanted[0])):
        return False
    arrange = list if re.search(r"(?i)order\s+by", gold) else Counter
    orders = permutations(range(len(wanted[0]))) if wanted and len(wanted[0]) <= 6 else [None]
    return any(
        arrange(row if order is None else tuple(row[n] for n in order) for row in found) == arrange(wanted)
        for order in orders
    )


def final_query(run: Run) -> str:
    worked = [call for call in run.calls if call.success and call.tool == "db.query"]
    return worked[-1].arguments["sql"] if worked and run.status == "completed" else ""


def chosen_items(options: argparse.Namespace) -> list[dict[str, str]]:
    """By database, so that the model reads each schema once."""
    lines = (options.data / QUESTIONS[options.language]).read_text(encoding="utf-8").splitlines()
    every = map(json.loads, lines)
    part = [item for item in every if options.part in ("all", "tune" if item["db_id"] in TUNE else "report")]
    return sorted(reporting.take(part, options), key=itemgetter("db_id"))


def totals(scored: list[Scored]) -> dict[str, Any]:
    sure = [one.right for one in scored if one.without_doubt]
    # Any query that finds nothing matches a gold query that finds nothing.
    with_rows = [one.right for one in scored if one.gold_has_rows]
    return reporting.share([one.right for one in scored]) | {
        "without_doubt": {"share": round(len(sure) / len(scored), 4), **reporting.share(sure)},
        "gold_has_rows": {"n": len(with_rows), "right": sum(with_rows)},
        "median_seconds": round(statistics.median(one.seconds for one in scored), 1),
    }


async def attempt(crib: Workspace, database: Path, item: dict[str, str]) -> tuple[Scored, Run]:
    began = time.monotonic()
    run = await crib.run("expert", item["question"])
    seconds = time.monotonic() - began
    right = matches(database, final_query(run), item["query"])
    sure = run.status == "completed" and not run.doubt
    return Scored(right, sure, bool(rows_of(database, item["query"])), seconds), run


async def measure(options: argparse.Namespace) -> None:
    items, scored = chosen_items(options), []
    if not items:
        raise SystemExit(f'{options.data} has no items in the part "{options.part}".')
    for name, its_items in groupby(items, itemgetter("db_id")):
        database = options.data.resolve() / f"database/{name}/{name}.sqlite"
        manifest = {
            "models": real_model.models(options),
            "tools": [{"name": "db", "kind": "sql", "url": f"sqlite:///{database}"}],
            "agents": [{"name": "expert", "description": "Answers questions from the database.", "tools": ["db"]}],
        }
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "toolcrib.yaml").write_text(json.dumps(manifest))
            async with Workspace.open(folder) as crib:
                for item in its_items:
                    one, run = await attempt(crib, database, item)
                    scored.append(one)
                    verdict = f"{len(scored)}/{len(items)} {'right' if one.right else 'WRONG'} {name}"
                    details = [item["question"], f"gold: {item['query']}", *real_model.trail(run)]
                    reporting.progress(f"{verdict} ({one.seconds:.1f} s)", details, totals(scored))
    setting = {"part": options.part, "seed": options.seed, "language": options.language}
    reporting.show(options, totals(scored) | setting | real_model.label(options))


if __name__ == "__main__":
    parser = reporting.parser(__doc__)
    parser.add_argument("--language", choices=QUESTIONS, default="en", help="of the questions (default: en)")
    real_model.add_options(parser)
    asyncio.run(measure(parser.parse_args()))
