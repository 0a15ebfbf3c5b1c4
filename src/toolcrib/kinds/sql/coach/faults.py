"""Signs that a query asks something other than its question does. They rank drafts; none of them refuses one."""

import re
from collections.abc import Iterator, Sequence

from sqlglot import exp

from toolcrib.kinds.sql.coach.question import Question, name_stems, own_stems, schema_stems
from toolcrib.kinds.sql.coach.values import Place, Sample, plain
from toolcrib.kinds.sql.mending import sources
from toolcrib.kinds.sql.outline import stem
from toolcrib.kinds.sql.rejoining import Home, home, mismatched_keys, own_columns
from toolcrib.kinds.sql.schema import Column, Schema, Table

WEIGHTS = {"mismatched keys": 4, "contradiction": 4, "invented": 3, "misplaced": 3, "unused": 3}
"""Any other fault weighs 1."""

_LABELS = {"nam", "titl"}
# Words that ask for an operation, and only by chance are also in a column's name.
_OPERATIONS = {"number", "count", "total", "averag", "highest", "lowest", "list", "amount", "first", "last"}
# These ask for a column without a word of its name: "when was he born", "and its length".
_INDIRECT = re.compile(r"(^|\band )(when|where|how (?!many))|\band (what|its|their|his|her)\b")
_NAMING = frozenset("a the is with whose name named called title titled".split())
_INEQUALITIES = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)


def faults(tree: exp.Expr, question: Question, schema: Schema, sample: Sample) -> list[str]:
    found = list(_in_structure(tree, schema))
    if question.text:
        found += _in_values(tree, question, schema, sample)
    if question.cues is not None:
        found += [*_in_words(tree, question, schema), *_in_operations(tree, question, question.cues)]
    return found


def contradiction(select: exp.Select) -> tuple[exp.Expr, exp.Expr] | None:
    """Two conditions of its WHERE that no row can meet at once."""
    where = select.args.get("where")
    tests = [
        test
        for test in (where.this.flatten() if where and isinstance(where.this, exp.And) else ())
        if isinstance(test, exp.Binary) and isinstance(test.right, exp.Literal)
    ]
    for one in tests:
        for other in (test for test in tests if test.left == one.left and test.right != one.right):
            if isinstance(one, exp.EQ) and isinstance(other, exp.EQ):
                return one, other
            below, above = isinstance(one, exp.LT | exp.LTE), isinstance(other, exp.GT | exp.GTE)
            numbers = one.right.is_number and other.right.is_number
            if below and above and numbers and float(one.right.name) < float(other.right.name):
                return one, other
    return None


def unasked_outputs(tree: exp.Expr, question: Question, schema: Schema) -> Iterator[exp.Expr]:
    """Outputs that the question has no word for. A name or a title is how anything is asked for."""
    if not isinstance(tree, exp.Select) or question.cues is None:
        return
    order, limit = tree.args.get("order"), tree.args.get("limit")
    # In a ranking, people want to see the figure that it goes by.
    ranks_by = [key.this for key in order.expressions] if order and limit and limit.text("expression") != "1" else []
    for output in (output for output in tree.expressions if output.unalias() not in ranks_by):
        value = output.unalias()
        if isinstance(value, exp.Count):
            if "count" not in question.cues or _only_ranks(tree, question):
                yield output
        elif isinstance(value, exp.Column) and (found := home(value, schema)):
            asked = question.says(found[1].name) or question.touches(*found) or _INDIRECT.search(question.text)
            if not (asked or _is_label(*found)):
                yield output


def _is_label(table: Table, column: Column) -> bool:
    """An invoice has no name, and goes by its key."""
    labels = [one for one in table.columns if not own_stems(table, one).isdisjoint(_LABELS)]
    return column in labels if labels else table.primary_key == (column.sql,)


def _echoes(tree: exp.Expr) -> bool:
    """Whether all that it shows is a value that it was told."""
    tests = where.find_all(exp.EQ) if (where := tree.args.get("where")) else ()
    told = [
        test.left
        for test in tests
        if isinstance(test.right, exp.Literal) and isinstance(test.parent, exp.Where | exp.And)
    ]
    return bool(told) and all(output in told for output in tree.expressions)


def is_where_asked(value: str, found: Home, places: Sequence[Place], question: Question) -> bool:
    """Whether a value that is stored only elsewhere belongs with this column all the same, so that none matches."""
    before = f" {question.text} ".partition(f" {plain(value)} ")[0].split()
    word = next((stem(word) for word in reversed(before) if word not in _NAMING), "")
    (table, _), own = found, own_stems(*found)
    if own.isdisjoint(_LABELS):
        # "The composer Aerosmith", or an employee's city that only a customer has.
        return word in own or any(own <= (its := own_stems(p.table, p.column)) or its <= own for p in places)
    # "A playlist called Jazz".
    return word in name_stems(table.name) and all(place.table != table for place in places)


def _only_ranks(select: exp.Select, question: Question) -> bool:
    """As in "the shop with the largest number of orders", where no number is asked for."""
    counts = len(re.findall(r"how many|\bnumbers? of|\bcount\b", question.text))
    ranks = len(re.findall(r"(est|most|least|imum) numbers? of", question.text))
    return len(select.expressions) > 1 and 0 < ranks == counts


