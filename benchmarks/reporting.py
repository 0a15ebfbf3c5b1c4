"""What the accuracy benchmarks share: their options, the split of the items, and the report."""

import argparse
import json
import math
import random
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

Item = TypeVar("Item")

# Not --seed: the items that one seed was tuned on would then be reported on under the next.
SPLIT_SEED = 0


def parser(description: str | None) -> argparse.ArgumentParser:
    """The common options. A benchmark adds its own."""
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("--data", type=folder, required=True, metavar="DIR", help="the data set's folder")
    options.add_argument("--limit", type=_positive, metavar="N", help="how many items to take (default: all)")
    options.add_argument("--seed", type=int, default=1, metavar="S", help="which items --limit takes (default: 1)")
    options.add_argument("--part", choices=["tune", "report", "all"], default="report", help="(default: report)")
    options.add_argument("--json", action="store_true", help="print one JSON document")
    return options


def sample(items: Sequence[Item], options: argparse.Namespace) -> list[Item]:
    """A third of the items is for tuning and the rest for reporting. A larger --limit extends a smaller one."""
    shuffled = random.Random(SPLIT_SEED).sample(list(items), len(items))
    cut = len(items) // 3
    part = {"tune": shuffled[:cut], "report": shuffled[cut:], "all": shuffled}[options.part]
    return take(part, options)


def take(part: Sequence[Item], options: argparse.Namespace) -> list[Item]:
    shuffled = list(part)
    random.Random(options.seed).shuffle(shuffled)
    return shuffled[: options.limit]


def wilson(successes: int, n: int) -> list[float]:
    """The 95% Wilson interval of a proportion."""
    z = 1.96
    middle = successes + z * z / 2
    spread = z * math.sqrt(successes * (n - successes) / n + z * z / 4)
    return [round(max(0.0, (middle + sign * spread) / (n + z * z)), 4) for sign in (-1, 1)]


def report(options: argparse.Namespace, scored: Sequence[bool], baseline: Sequence[bool], **more: Any) -> None:
    """Print the figures, given whether each item was right for the product and for the baseline."""
    if not scored:
        raise SystemExit(f'{options.data} has no items in the part "{options.part}".')
    figures = {
        "n": len(scored),
        "score": round(sum(scored) / len(scored), 4),
        "interval": wilson(sum(scored), len(scored)),
        "part": options.part,
        "seed": options.seed,
        **more,
    }
    if baseline:
        right, n = sum(baseline), len(baseline)
        figures |= {"baseline": round(right / n, 4), "baseline_n": n, "baseline_interval": wilson(right, n)}
    show(options, figures)


def show(options: argparse.Namespace, figures: dict[str, Any]) -> None:
    print(json.dumps(figures) if options.json else "\n".join(f"{name}: {value}" for name, value in figures.items()))


def progress(verdict: str, details: Sequence[str], totals: dict[str, Any]) -> None:
    """Log an item with the totals so far, so that a run that is killed still leaves a figure."""
    print(verdict, *details, f"so far: {json.dumps(totals)}", sep="\n    ", file=sys.stderr, flush=True)


def share(scored: Sequence[bool]) -> dict[str, Any]:
    n, right = len(scored), sum(scored)
    return {"n": n, "right": right} | ({"score": round(right / n, 4), "interval": wilson(right, n)} if n else {})


def folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text)


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)
