"""The model under measurement: its options, its entry in a manifest, and what its runs did."""

import argparse
import json
from typing import Any

from toolcrib import Run

DEFAULT = "local:HuggingFaceTB/SmolLM3-3B"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default=DEFAULT, help=f"provider:model (default: {DEFAULT})")
    parser.add_argument("--base-url", help="for a model behind a server")
    parser.add_argument("--calling", help="the calling mode; native is the baseline, a plain loop with no help")


def models(options: argparse.Namespace) -> dict[str, Any]:
    """The `models` of a manifest. An embedded model stays loaded from one workspace to the next."""
    provider, _, name = options.model.partition(":")
    settings = {"provider": provider, "model": name, "base_url": options.base_url, "calling": options.calling}
    return {"default": {key: value for key, value in settings.items() if value}}


def label(options: argparse.Namespace) -> dict[str, str]:
    return {"model": options.model, "calling": options.calling or "default"}


def trail(run: Run) -> list[str]:
    """A run's calls and answer, as lines for the log."""
    lines = [
        f"{call.tool} {json.dumps(call.arguments, ensure_ascii=False)} -> {call.status} {call.message[:300]!r}"
        for call in run.calls
    ]
    lines.append(f"answer ({run.status}): {run.text[:1000]!r}")
    return [*lines, f"doubt: {run.doubt}"] if run.doubt else lines
