"""An agent's `block` setting: identifiers that it refuses to handle at all."""

from collections.abc import Sequence

from toolcrib.privacy import NAMES, find


def blocked_in(text: str, block: frozenset[str], regions: Sequence[str]) -> tuple[str, str]:
    """`text` without the blocked identifiers, and the names of their classes; empty where it holds none."""
    found = [item for item in find(text, regions) if item.kind in block] if block else []
    pieces, position = [], 0
    for kind, start, end in found:
        pieces += [text[position:start], f"[blocked {NAMES[kind]}]"]
        position = end
    return "".join([*pieces, text[position:]]), ", ".join(sorted({NAMES[item.kind] for item in found}))


def markers_in(text: str, block: frozenset[str]) -> str:
    """The names of the blocked classes whose marker stands in `text`."""
    return ", ".join(sorted(NAMES[kind] for kind in block if f"[blocked {NAMES[kind]}]" in text))
