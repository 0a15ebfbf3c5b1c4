"""The quick parser and the YAML 1.2 parser read a text alike."""

from dataclasses import astuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolcrib.core.errors import ManifestError
from toolcrib.editing.rewriting import find_spans
from toolcrib.manifest.libyaml import quick_node
from toolcrib.manifest.source import read_source

TEXT = """\
tools:
  - &first {name: café 😀, words: [no, on, 012, 1e3, 1:30, ~, True, "1", 2026-01-02]}  # note
  - <<: *first
    url: http://example.com/a?b=1
    empty:
    text: |
      one
        two
"""
PIECES = [*"ab:?#,[]{}|>-!%\"' \n", ": ", "- ", "\n  ", "\r\n", "&x ", "*x", "*first", "<<: ", "---\n", "1_0", "\x85"]
SLOWLY = "# \t\n"
"""A tab sends a text to the other parser."""


def reading(folder, text):
    def lined(value):
        members = value.values() if isinstance(value, dict) else value
        return (value.line, value.lines, list(map(lined, members))) if hasattr(value, "lines") else repr(value)

    (folder / "a.yaml").write_bytes(text.encode())
    try:
        return lined(read_source(folder / "a.yaml", "a.yaml"))
    except ManifestError as error:
        return str(error)


@pytest.mark.parametrize("text", [TEXT, TEXT.replace("\n", "\r\n")])
def test_an_ordinary_text_takes_the_quick_way_with_the_same_values_lines_and_spans(tmp_path, text):
    assert quick_node(text.encode()) and not quick_node((text + SLOWLY).encode())
    assert reading(tmp_path, text) == reading(tmp_path, text + SLOWLY)
    assert astuple(find_spans(text)) == astuple(find_spans(text + SLOWLY))
    words = read_source(tmp_path / "a.yaml", "")["tools"][1]["words"]
    assert words == ["no", "on", "012", 1000.0, "1:30", None, True, "1", "2026-01-02"]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.integers(0, len(TEXT)), st.lists(st.sampled_from(PIECES), min_size=1, max_size=2))
def test_no_slip_of_the_hand_is_read_differently(tmp_path_factory, place, pieces):
    text, folder = TEXT[:place] + "".join(pieces) + TEXT[place:], tmp_path_factory.getbasetemp()
    assert reading(folder, "# x\n" + text) == reading(folder, SLOWLY + text)


def test_a_block_that_the_slow_parser_refuses_gets_a_message_with_its_line(tmp_path):
    assert reading(tmp_path, SLOWLY + "a: |\n \n   x\n").startswith("a.yaml:4: not valid YAML: more indented")
