"""The everyday shapes of query, written out over a schema's own tables, for a small model to imitate."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.resources import files

from toolcrib.kinds.sql.coach.values import in_words
from toolcrib.kinds.sql.outline import is_number, is_text
from toolcrib.kinds.sql.schema import Column, Schema, Table

_NAMING = re.compile("name|title", re.IGNORECASE)


@lru_cache(maxsize=16)
def worked_examples(schema: Schema) -> tuple[tuple[str, str], ...]:
    """Questions with their queries. A shape that the schema has no place for is left out."""
    names = next(_related(schema), {})
    for found in (_measured(schema), _grouped(schema)):
        # Each on another table where there is one, so that no table's columns are all that the model has seen.
        choices = list(found)
        names |= next(
            (one for one in choices if not set(one.values()) & set(names.values())), choices[0] if choices else {}
        )
    examples = []
    for question, sql in _shapes():
        if set(re.findall(r"{(\w+)}", sql)) <= names.keys():
            words = {key: in_words(name) for key, name in names.items()}
            plurals = {f"{key}s": word if word.endswith("s") else f"{word}s" for key, word in words.items()}
            examples.append((question.format(**words, **plurals), sql.format(**names)))
    return tuple(examples)


@cache
def _shapes() -> list[list[str]]:
    text = (files(__package__) / "shapes.txt").read_text(encoding="utf-8")
    return [shape.splitlines() for shape in text.strip().split("\n\n")]


def _plain(table: Table) -> list[Column]:
    keys = {*table.primary_key, *(name for key in table.foreign_keys for name in key.columns)}
    return [column for column in table.columns if column.sql not in keys and not column.name.lower().endswith("id")]


def _label(table: Table) -> Column | None:
    """The column by which people would name a row."""
    texts = [column for column in _plain(table) if is_text(column)]
    return next((column for column in texts if _NAMING.search(column.name)), texts[0] if texts else None)


def _measured(schema: Schema) -> Iterator[dict[str, str]]:
    for table in sorted(schema.tables, key=lambda table: not any(_NAMING.search(c.name) for c in table.columns)):
        label, numbers = _label(table), [column for column in _plain(table) if is_number(column)]
        if label and numbers:
            yield {"table": table.sql, "label": label.sql, "number": numbers[0].sql}


def _grouped(schema: Schema) -> Iterator[dict[str, str]]:
    for table in schema.tables:
        if kinds := [column for column in _plain(table) if is_text(column) and not _NAMING.search(column.name)]:
            yield {"other": table.sql, "kind": kinds[0].sql}


def _related(schema: Schema) -> Iterator[dict[str, str]]:
    pairs = [
        (child, key, parent, label)
        for child in schema.tables
        for key in child.foreign_keys
        for parent in schema.named(key.table)[:1]
        if len(key.columns) == 1 and parent is not child and (label := _label(parent))
    ]
    for child, key, parent, label in sorted(pairs, key=lambda pair: _label(pair[0]) is None):
        shown = _label(child) or child.columns[0]
        names = {"child": child.sql, "shown": shown.sql, "key": key.columns[0]}
        yield names | {"parent": parent.sql, "title": label.sql, "target": key.references[0]}
