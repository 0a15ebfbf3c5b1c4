"""No edit loses a comment."""

import copy
import random
import re

import pytest

from toolcrib.editing import read_manifest, remove_entry, set_key
from toolcrib.editing.rewriting import rewritten

TEXT = """\
tools:  # what agents use
  # Ask Ana before you change this.
  - name: shop
    kind: shell
    # Too slow: timeout: 5
    triggers:
      - Count the files
      # - Count the lines
      - List them
  # - name: old
  #   kind: shell
# The end
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_emptied_list_keeps_its_comments_and_a_commented_out_tool(tmp_path, newline):
    (path := tmp_path / "toolcrib.yaml").write_bytes(TEXT.replace("\n", newline).encode())
    remove_entry(path, "tools", "shop")
    kept = [line for line in TEXT.splitlines()[1:] if "#" in line]
    assert path.read_bytes().decode() == newline.join(["tools: []  # what agents use", *kept, ""])


@pytest.mark.parametrize("value", [[], None, "One"])
def test_a_setting_that_is_emptied_removed_or_replaced_leaves_its_comments(tmp_path, value):
    (path := tmp_path / "toolcrib.yaml").write_text(TEXT)
    set_key(path, "tools", "shop", "triggers", value)
    assert re.findall("#.*", path.read_text()) == re.findall("#.*", TEXT)


SCALARS = ["a", "b c", 1, True, "x # y", "#z", "two\nlines\n"]


def any_value(draw, depth):
    if depth == 0 or draw.random() < 0.3:
        return draw.choice(SCALARS)
    if draw.random() < 0.5:
        return [any_value(draw, depth - 1) for _ in range(draw.randrange(4))]
    return {key: any_value(draw, depth - 1) for key in draw.sample("pqrst", draw.randrange(4))}


class Writer:
    """Writes YAML as people do, with a numbered comment wherever one can stand."""

    def __init__(self, draw):
        self.draw, self.count = draw, 0

    def comment(self, before, after=""):
        self.count += 1
        return f"{before}{self.count}.{after}" if self.draw.random() < 0.6 else ""

    def inline(self, value, margin):
        if not isinstance(value, dict | list):
            return str(value) if value in ("a", "b c", 1) else '"' + value.replace("\n", "\\n") + '"'
        pairs = [(f"{k}: ", v) for k, v in value.items()] if isinstance(value, dict) else [("", v) for v in value]
        items = [self.comment(" # flow", f"\n{margin}") + key + self.inline(item, margin) for key, item in pairs]
        body = ", ".join(items) + self.comment(" # flow", f"\n{margin}")
        return f"{{{body}}}" if isinstance(value, dict) else f"[{body}]"

    def block(self, value, margin):
        text = ""
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            lead = self.comment(f"{margin}# own", "\n") + margin + (f"{key}:" if isinstance(value, dict) else "-")
            if item and isinstance(item, dict | list) and self.draw.random() < 0.7:
                inner = self.block(item, margin + "  ")
                if isinstance(key, int) and isinstance(item, dict) and inner.lstrip()[0] != "#":
                    text += f"{lead} {inner.lstrip()}"
                else:
                    text += f"{lead}{self.comment('  # end')}\n{inner}"
            elif item == "two\nlines\n":
                text += f"{lead} |{self.comment(' # end')}\n{margin}    two\n{margin}    lines\n"
            else:
                text += f"{lead} {self.inline(item, margin + '  ')}{self.comment('  # end')}\n"
        return text


def edit_somewhere(draw, table):
    """Whether the edit is one that may delete an item or a setting."""
    keys = list(table) if isinstance(table, dict) else list(range(len(table)))
    key = draw.choice(keys) if keys else None
    if key is not None and isinstance(table[key], dict | list) and draw.random() < 0.6:
        return edit_somewhere(draw, table[key])
    action = draw.choice(["add", "empty", "scalar", "replace", "delete", "rename"]) if keys else "add"
    if action == "add" and isinstance(table, dict):
        table["new"] = any_value(draw, 2)
    elif action == "add":
        table.append(any_value(draw, 2))
    elif action == "delete":
        del table[key]
    elif action == "rename" and isinstance(table, dict):
        table["renamed"] = table.pop(key)
    else:
        table[key] = {"empty": draw.choice([[], {}]), "scalar": "other"}.get(action, any_value(draw, 2))
        return isinstance(table, list) or action not in ("empty", "scalar")
    return action == "delete"


@pytest.mark.parametrize("seed", range(4))
def test_no_edit_loses_a_comment_but_one_on_the_line_of_what_it_deletes(tmp_path, seed):
    draw, path = random.Random(seed), tmp_path / "any.yaml"
    for _ in range(150):
        text = Writer(draw).block({key: any_value(draw, 3) for key in "abc"}, "")
        path.write_text(text := text.replace("\n", draw.choice(["\n", "\r\n"])), newline="")
        new = copy.deepcopy(old := read_manifest(path).document)
        deletes = edit_somewhere(draw, new)
        written = rewritten(path, text.encode(), old, new, lambda _: None).decode()
        comments = re.compile(r"# own\d+\." if deletes else r"# [a-z]+\d+\.")
        assert sorted(comments.findall(written)) == sorted(comments.findall(text)), f"{text}\n{new}\n{written}"
