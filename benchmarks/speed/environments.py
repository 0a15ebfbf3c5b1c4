"""One virtual environment for each contender, under the user's cache folder."""

import hashlib
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPO = HERE.parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "toolcrib" / "speed"


@dataclass(frozen=True)
class Contender:
    title: str
    package: str
    """The one whose version is printed."""
    install: tuple[str, ...]
    pins: tuple[Path, ...] = (HERE / "constraints.txt",)


CONTENDERS = {
    "toolcrib": Contender(
        "Toolcrib", "toolcrib", ("-e", str(REPO)), (REPO / "constraints.txt", REPO / "pyproject.toml")
    ),
    "agno": Contender("Agno", "agno", ("agno", "openai")),
    "pydantic-ai": Contender("Pydantic AI", "pydantic-ai-slim", ("pydantic-ai-slim[openai]",)),
    "langchain": Contender("LangChain", "langchain", ("langchain", "langchain-openai")),
    "openai-agents": Contender("OpenAI Agents SDK", "openai-agents", ("openai-agents",)),
    "aiohttp": Contender("Bare aiohttp loop", "aiohttp", ("aiohttp",)),
}
PEERS = [name for name in CONTENDERS if name not in ("toolcrib", "aiohttp")]


def python_for(name: str) -> Path:
    """The contender's interpreter. Its environment is made again whenever the pins change."""
    contender, folder = CONTENDERS[name], CACHE / name
    python, stamp = folder / "bin" / "python", folder / "stamp"
    wanted = hashlib.sha256(repr([sys.version, contender, [pin.read_text() for pin in contender.pins]]).encode())
    if stamp.exists() and stamp.read_text() == wanted.hexdigest():
        return python
    print(f"Installing {contender.title} in {folder}", file=sys.stderr)
    if uv := shutil.which("uv"):
        commands = [[uv, "venv", "-q", "--clear", "-p", sys.executable, folder], [uv, "pip", "install", "-p", python]]
    else:
        commands = [[sys.executable, "-m", "venv", "--clear", folder], [python, "-m", "pip", "install"]]
    commands[1] += ["-q", "-c", contender.pins[0], *contender.install]
    if any(subprocess.run(command, stdout=sys.stderr).returncode for command in commands):
        raise SystemExit(f"{contender.title} could not be installed; the installer's message is above.")
    stamp.write_text(wanted.hexdigest())
    return python
