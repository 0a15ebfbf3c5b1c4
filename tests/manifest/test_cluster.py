import subprocess
import sys

import pytest

from tests.needs import free_port
from toolcrib.core.errors import ManifestError

URL = "postgresql://crib:hunter22@127.0.0.1:{port}/journal"
BOTH = f'journal: "{URL.format(port=5432)}", temporal: "localhost:7233"'


def test_the_environment_or_a_profile_switches_it_on(site, monkeypatch):
    site.write(f"""
    cluster: {{journal: "${{JOURNAL:-}}", temporal: "${{QUEUE:-}}", takeover_seconds: 7}}
    profiles: {{prod: {{cluster: {{{BOTH}}}}}}}
    """)
    assert site.open().manifest.cluster is None
    manifest = site.open(profile="prod").manifest
    assert (manifest.cluster.temporal, manifest.cluster.takeover_seconds) == ("localhost:7233", 7)
    monkeypatch.setenv("JOURNAL", URL.format(port=1).replace("hunter22", "hunter33"))
    monkeypatch.setenv("QUEUE", "localhost:1234")
    manifest = site.open().manifest
    assert manifest.secrets.redact("hunter33 localhost:1234") == "[secret:JOURNAL] localhost:1234"
    assert "hunter33" not in repr(manifest.cluster)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f'cluster: {{journal: "{URL.format(port=1)}"}}', '"journal" is set and "temporal" is not'),
        ("cluster: {temporal: 'localhost:7233'}", '"temporal" is set and "journal" is not'),
        ("cluster: {journal: '${NOT_THERE}', temporal: 'localhost:7233'}", "NOT_THERE is not set"),
        ("cluster: {journal: 'postgresql://a:x@hunter22@h/d', temporal: 'h:1'}", "%40"),
        (f"cluster: {{{BOTH.replace('localhost:7233', 'http://localhost')}}}", "not host:port"),
        (f"cluster: {{{BOTH}, key_file: k.pem}}", "go together"),
        ("cluster: yes please", "takes the keys"),
        ("profiles: {prod: {cluster: {journl: x}}}", 'did you mean "journal"'),
        (
            f"{{cluster: {{{BOTH}}}, tools: [{{name: s, kind: sql, url: 'postgres://localhost/journal'}}]}}",
            "no tool may",
        ),
    ],
)
def test_a_mistake_is_named_and_never_means_one_machine(site, text, words):
    with pytest.raises(ManifestError, match=rf"toolcrib.yaml:1: .*{words}") as raised:
        site.write(text).open()
    assert "hunter22" not in str(raised.value)


def test_commands_say_what_is_missing(site):
    done = site.write("tools: []").cli("worker")
    assert (done.returncode, "A worker needs a cluster" in done.stderr) == (2, True)
    done = site.write(f"cluster: {{{BOTH.replace('5432', str(free_port()))}}}").cli("keys", "list")
    assert done.returncode == 1 and "cannot be reached" in done.stderr and "hunter22" not in done.stderr
    without = "import sys; sys.modules['temporalio'] = None; from toolcrib.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", without, "runs"], cwd=site.folder, capture_output=True, text=True)
    assert done.stderr.startswith("The manifest sets `cluster`, which needs the extra")
    assert sys.executable in done.stderr and "toolcrib[" not in done.stderr


def test_one_machine_imports_nothing_of_a_cluster(site):
    site.write("tools: [{name: add, function: sample.add, effect: read}]")
    script = """
import sys, toolcrib, toolcrib.cli, toolcrib.server.main
with toolcrib.BlockingWorkspace.open() as crib:
    print(crib.call("add", {"a": 1}).data, {"psycopg", "temporalio"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=site.folder, text=True) == "2 set()\n"
