"""The pages of the manual, and the examples in them."""

import re

import pytest

from tests.needs import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def examples(language, pages=PAGES):
    return [
        pytest.param(text, id=f"{page.stem}-{n}") for page in pages for n, text in enumerate(blocks(page, language))
    ]
