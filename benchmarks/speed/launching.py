"""Starting the scripted model, and the settings that every measured process gets."""

import os
import platform
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from environments import CACHE, HERE

# Built up from nothing, so that no proxy, key or tracing setting of the user's reaches a contender.
VARIABLES = {
    **{name: os.environ[name] for name in ("PATH", "HOME", "PYTHONPATH") if name in os.environ},
    "PYTHONPYCACHEPREFIX": str(CACHE / "bytecode"),
    "MODEL_KEY": "not-a-real-key-for-the-scripted-model",
    "AGNO_TELEMETRY": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
}


@contextmanager
def scripted_model(python: Path | str) -> Iterator[str]:
    """Its address."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([python, HERE / "model.py"], **pipes, env=VARIABLES, text=True) as server:
        if not (address := server.stdout.readline().strip()):
            raise SystemExit("The scripted model did not start; its error is above.")
        yield address


def machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    processor = named[1] if named else platform.machine()
    return f"{os.cpu_count()} cores ({processor}), {platform.system()}, Python {platform.python_version()}"
