"""Temporal's own development server on loopback, with its state in memory.

with temporal() as server:
    server.address
"""

import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.needs import free_port, program


class Temporal:
    def __init__(self, folder):
        self.port, self.log = free_port(), folder / "log"
        self.address = f"127.0.0.1:{self.port}"
        self.command = [program("temporal", Path.home() / ".cache/toolcrib-ci/temporal/bin"), "server", "start-dev"]
        self.command += ["--headless", "--ip", "127.0.0.1", "--port", str(self.port), "--log-level", "error"]

    def start(self):
        with self.log.open("wb") as output:
            self.process = subprocess.Popen(self.command, stdout=output, stderr=output, cwd=self.log.parent)
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            # It prints its address once the namespace exists.
            with suppress(OSError):
                if f":{self.port}\n" in self.log.read_text():
                    return socket.create_connection(("127.0.0.1", self.port)).close()
            time.sleep(0.05)
        self.stop()
        raise RuntimeError(f"Temporal did not start:\n{self.log.read_text()}")

    def stop(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def temporal():
    with tempfile.TemporaryDirectory(prefix="toolcrib-temporal-") as folder:
        server = Temporal(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()
