"""The page on architecture names real files, and the functions that a real request passes, in their order."""

import re
import threading

from tests.needs import ROOT
from tests.servers.toolcrib import serving
from toolcrib.starter import write_starter
from toolcrib.testing import ScriptedModel, call

PAGE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
PACKAGE = ROOT / "src/toolcrib"


def test_its_paths_exist():
    paths = re.findall(r"`((?!src/)\w+/[\w/.]*)`", PAGE)
    assert paths
    assert [path for path in paths if not (PACKAGE / path).exists()] == []


def test_a_request_passes_its_functions_in_order(site):
    rows = re.findall(r"^\| `([\w.]+)` \| `([\w/]+\.py)` \|", PAGE, re.M)
    entered = {}

    def note(frame, event, _):
        if event == "call":
            entered.setdefault((frame.f_code.co_qualname, frame.f_code.co_filename))

    write_starter(site.manifest)
    threading.setprofile(note)
    try:
        with serving(site.manifest, ScriptedModel(call("shop_query", sql="SELECT 1"), "One.")) as server:
            entered.clear()
            assert server.user.post("/v1/runs", json={"agent": "query_expert", "prompt": "Hi"}).json()["text"] == "One."
    finally:
        threading.setprofile(None)
    passed = [(name, file.replace("\\", "/").rpartition("/toolcrib/")[2]) for name, file in entered]
    assert rows
    assert [frame for frame in passed if frame in rows] == rows
