"""The IANA name of the machine's time zone, which services want and the standard library does not give."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from zoneinfo import ZoneInfo


def machine_zone(etc: Path = Path("/etc")) -> str:
    if sys.platform == "win32":
        from tzlocal import get_localzone_name

        return get_localzone_name() or "UTC"
    # Where `localtime` is a copy, only Debian's `timezone` has its name. That can be out of date, though.
    debian = ""
    with suppress(OSError, ValueError):
        name = (etc / "timezone").read_text().strip()
        debian = name if Path("/usr/share/zoneinfo", name).read_bytes() == (etc / "localtime").read_bytes() else ""
    for path in (os.environ.get("TZ", "").removeprefix(":"), debian, os.path.realpath(etc / "localtime")):
        parts = Path(path).parts
        for start in range(len(parts)):
            with suppress(KeyError, ValueError, OSError):
                if (name := "/".join(parts[start:])) != "localtime":
                    return ZoneInfo(name).key
    return "UTC"
