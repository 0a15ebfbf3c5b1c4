"""The texts of `prompts.toml`."""

import tomllib
from functools import cache, reduce
from operator import getitem
from pathlib import Path
from string import Template
from typing import Any


@cache
def _texts() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("prompts.toml").read_text(encoding="utf-8"))


def say(name: str, /, **values: object) -> str:
    return Template(str(reduce(getitem, name.split("."), _texts()))).substitute(values)
