"""Execution accuracy on Spider, through an agent with a `sql` tool under default settings.

An item is right when the run completes and the last query that worked returns the gold query's rows: in the same
order where that has ORDER BY, with the columns in any order. The baseline is the same model, shown the tables and
asked for the query in one shot.
"""

import argparse
import asyncio
import json
import re
import sqlite3
import sys
import tempfile
from collections import Counter
from contextlib import closing
from itertools import compress, permutations
from pathlib import Path

import real_model
import reporting

from toolcrib import Run, Workspace
from toolcrib.core.messages import Message
from toolcrib.core.model import Model, Request

Rows = list[tuple[object, ...]]
_MOST_INSTRUCTIONS = 50_000_000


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


async def one_shot(model: Model, database: Path, question: str) -> str:
    tables = "\n".join(
        str(row[0]) for row in rows_of(database, "SELECT sql FROM sqlite_master WHERE type = 'table'") or ()
    )
    system = Message("system", f"{tables}\n\nAnswer with one SQLite query and nothing else.")
    text = (await model.complete(Request([system, Message("user", question)]))).text
    query = re.search(r"(?is)\b(select|with)\b.*?(?=;|```|\Z)", text)
    return query[0] if query else ""


async def measure(options: argparse.Namespace) -> None:
    lines = (options.data / "questions.jsonl").read_text(encoding="utf-8").splitlines()
    chosen = reporting.sample([json.loads(line) for line in lines], options)
    # By database, so that the model reads each schema once.
    items = sorted(chosen, key=lambda item: item["db_id"])
    files = {
        item["db_id"]: options.data.resolve() / f"database/{item['db_id']}/{item['db_id']}.sqlite" for item in items
    }
    meter, scored, ran, with_rows = real_model.Meter(), [], 0, []
    model = real_model.open_model(options, meter)
    for item in items:
        database = files[item["db_id"]]
        manifest = {
            "tools": [{"name": "db", "kind": "sql", "url": f"sqlite:///{database}"}],
            "agents": [{"name": "expert", "description": "Answers questions from the database.", "tools": ["db"]}],
        }
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "toolcrib.yaml").write_text(json.dumps(manifest))
            async with Workspace.open(folder, models={"default": model}) as crib:
                run = await crib.run("expert", item["question"])
        scored.append(matches(database, final_query(run), item["query"]))
        ran += bool(final_query(run))
        with_rows.append(bool(rows_of(database, item["query"])))
        trail = [f"{call.status}: {json.dumps(call.arguments)}" for call in run.calls]
        verdict = f"{len(scored)}/{len(items)} {'right' if scored[-1] else 'WRONG'} {item['question']}"
        print(verdict, *trail, run.text[:200], sep="\n    ", file=sys.stderr, flush=True)
    cost = {"model_calls": round(meter.calls / len(items), 2), "seconds": round(meter.seconds / len(items), 1)}
    plain = real_model.open_model(options, real_model.Meter(), max_tokens=real_model.BASELINE_TOKENS)
    baseline = [
        matches(files[item["db_id"]], await one_shot(plain, files[item["db_id"]], item["question"]), item["query"])
        for item in items
        if item in chosen[: options.baseline_limit]
    ]
    await model.aclose()
    await plain.aclose()
    # Any query that finds nothing matches a gold query that finds nothing.
    telling = {"n": sum(with_rows), "right": sum(compress(scored, with_rows))}
    answered = round(ran / len(items), 4)
    reporting.report(options, scored, baseline, answered=answered, gold_has_rows=telling, **cost)


if __name__ == "__main__":
    parser = reporting.parser(__doc__)
    real_model.add_options(parser)
    asyncio.run(measure(parser.parse_args()))
