import os

from toolcrib.core.results import Result
from toolcrib.privacy import copied_from_files


async def test_only_the_identifier_columns_of_readable_tables_count(tmp_path):
    (folder := tmp_path / "files").mkdir()
    (tmp_path / "outside.csv").write_text("phone\n3471234567\n")
    (folder / "link.csv").symlink_to(tmp_path / "outside.csv")
    os.mkfifo(folder / "pipe.csv")
    (folder / "binary.csv").write_bytes(bytes(range(256)))
    rows = f"\ufeffssn;reach;phone\r\n{'x' * 200_000}\r\n{'²' * 9}\r\n036904399;2125550123;'+14155552671\r\n"
    (folder / "people.csv").write_text(rows, encoding="utf-8")
    result = Result.ok({"stdout": "036904399 2125550123 4155552671 3471234567"})
    assert await copied_from_files(result, folder) == {"036904399": "national_id", "4155552671": "phone"}
    (folder / "people.csv").write_text("phone\n2125550123\n")
    assert await copied_from_files(result, folder) == {"2125550123": "phone"}
