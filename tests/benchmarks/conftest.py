"""The benchmarks are scripts that import each other by their bare names."""

import json
import subprocess
import sys

import pytest

from tests.needs import ROOT

sys.path.append(str(ROOT / "benchmarks"))


@pytest.fixture
def benchmark():
    """Run a script against a scripted server. Returns its figures and its log."""

    def run(script, server, *arguments):
        model = ["--model", "openai-compatible:scripted", "--base-url", server.url, "--calling", "native"]
        command = [sys.executable, ROOT / "benchmarks" / script, *model, "--json", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr

    return run
