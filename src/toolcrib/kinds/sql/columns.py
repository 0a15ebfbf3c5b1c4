"""Telling a misspelt "column" from a "string" in SQLite, which reads any unknown name in double quotes as text."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from sqlglot import exp

from toolcrib.kinds.sql.guard import Statement


def strict_text(statement: Statement, columns: Collection[str]) -> str:
    """The statement with backticks, which are never text, on each name that is meant as a column."""
    names = {
        node.name.lower()
        for node in statement.tree.find_all(exp.Column)
        if not node.table and node.this.args.get("quoted") and _meant_as_column(node, columns)
    }
    return "".join(
        f"`{token.text[1:-1]}`" if token.text[0] == '"' and token.name in names else token.text
        for token in statement.tokens
    )


def _meant_as_column(column: exp.Column, columns: Collection[str]) -> bool:
    def resembles_one() -> bool:
        return bool(get_close_matches(column.name.lower(), columns, n=1, cutoff=0.8))

    node: exp.Expr = column
    while isinstance(node.parent, exp.Paren | exp.Collate | exp.Lower | exp.Upper):
        node = node.parent
    parent, first = node.parent, node.arg_key == "this"
    like_a_name = bool(re.fullmatch(r"[^\W\d]\w*( \w+)*", column.name)) and column.name.lower() != "now"
    if isinstance(parent, exp.Predicate):
        in_join = isinstance(node.find_ancestor(exp.Join, exp.Select), exp.Join)
        return first or (in_join and resembles_one())
    if isinstance(parent, exp.Tuple):
        return False
    if isinstance(parent, exp.If | exp.Case):
        return isinstance(parent, exp.Case) if first else bool(node.find_ancestor(exp.Sum, exp.Avg)) or resembles_one()
    if isinstance(parent, exp.DPipe):
        return like_a_name
    if isinstance(parent, exp.Func) and not isinstance(parent, exp.Connector):
        if first:
            return like_a_name or isinstance(parent, exp.AggFunc) or resembles_one()
        return like_a_name and resembles_one()
    return True
