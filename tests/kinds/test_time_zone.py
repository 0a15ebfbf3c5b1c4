import shutil
from pathlib import Path

import pytest

from tests.needs import missing
from toolcrib.kinds.time_zone import machine_zone

ZONES = Path("/usr/share/zoneinfo")


@pytest.mark.parametrize(
    ("variable", "link", "copy", "debian", "expected"),
    [
        ("", "", "", "", "UTC"),
        ("", "America/Sao_Paulo", "", "", "America/Sao_Paulo"),
        ("", "", "Europe/Lisbon", "Europe/Lisbon\n", "Europe/Lisbon"),
        ("", "Asia/Tokyo", "", "Etc/UTC\n", "Asia/Tokyo"),
        ("", "Asia/Tokyo", "", "\n", "Asia/Tokyo"),
        ("Europe/Lisbon", "Asia/Tokyo", "", "", "Europe/Lisbon"),
        (f":{ZONES}/Europe/Lisbon", "Asia/Tokyo", "", "", "Europe/Lisbon"),
        (":/etc/localtime", "Asia/Tokyo", "", "", "Asia/Tokyo"),
        ("no such zone", "Asia/Tokyo", "", "", "Asia/Tokyo"),
    ],
)
def test_the_machines_zone(tmp_path, monkeypatch, variable, link, copy, debian, expected):
    if not ZONES.is_dir():
        missing("the system's time zone database")
    monkeypatch.setenv("TZ", variable)
    if link:
        (tmp_path / "localtime").symlink_to(ZONES / link)
    if copy:
        shutil.copy(ZONES / copy, tmp_path / "localtime")
    if debian:
        (tmp_path / "timezone").write_text(debian)
    assert machine_zone(tmp_path) == expected
