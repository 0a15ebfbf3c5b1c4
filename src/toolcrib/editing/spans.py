"""Where each value of a YAML or JSON text starts and ends."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from ruamel.yaml import YAML

from toolcrib.manifest.libyaml import Disputed, quick_events

_COMMENT = re.compile(r"#[^\r\n]*")


@dataclass(frozen=True, slots=True)
class Span:
    shape: Literal["scalar", "alias", "mapping", "sequence"]
    start: int
    end: int
    style: str = ""
    """A scalar's quote or block sign; "flow" for a collection in brackets."""
    text: str = ""
    keys: list["Span"] = field(default_factory=list)
    values: list["Span"] = field(default_factory=list)


def find_spans(text: str) -> Span | None:
    """None for a text that holds no value."""
    try:
        return _root(text, quick_events(text))
    except Disputed:
        return _root(text, YAML(typ="safe", pure=True).parse(text))


def find_comments(text: str, root: Span) -> list[tuple[int, int]]:
    """Where each starts and ends, in order. A `#` inside a value starts none."""
    comments, position = [], 0
    for start, end in [*sorted(_scalars(text, root)), (len(text), len(text))]:
        comments += [found.span() for found in _COMMENT.finditer(text, position, start)]
        position = end
    return comments


def _scalars(text: str, span: Span) -> Iterator[tuple[int, int]]:
    if span.style in ("|", ">"):
        # The line of its sign may have a comment.
        yield min(text.find("\n", span.start) % (len(text) + 1), span.end), span.end
    elif span.shape == "scalar" and span.end > span.start:
        yield span.start, span.end
    for child in (*span.keys, *span.values):
        yield from _scalars(text, child)


def _root(text: str, stream: Iterator[Any]) -> Span | None:
    first = next((event for event in stream if hasattr(event, "anchor")), None)
    root = first and _span(text, first, stream, 0)
    return root if root and root.end > root.start else None


def _is(event: Any, kind: str) -> bool:
    """The two parsers have classes of the same names."""
    return type(event).__name__.endswith(f"{kind}Event")


def _span(text: str, event: Any, stream: Iterator[Any], previous_end: int) -> Span:
    start, end = event.start_mark.index, event.end_mark.index
    if _is(event, "Alias"):
        return Span("alias", start, end)
    if _is(event, "Scalar"):
        if start == end:
            # The parser puts a value that was left out wherever the next token is.
            rest = text[previous_end:start]
            start = end = previous_end + (rest.index(":") + 1 if rest.lstrip().startswith(":") else 0)
        return Span("scalar", start, start + len(text[start:end].rstrip()), event.style or "", event.value)
    children: list[Span] = []
    while not _is(inner := next(stream), "End"):
        children.append(_span(text, inner, stream, children[-1].end if children else start))
    # By the parser's marks, a block also owns the comments that follow it.
    style, end = ("flow", inner.end_mark.index) if event.flow_style else ("", children[-1].end)
    if _is(event, "MappingStart"):
        return Span("mapping", start, end, style, keys=children[::2], values=children[1::2])
    return Span("sequence", start, end, style, values=children)
