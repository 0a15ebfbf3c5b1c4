"""Misses and false alarms in telling secrets from ordinary values: python benchmarks/secret_detection.py

The cases in secret_detection.tsv are model-labelled. docs/manifest.md says how far the rules have seen them.
In a value, `<62:32>` stands for 32 characters drawn from that alphabet, so that the file holds no real key.
"""

import argparse
import random
import re
import string
from collections import Counter
from pathlib import Path

from toolcrib.manifest.secret_rules import find_secrets

ALPHABETS = {
    "10": string.digits,
    "16": "0123456789abcdef",
    "26": string.ascii_lowercase,
    "36": string.ascii_uppercase + string.digits,
    "62": string.ascii_letters + string.digits,
    "64": string.ascii_letters + string.digits + "-_",
}


def is_hidden(place: str, name: str, value: str) -> bool:
    """`place` is `text` or a key of an entry. A name such as `X-Shop=SHOP` takes its value from a variable."""
    field, _, variable = name.partition("=")
    entry = {} if place == "text" else {place: {field: f"${{{variable}}}" if variable else value}}
    text = f"It said {value} there."
    return find_secrets(entry, {variable: value} if variable else {}).redact(text) != text


def main() -> None:
    draw, total, wrong = random.Random(0), Counter[str](), Counter[str]()
    for line in Path(__file__).with_suffix(".tsv").read_text(encoding="utf-8").splitlines():
        label, place, name, form = line.split("\t")
        value = re.sub(
            r"<(\d+):(\d+)>", lambda found: "".join(draw.choices(ALPHABETS[found[1]], k=int(found[2]))), form
        )
        group = f"{label} in {'text' if place == 'text' else 'a manifest'}"
        total[group] += 1
        if is_hidden(place, name, value) != (label == "secret"):
            wrong[group] += 1
            print("wrong:", line)
    for group, count in total.items():
        print(f"{group}: {wrong[group]} of {count} wrong")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
