"""The pages of the manual, and the examples in them."""

import re
import shlex
import subprocess
from contextlib import contextmanager

import pytest

from tests.needs import ROOT

PAGES = [page for pattern in ("*.md", "docs/**/*.md", "examples/*/README.md") for page in sorted(ROOT.glob(pattern))]
PAGES.remove(ROOT / "CHANGELOG.md")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def examples(language, pages=PAGES):
    return [
        pytest.param(text, id=f"{page.stem}-{n}") for page in pages for n, text in enumerate(blocks(page, language))
    ]


def transcript(page):
    """Each command of its `console` blocks, with the lines of output that are shown under it."""
    steps = [step for text in blocks(page, "console") for step in re.split(r"^\$ ", text, flags=re.M)[1:]]
    return [(command, shown) for command, *shown in map(str.splitlines, steps)]


def type_in(site, command):
    if command.startswith("toolcrib "):
        return site.cli(*shlex.split(command)[1:])
    return subprocess.run(command, shell=True, cwd=site.folder, capture_output=True, text=True, check=True)


def scripted(server):
    """A ScriptedServer, as a model in a manifest."""
    return f'{{provider: openai-compatible, model: m, base_url: "{server.url}"}}'


def with_model(manifest, server):
    """The text of a manifest that begins with `models` and goes on with `tools`, with other models."""
    return f"models: {{default: {scripted(server)}}}" + manifest[manifest.index("\ntools:") :]


@contextmanager
def served(site, words):
    """Runs a `serve` command on a free port. Yields its address and the key that it printed."""
    with site.start(*words, "--port", "0") as process:
        try:
            printed = ""
            while "Serving on" not in printed:
                line = process.stdout.readline()
                assert line, process.stderr.read()
                printed += line
            yield re.search(r"http://[\d.:]+", printed)[0], re.search(r"tck_\w+", printed)[0]
        finally:
            process.terminate()
