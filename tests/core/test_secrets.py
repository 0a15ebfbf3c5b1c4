import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolcrib.core.secrets import Secrets
from toolcrib.core.values import dump

SECRETS = ['with "quotes" and \\', "two\nlines\x01", "pässwörd-1", "1234"]
FORMS = [form for secret in SECRETS for form in (secret, json.dumps(secret), repr(secret))]
TEXT = st.lists(st.sampled_from([*FORMS, " ", "a", "\\", "é", "\ud800"]), max_size=3).map("".join)
DATA = st.recursive(
    TEXT | st.integers() | st.none(), lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=4
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(DATA)
def test_data_is_redacted_as_if_string_by_string(data):
    secrets = Secrets()
    for secret in SECRETS:
        secrets.redact_data(data)
        secrets.add(secret)
    expected = secrets.redact_value(data)
    assert secrets.redact_data(data) == (expected, dump(expected))


def test_clean_data_is_copied_so_that_a_tool_cannot_change_what_was_recorded():
    data = {"rows": [1]}
    copy, _ = Secrets().redact_data(data)
    data["rows"].append(2)
    assert copy == {"rows": [1]}


@pytest.mark.parametrize("data", [{1, 2}, {(1, 2): 3}, b"raw"])
def test_what_is_not_json_is_refused(data):
    with pytest.raises(TypeError):
        Secrets().redact_data(data)
