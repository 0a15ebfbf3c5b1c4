"""The command that adds an optional part to this very installation."""

import re
import sys


def install_command(extra: str) -> str:
    """It names the extra's packages and never Toolcrib, whose name on PyPI is not ours."""
    from importlib.metadata import distribution

    own = distribution("toolcrib")
    needs = (re.fullmatch(rf"(.+?) *; *extra == ['\"]{extra}['\"]", line) for line in own.requires or ())
    packages = " ".join(f'"{need[1]}"' for need in needs if need)
    # An editable install does not know of an extra that the clone has gained since.
    packages = packages or f'--editable ".[{extra}]"    # in the clone of Toolcrib'
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    # uv's environments have no pip.
    if (own.read_text("INSTALLER") or "").strip() == "uv":
        return f"uv pip install --python {python} {packages}"
    return f"{python} -m pip install {packages}"
