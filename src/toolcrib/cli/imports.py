"""Commands that add a tool from something that already describes it: import openapi, import curl."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolcrib.cli.options import AsJson, File, manifest_path, read_text
from toolcrib.core.errors import UsageError
from toolcrib.core.values import dump

if TYPE_CHECKING:
    from toolcrib.editing.drafts import Draft

app = typer.Typer(help="Add a tool from an OpenAPI document or a curl command.", no_args_is_help=True)

EntryName = Annotated[str, typer.Option("--name", metavar="NAME", help="What to call the new entry.")]
_SHOWN_ACTIONS = 12


@app.command()
def openapi(
    spec: Annotated[str, typer.Argument(metavar="FILE", help="An OpenAPI 2.0, 3.0 or 3.1 document, YAML or JSON.")],
    name: EntryName = "",
    tag: Annotated[
        list[str] | None, typer.Option(metavar="TAG", help="The operations with this tag. Repeatable.")
    ] = None,
    operation: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="This operation; * matches any text. Repeatable.")
    ] = None,
    base_url: Annotated[str, typer.Option(metavar="URL", help="The server, in place of the document's.")] = "",
    file: File = None,
    as_json: AsJson = False,
) -> None:
    """Add the operations of an OpenAPI document. No request is sent."""
    from toolcrib.editing.openapi import draft_from_openapi

    path = _manifest(file)
    draft = draft_from_openapi(
        spec, path.parent, name=name, base_url=base_url, tags=tag or [], operations=operation or []
    )
    _add(path, draft, name, as_json)


# The parser's own complaint about words too many would quote them, credentials and all.
@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def curl(
    context: typer.Context,
    command: Annotated[
        str,
        typer.Argument(
            help="The whole command in quotes, or - for standard input, which keeps it out of the shell's history."
        ),
    ],
    name: EntryName = "",
    file: File = None,
    as_json: AsJson = False,
) -> None:
    """Add a curl command as a tool. Its credentials go to .env, and nothing in it is run."""
    from toolcrib.editing import read_manifest
    from toolcrib.editing.curl import draft_from_curl
    from toolcrib.manifest.secret_rules import declared_in

    if context.args:
        raise UsageError("Put the whole curl command in quotes, or run `toolcrib import curl -` and paste it there.")
    path, command = _manifest(file), read_text(None) if command == "-" else command
    draft = draft_from_curl(command, name=name, declared=declared_in(read_manifest(path).document))
    _add(path, draft, name, as_json)


def _manifest(file: Path | None) -> Path:
    path = manifest_path(file)
    return path / "toolcrib.yaml" if path.is_dir() else path


def _add(path: Path, draft: "Draft", name: str, as_json: bool) -> None:
    from toolcrib.cli.terminal import Terminal
    from toolcrib.editing.drafts import add_draft

    added, terminal = add_draft(path, draft, name), Terminal(as_json)
    if as_json:
        terminal.document(asdict(added))
        return
    more = len(added.tools) - _SHOWN_ACTIONS
    tools = ", ".join(added.tools[:_SHOWN_ACTIONS]) + (f" and {more} more" if more > 0 else "")
    terminal.say(f'Added "{added.name}" to {path}: {tools}.')
    if added.saved_variables:
        terminal.say(f"Saved in {path.with_name('.env')}: {', '.join(added.saved_variables)}. Keep that file private.")
    for need, names in (("Set", added.missing_variables), ("For some operations, also set", added.optional_variables)):
        if names:
            terminal.say(f"{need} in {path.with_name('.env')} or the environment: {', '.join(names)}.", "yellow")
    for operation, reason in added.unsupported.items():
        terminal.say(f"Not supported: {operation}: {reason}.", "yellow")
    for note in added.notes:
        terminal.say(note)
    option = "" if path == Path("toolcrib.yaml") else f" -f {shlex.quote(str(path))}"
    if len(added.tools) > 1:
        terminal.say(f"List them: toolcrib tools{option}")
    else:
        arguments = f" --args '{dump(dict.fromkeys(draft.arguments, '...'))}'" if draft.arguments else ""
        terminal.say(f"See its request: toolcrib call {shlex.quote(added.name)}{arguments} --dry-run{option}")
