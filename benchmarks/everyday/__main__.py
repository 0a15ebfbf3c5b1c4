"""Everyday tasks, as `toolcrib eval` cases: questions, lookups before writes, exports, a team and follow-ups.

The tune part is the demo shop. The report part is Chinook and an invented database: do not read its tasks while tuning.
The tasks are model-written and model-labelled. A third are in Portuguese or Italian.

A task is confidently wrong if it fails, and either a wrong write was previewed or the run completed with an answer
that has no doubt and is no refusal. `right_with_doubt` counts those of the right ones that have a doubt and pass
only by what follows [Toolcrib]. An export is checked by its file name, and not by its rows.
"""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import real_model
import reporting
from everyday.verdicts import Verdict, totals, verdict_of
from everyday.workspaces import PARTS, build, case_names

from toolcrib import Workspace
from toolcrib.evals import Outcome, evaluate, plan


async def measure(options: argparse.Namespace, databases: list[str]) -> None:
    scored: list[tuple[Verdict, float]] = []

    def record(outcome: Outcome) -> None:
        verdict, case = verdict_of(outcome), outcome.trial.case
        scored.append((verdict, outcome.seconds))
        details = [case.prompt, *(real_model.trail(outcome.run) if outcome.run else ())]
        details += [problem[:300] for problem in outcome.problems]
        reporting.progress(f"{verdict.upper()} {case.title} ({outcome.seconds:.1f} s)", details, totals(scored))

    for database in databases:
        with tempfile.TemporaryDirectory() as folder:
            build(database, Path(folder), real_model.models(options), options.data)
            async with Workspace.open(folder) as crib:
                await evaluate(crib, await plan(crib, triggers=False, only=options.k), on_outcome=record)
    reporting.show(options, totals(scored) | {"part": options.part} | real_model.label(options))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=reporting.folder, metavar="DIR", help="Chinook's folder, for the report part")
    parser.add_argument("--part", choices=PARTS, required=True)
    parser.add_argument("-k", default="", metavar="TEXT", help="only the tasks with this in their name")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    real_model.add_options(parser)
    options = parser.parse_args()
    databases = [database for database in PARTS[options.part] if case_names(database, options.k)]
    if not databases:
        parser.error(f'no task of the part "{options.part}" has "{options.k}" in its name')
    if "chinook" in databases and not (options.data and (options.data / "Chinook_Sqlite.sqlite").is_file()):
        parser.error("--data must name the folder that holds Chinook_Sqlite.sqlite")
    asyncio.run(measure(options, databases))


if __name__ == "__main__":
    main()
