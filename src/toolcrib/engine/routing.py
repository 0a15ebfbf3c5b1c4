"""An agent's routes: which models get a request, by what it is about and how long it is."""

from collections.abc import Sequence

from toolcrib.engine.history import everything, result_chars, tokens
from toolcrib.engine.state import RunState
from toolcrib.manifest import AgentConfig
from toolcrib.search import closest


def models_for(config: AgentConfig, run: RunState, earlier: Sequence[RunState]) -> list[str]:
    """In order of fallback. The caller's choice wins; a route's models come before the agent's own."""
    if chosen := run.request.model:
        return [chosen]
    if not config.routes:
        return config.model
    size = sum(map(tokens, everything([*earlier, run], result_chars(1_000_000))))
    routes = [route for route in config.routes if size >= (route.min_tokens or 0)]
    by_intent = [route for route in routes if route.examples]
    if (position := closest(run.prompt.text, [route.examples for route in by_intent])) is not None:
        return [*by_intent[position].model, *config.model]
    by_size = max((route for route in routes if not route.examples), key=lambda r: r.min_tokens or 0, default=None)
    return [*(by_size.model if by_size else ()), *config.model]
