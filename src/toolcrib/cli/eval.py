"""The eval command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolcrib.cli.options import AsJson, File, Profile
from toolcrib.core.errors import UsageError

if TYPE_CHECKING:
    from toolcrib.cli.context import Context
    from toolcrib.cli.terminal import Terminal
    from toolcrib.core.events import Event
    from toolcrib.evals import Outcome, Trial

_STYLES = {"passed": "green", "failed": "red", "error": "yellow"}


def evaluate(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Files of cases. Default: evals.yaml beside the manifest."),
    ] = None,
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="MODEL", help="A model of the manifest, or provider:model. Repeat to compare."),
    ] = None,
    name: Annotated[
        str,
        typer.Option("--name", "-k", metavar="TEXT", help="Only cases with this in their name. With --save: its name."),
    ] = "",
    no_triggers: Annotated[bool, typer.Option("--no-triggers", help="Leave out the tools' triggers.")] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML here.")] = None,
    save: Annotated[str | None, typer.Option(metavar="RUN", help="Add this run as a case, and run nothing.")] = None,
    file: File = None,
    profile: Profile = None,
    as_json: AsJson = False,
) -> None:
    """Check that agents make the expected calls and answers. Writes are only previewed."""
    from toolcrib import evals
    from toolcrib.cli.context import open_context

    files, models = files or [], list(dict.fromkeys(models or []))
    if save is not None and (len(files) > 1 or models or junit):
        raise UsageError("--save adds one case to one file and runs nothing, so it takes no --model or --junit.")
    with open_context(file, profile, as_json) as context:
        if save is not None:
            _save(context, save, files[0] if files else None, name)
            return
        # A misspelt model or an unwritable report should not come to light after an hour's work.
        context.crib.require_models(models)
        trials = context.wait(evals.plan(context.crib, files, triggers=not no_triggers, only=name))
        if junit:
            _write(junit, b"")
        outcomes = _follow(context, trials, models)
        report = evals.document(outcomes)
        if as_json:
            context.terminal.document(report)
        else:
            _show(context.terminal, outcomes)
        for note in report["notes"]:
            context.terminal.note(note)
        if junit:
            _write(junit, evals.junit(outcomes))
    raise typer.Exit(0 if report["ok"] else 1)


def _save(context: "Context", run_id: str, path: Path | None, name: str) -> None:
    from toolcrib.evals import save_case
    from toolcrib.evals.cases import default_file

    path = path or default_file(context.crib.manifest)
    name = context.wait(save_case(context.crib, context.wait(context.crib.get_run(run_id)), path, name=name))
    if context.terminal.as_json:
        context.terminal.document({"name": name, "file": str(path)})
    else:
        context.terminal.say(
            f'Added "{name}" to {path}. It expects the same arguments exactly; loosen those that may vary.'
        )


def _write(path: Path, content: bytes) -> None:
    try:
        if path.is_file() and path.read_bytes().lstrip(b"\xef\xbb\xbf \r\n")[:1] not in (b"", b"<"):
            raise UsageError(f"{path} is not an XML report, so it was left as it is. Give --junit another file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from None


def _follow(context: "Context", trials: "list[Trial]", models: list[str]) -> "list[Outcome]":
    from toolcrib.cli.views import one_line
    from toolcrib.evals import evaluate

    terminal, total, started = context.terminal, len(trials) * (len(models) or 1), 0
    told: set[str] = set()

    def start(trial: "Trial", model: str | None) -> None:
        nonlocal started
        started += 1
        terminal.note(f"[{started}/{total}] {one_line(trial.case.title)}{f' ({model})' if model else ''}")

    def hear(event: "Event") -> None:
        if event.type == "notice" and event.data["text"] not in told:
            told.add(event.data["text"])
            terminal.note(f"  {event.data['text']}")
        for call in event.data["calls"] if event.type == "model.replied" else ():
            terminal.note(f"  → {one_line(call['tool'])}")

    def end(outcome: "Outcome") -> None:
        terminal.note(f"  {outcome.status} in {outcome.seconds:.1f} s", _STYLES[outcome.status])

    return context.wait(evaluate(context.crib, trials, models, on_start=start, on_event=hear, on_outcome=end))


def _show(terminal: "Terminal", outcomes: "list[Outcome]") -> None:
    from toolcrib.cli import views
    from toolcrib.evals.reports import by_model, totals

    for outcome in outcomes:
        if outcome.problems:
            trial, model = outcome.trial, f", {outcome.model}" if outcome.model else ""
            heading = f"{outcome.status.upper()} {trial.case.title} ({trial.source}{model})"
            terminal.say(heading, _STYLES[outcome.status])
            terminal.say("".join(f"  {problem}\n" for problem in outcome.problems))
    groups = by_model(outcomes)
    rows = [
        [views.one_line(row[0].trial.case.title), *(outcome.status for outcome in row)]
        for row in zip(*groups.values(), strict=True)
    ]
    terminal.out.print(views.table(["case", *(model or "result" for model in groups)], rows), "")
    for name, group in groups.items():
        line = (
            "{passed} of {cases} passed, {failed} failed, {errors} could not run; {seconds:.1f} s, {tokens:,} tokens."
        )
        terminal.say((f"{name}: " if name else "") + line.format_map(totals(group)), "bold")
