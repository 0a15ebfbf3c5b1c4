"""The workspace of each database, built in a folder that is thrown away."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from toolcrib.evals.cases import read_cases
from toolcrib.evals.matching import contains
from toolcrib.starter import build_shop

HERE = Path(__file__).parent
PARTS = {"tune": ["shop"], "report": ["chinook", "invented"], "all": ["shop", "chinook", "invented"]}


def case_names(database: str, only: str = "") -> list[str]:
    return [case.title for case, _ in read_cases(HERE / database / "evals.yaml") if contains(case.title, only)]


def build(database: str, folder: Path, models: dict[str, Any], chinook: Path | None = None) -> None:
    shutil.copytree(HERE / database, folder, dirs_exist_ok=True)
    with (folder / "toolcrib.yaml").open("a", encoding="utf-8") as manifest:
        manifest.write(f"\nmodels: {json.dumps(models)}\n")
    file = folder / f"{database}.db"
    if database == "shop":
        build_shop(file)
    elif database == "chinook":
        assert chinook is not None
        shutil.copyfile(chinook / "Chinook_Sqlite.sqlite", file)
    else:
        with closing(sqlite3.connect(file)) as connection:
            connection.executescript((folder / "database.sql").read_text(encoding="utf-8"))
