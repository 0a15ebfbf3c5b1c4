import pytest

from toolcrib.core.table import Table


def test_a_table_is_read_from_a_result_and_written_back_whole():
    data = {"columns": ["a", "a"], "rows": [[1, None]], "truncated": True}
    assert Table.of(data) == Table(["a", "a"], [[1, None]], {"truncated": True})
    assert Table.of(data).to_dict() == data


@pytest.mark.parametrize(
    "data",
    [None, "rows", [], {"rows": []}, {"columns": 2, "rows": 3}, *({"columns": ["a"], "rows": [r]} for r in ("x", []))],
)
def test_other_data_is_no_table(data):
    assert Table.of(data) is None
