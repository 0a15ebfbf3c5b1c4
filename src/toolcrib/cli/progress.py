"""A run as it happens, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.live import Live
from rich.spinner import Spinner

from toolcrib.cli.terminal import Terminal, plain
from toolcrib.cli.views import one_line
from toolcrib.core.events import Event
from toolcrib.core.table import Table
from toolcrib.core.values import JsonObject, dump


class Progress:
    def __init__(self, terminal: Terminal) -> None:
        self.run_id = ""
        """The top-level run that was last heard of."""
        self._terminal = terminal
        self._depths: dict[str, int] = {}
        self._spinner = Spinner("dots")
        self._noticed: set[str] = set()
        self._live: Live | None = None
        self._draft = ""

    @contextmanager
    def showing(self) -> Iterator[None]:
        self._draft = ""
        self._spinner.update(text="")
        self._live = Live(self._spinner, console=self._terminal.err, transient=True, refresh_per_second=8)
        try:
            self._animate(True)
            yield
        finally:
            self._animate(False)
            self._live = None

    def __call__(self, event: Event) -> None:
        data = event.data
        if "parent_id" in data:
            self._depths[event.run_id] = self._depths.get(data["parent_id"], 0) + 1
        elif event.type in ("run.started", "run.resumed") and not self.run_id:
            self.run_id = event.run_id
        # A notice may announce a download, whose progress bar needs the line to itself.
        self._animate(event.type != "notice")
        self._draft = self._draft + data["text"] if event.type == "text" else ""
        self._spinner.update(text=plain(self._draft[-1000:]))
        margin = "  " * self._depths.get(event.run_id, 0)
        if event.type == "notice" and data["text"] not in self._noticed:
            self._noticed.add(data["text"])
            self._terminal.note(margin + data["text"])
        elif event.type == "model.replied":
            for call in data["calls"]:
                self._terminal.note(f"{margin}→ {call['tool']} {one_line(_arguments(call['arguments']), 300)}")
        elif event.type == "call.finished":
            style = "dim" if data["status"] == "ok" else "red"
            self._terminal.note(f"{margin}← {data['tool']}: {one_line(_outcome(data), 300)}", style)

    def _animate(self, wanted: bool) -> None:
        if self._live and self._terminal.err.is_terminal and wanted != self._live.is_started:
            self._live.start() if wanted else self._live.stop()


def _arguments(arguments: JsonObject) -> str:
    values = list(arguments.values())
    return values[0] if len(values) == 1 and isinstance(values[0], str) else dump(arguments)


def _outcome(result: JsonObject) -> str:
    if result["status"] == "ok" and (table := Table.of(result["data"])):
        count = len(table.rows)
        return f"{count} row{'' if count == 1 else 's'}"
    return f"{result['status']}. {result['message']}".removesuffix(". ")
