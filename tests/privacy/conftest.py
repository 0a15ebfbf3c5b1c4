import json
import random
import sqlite3
from contextlib import closing

import pytest

TOOLS = """
tools:
  - {name: db, kind: sql, url: "sqlite:///shop.db"}
  - {name: bash, kind: shell, approval: allow}
  - {name: send, function: sample.send, approval: allow}
  - {name: find, function: crm.find, effect: read}
agents:
  - {name: clerk, tools: [db, send, find]}
  - {name: analyst, tools: [bash, send]}
"""
CRM = """
PEOPLE = {"52998224725": "Ana", "111.444.777-35": "Rui"}
def find(cpf: str): return PEOPLE.get(cpf, "nobody")
"""


@pytest.fixture
def customers(site):
    """A shop with a hundred customers, whose figures have the very form of their phones and SSNs."""
    draw = random.Random(1).randrange
    phones = [
        lambda: f"415{draw(2_000_000, 9_999_999)}",
        lambda: f"119{draw(10**7, 10**8)}",
        lambda: f"+39347{draw(10**6, 10**7)}",
        lambda: f"912 {draw(100, 999)} {draw(100, 999)}",
        lambda: f"07{draw(10**8, 10**9)}",
    ]
    rows = []
    for number in range(100):
        row = {
            "id": number,
            "name": 'Lima, "Ana"\nJr',
            "phone": phones[number % 5](),
            "ssn": f"{draw(10**7, 8 * 10**8):09}",
        }
        row["profile"] = json.dumps({"phone": row["phone"], "ssn": row["ssn"]})
        rows.append(row | {"reach": draw(2 * 10**9, 9 * 10**9), "sms_sent": draw(10**8, 10**9)})
    with closing(sqlite3.connect(site.folder / "shop.db")) as db, db:
        db.execute(f"CREATE TABLE customers ({', '.join(rows[0])})")
        db.executemany("INSERT INTO customers VALUES (?, ?, ?, ?, ?, ?, ?)", [tuple(row.values()) for row in rows])
    (site.folder / "crm.py").write_text(CRM)
    site.write(TOOLS)
    return rows
