"""Near neighbours of a small model's draft, each of which undoes one of its usual slips."""

import re
from collections.abc import Iterator

from sqlglot import exp

from toolcrib.kinds.sql.coach.faults import contradiction, is_where_asked, unasked_outputs
from toolcrib.kinds.sql.coach.question import OR, Question, own_stems
from toolcrib.kinds.sql.coach.values import plain
from toolcrib.kinds.sql.mending import sources
from toolcrib.kinds.sql.rejoining import home, rejoined
from toolcrib.kinds.sql.schema import Schema


def neighbours(tree: exp.Expr, question: Question, schema: Schema, dialect: str) -> Iterator[exp.Expr]:
    yield from rejoined(tree, schema, dialect)
    for moved in _with_values_at_home(tree, question, schema, dialect):
        yield moved
        yield from rejoined(moved, schema, dialect)
    yield from _with_other_outputs(tree, question, schema, dialect)
    yield from _without_contradiction(tree, question)
    yield from _with_either(tree, question)


def _with_either(tree: exp.Expr, question: Question) -> Iterator[exp.Expr]:
    """OR for its one AND, where the question's "or" stands between the two values. "Not A or B" means neither."""
    if question.cues is None or "negation" in question.cues or len(joined := list(tree.find_all(exp.And))) != 1:
        return
    left, right = joined[0].left, joined[0].right
    values = [re.escape(plain(value.name)) for side in (left, right) if (value := side.find(exp.Literal))]
    between = rf"\b (\w+ )?{OR}.*\b"
    if len(values) == 2 and any(re.search(between.join(pair), question.text) for pair in (values, values[::-1])):
        either = exp.Or(this=left.copy(), expression=right.copy())
        yield tree.transform(lambda node: either if isinstance(node, exp.And) else node)


def _with_values_at_home(tree: exp.Expr, question: Question, schema: Schema, dialect: str) -> Iterator[exp.Expr]:
    """A value that the question names is compared with a column that holds it, in the stored spelling."""
    for position, test in enumerate(tree.find_all(exp.EQ, exp.NEQ)):
        if not (isinstance(test.left, exp.Column) and test.right.is_string):
            continue
        value, found = test.right.name, home(test.left, schema)
        places = [place for one in question.values for place in one if _is_spelling(place.stored, value)]
        here = [place for place in places if (place.table, place.column) == found]
        if not here and found and is_where_asked(value, found, places, question):
            continue
        # Of two stored spellings, neither is the whole answer.
        for place in (here if len(here) == 1 else ()) if here else places[:3]:
            copy = tree.copy()
            moved = list(copy.find_all(exp.EQ, exp.NEQ))[position]
            if not here:
                moved.set("this", exp.to_column(f"{place.table.sql}.{place.column.sql}", dialect=dialect))
            moved.set("expression", exp.Literal.string(place.stored))
            yield copy


def _is_spelling(stored: str, value: str) -> bool:
    """A Galaxy S21+ is not a Galaxy S21."""
    return plain(stored) == plain(value) and re.findall("[+#]", stored) == re.findall("[+#]", value)


def _with_other_outputs(tree: exp.Expr, question: Question, schema: Schema, dialect: str) -> Iterator[exp.Expr]:
    """A column that the question spells out takes the place of one that it does not, or the sort key goes."""
    if not isinstance(tree, exp.Select) or question.cues is None:
        return
    unasked = list(unasked_outputs(tree, question, schema))
    # The question may spell a column out only to filter or sort by it.
    columns = (column for column in tree.find_all(exp.Column) if not column.find_ancestor(exp.Group))
    used = {column.name.lower() for column in columns}
    tables = {alias: table for alias, table in sources(tree, schema).items() if table}
    wanted = [
        f"{alias}.{column.sql}" if len(tables) > 1 else column.sql
        for alias, table in tables.items()
        for column in table.columns
        if question.says(column.name) and column.name.lower() not in used
    ]
    keys = [key.this for key in order.expressions] if (order := tree.args.get("order")) else []
    for position, output in enumerate(tree.expressions):
        if isinstance(output, exp.Column) and (output in unasked or _is_half_said(output, question, schema)):
            for name in wanted:
                copy = tree.copy()
                copy.expressions[position].replace(exp.to_column(name, dialect=dialect))
                yield copy
        if output in unasked and output in keys and len(unasked) < len(tree.expressions):
            copy = tree.copy()
            copy.expressions[position].pop()
            yield copy


def _is_half_said(column: exp.Column, question: Question, schema: Schema) -> bool:
    found = home(column, schema)
    return bool(found and not question.says(column.name) and own_stems(*found) == {"id"})


def _without_contradiction(tree: exp.Expr, question: Question) -> Iterator[exp.Expr]:
    """`year = 2014 AND year = 2015` means either year, or with "both" the things that have a row for each."""
    if not (isinstance(tree, exp.Select) and question.cues is not None and (pair := contradiction(tree))):
        return
    rest = [test for test in tree.args["where"].this.flatten() if test not in pair]
    if "both" not in question.cues:
        yield tree.where(*rest, exp.or_(*pair), append=False)
    elif not tree.find(exp.AggFunc, exp.Order, exp.Limit):
        yield exp.intersect(*(tree.where(*rest, test, append=False) for test in pair))
