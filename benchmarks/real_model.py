"""The model under measurement, with its replies kept on disk so that a benchmark can be stopped and resumed."""

import argparse
import hashlib
import json
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from toolcrib.core.messages import Call
from toolcrib.core.model import Model, Reply, Request
from toolcrib.core.model_settings import ModelConfig
from toolcrib.core.secrets import Secrets
from toolcrib.models import make_model
from toolcrib.models.wire import CALL_TAG, Runtime

BASELINE_TOKENS = 256
"""Room for any query or call of these sets. With nothing to hold it, a small model may go on for minutes."""

# Left out of the key, so that a run can be resumed on another day.
_TODAY = re.compile(r"Today is \w+ [\d-]+ \([^)]*\)")


@dataclass
class Meter:
    """What the replies cost when they were first made."""

    calls: int = 0
    seconds: float = 0.0
    written: list[tuple[Request, Reply]] = field(default_factory=list)
    """The embedded model's own text, before the calling mode has judged it."""


def calls_in(reply: Reply) -> list[tuple[str, dict[str, Any]]]:
    """The calls of a reply as the embedded model wrote it."""
    with suppress(ValueError):
        items = json.loads(reply.text.removeprefix(CALL_TAG)) if reply.text.startswith(CALL_TAG) else ()
        return [(item["name"], item["arguments"]) for item in items]
    return []


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-1.7B-Instruct", help="provider:model")
    parser.add_argument("--base-url", help="for a model behind a server")
    parser.add_argument("--baseline-limit", type=int, metavar="N", help="score the baseline on the first N items only")
    parser.add_argument("--cache", type=Path, default=user_cache_path("toolcrib", appauthor=False) / "replies")


def open_model(options: argparse.Namespace, meter: Meter, **settings: Any) -> Model:
    provider, _, name = options.model.partition(":")
    config = ModelConfig(provider=provider, model=name, base_url=options.base_url, **settings)
    model: Any = make_model(config, root=Path.cwd(), variables={}, secrets=Secrets())
    remembering = _RememberingRuntime if isinstance(model.wire, Runtime) else _Remembering
    return replace(model, wire=remembering(model.wire, model.name, options.cache, meter))


class _Remembering:
    """Below the calling mode, so that any change to a prompt or a schema is a new request."""

    def __init__(self, wire: Any, name: str, folder: Path, meter: Meter) -> None:
        self.aclose = wire.aclose
        self._wire, self._name, self._folder, self._meter = wire, name, folder, meter
        self._samples: Counter[str] = Counter()

    async def send(self, request: Request, schema: dict[str, Any] | None = None) -> Reply:
        return await self._recall(request, schema, lambda: self._wire.send(request, schema))

    async def _recall(self, request: Request, held_to: Any, make: Callable[[], Awaitable[Reply]]) -> Reply:
        said = [(m.role, m.text, [(call.name, call.arguments) for call in m.calls]) for m in request.messages]
        tools = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
        key = _TODAY.sub("", json.dumps([self._name, said, tools, held_to, request.failures]))
        if request.failures:
            # A retry is sampled, so the same request again is a new reply.
            self._samples[key] += 1
            key += str(self._samples[key])
        path = self._folder / hashlib.sha256(key.encode()).hexdigest()
        if not path.exists():
            began = time.monotonic()
            reply = await make()
            self._folder.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(".partial")
            partial.write_text(json.dumps([time.monotonic() - began, asdict(reply)]))
            partial.replace(path)
        seconds, stored = json.loads(path.read_text())
        self._meter.calls += 1
        self._meter.seconds += seconds
        return Reply(**{**stored, "calls": tuple(Call(**call) for call in stored["calls"])})


class _RememberingRuntime(_Remembering):
    async def write(self, request: Request, calls: dict[str, Any] | None, *, words: bool) -> Reply:
        reply = await self._recall(request, [calls, words], lambda: self._wire.write(request, calls, words=words))
        self._meter.written.append((request, reply))
        return reply

    async def call_probability(self, request: Request) -> float:
        async def make() -> Reply:
            return Reply(str(await self._wire.call_probability(request)))

        return float((await self._recall(request, "call_probability", make)).text)