def _in_structure(tree: exp.Expr, schema: Schema) -> Iterator[str]:
    for select in tree.find_all(exp.Select):
        if mismatched_keys(select, schema):
            yield "mismatched keys"
        if contradiction(select):
            yield "contradiction"


def _in_values(tree: exp.Expr, question: Question, schema: Schema, sample: Sample) -> Iterator[str]:
    literals = list(tree.find_all(exp.Literal))
    texts = " ".join(plain(literal.name) for literal in literals)
    numbers = {float(number) for literal in literals for number in re.findall(r"\d+(?:\.\d+)?", literal.name)}
    yield from ("unused" for _ in question.numbers - numbers)
    yield from ("unused" for places in question.values if plain(places[0].stored) not in texts)
    for literal in literals:
        test = literal.parent
        if not isinstance(test, exp.Predicate):
            continue
        column = test.this if isinstance(test.this, exp.Column) else None
        found, text = home(column, schema) if column else None, plain(literal.name)
        homes = [(place.table, place.column) for place in sample.get(text, ())] if literal.is_string else []
        if literal.is_number or text.isdecimal():
            known = float(literal.name if literal.is_number else text) in question.known_numbers
            # A flag is 0 or 1 whatever the question calls it.
            if not known and not (text in ("0", "1") and (found is None or question.touches(*found))):
                yield "invented"
        elif text not in question.known and not re.match(r"\d{4} \d\d", text):
            # The question may have another word for it: "unpaid" for 'open'.
            yield "unsaid" if found in homes else "invented"
        elif homes and found and isinstance(test, exp.EQ | exp.NEQ | exp.In):
            if found in homes and Place(*found, literal.name) not in sample[text]:
                yield "misspelt"
            elif found not in homes and not is_where_asked(text, found, sample[text], question):
                yield "misplaced"


def _in_words(tree: exp.Expr, question: Question, schema: Schema) -> Iterator[str]:
    selects = list(tree.find_all(exp.Select))
    tables = [table for select in selects for table in sources(select, schema).values() if table]
    columns = [column for select in selects for column in own_columns(select)]
    everything = any(item.is_star for select in selects for item in select.expressions)
    names = [table.name for table in tables] + [column.name for column in columns]
    names += [column.name for table in tables for column in table.columns] if everything else []
    used = {word for name in names for word in name_stems(name)}
    for word in (set(question.stems) & schema_stems(schema)) - used - _OPERATIONS:
        if not any(word in other or (len(other) > 2 and word.startswith(other)) for other in used):
            yield "ignored"
    spelt = {name_stems(name) for name in names}
    long_names = {column.name for table in tables for column in table.columns if len(name_stems(column.name)) > 1}
    yield from ("ignored" for name in long_names if question.says(name) and name_stems(name) not in spelt)
    yield from ("unasked" for _ in unasked_outputs(tree, question, schema))
    yield from ["echo"] if _echoes(tree) else []
    yield from ("idle table" for select in selects for table in _idle(select, schema) if not question.says(table.name))


def _idle(select: exp.Select, schema: Schema) -> Iterator[Table]:
    """Tables at an end of its joins that give it no column, and so only add or take away rows."""
    homes = [(column, home(column, schema)) for column in own_columns(select)]
    for table in sources(select, schema).values():
        uses = [column for column, found in homes if found and found[0] is table]
        if table and len(uses) == 1 and uses[0].find_ancestor(exp.Join, exp.Select) is not select:
            yield table


def _in_operations(tree: exp.Expr, question: Question, cues: frozenset[str]) -> Iterator[str]:
    def has(*kinds: type[exp.Expr]) -> bool:
        return tree.find(*kinds) is not None

    words = {word for column in tree.find_all(exp.Column) for word in name_stems(column.name)}
    # A column may stand for an operation, as `num_orders` does for a count.
    needed = {
        "count": has(exp.Count, exp.Sum) or not words.isdisjoint({"num", "number", "count", "amount", "quantit"}),
        "average": has(exp.Avg) or not words.isdisjoint({"averag", "avg", "mean"}),
        "extreme": has(exp.Order, exp.Min, exp.Max) or not words.isdisjoint({"highest", "lowest", "first", "last"}),
        "negation": has(exp.Not, exp.NEQ, exp.Except, exp.Null)
        or "0" in {one.name for one in tree.find_all(exp.Literal)},
        "groups": has(exp.Group) or not has(exp.AggFunc) or not re.search(r"\beach\b", question.text),
        "either": has(exp.Or, exp.In, exp.Union),
        "both": has(exp.Intersect, exp.Having)
        or not (has(exp.Or) or any(i.expressions for i in tree.find_all(exp.In))),
    }
    yield from (f"no {cue}" for cue, present in needed.items() if cue in cues and not present)
    unwanted = {
        "average": has(exp.Avg),
        "negation": has(exp.NEQ, exp.Except) or any(not isinstance(n.this, exp.Is) for n in tree.find_all(exp.Not)),
        "comparison": has(*_INEQUALITIES),
        "either": any(len({column.name for column in one.find_all(exp.Column)}) > 1 for one in tree.find_all(exp.Or)),
        "extreme": has(exp.Min, exp.Max) or (has(exp.Limit) and not question.known_numbers),
    }
    yield from (f"stray {cue}" for cue, present in unwanted.items() if present and cue not in cues)
