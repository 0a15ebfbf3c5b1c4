"""The file of cases, read with the same care for lines and mistakes as a manifest."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from toolcrib.core.errors import ManifestError, suggest
from toolcrib.core.settings import AnyCase, Settings
from toolcrib.core.values import Json, as_list, map_scalars
from toolcrib.evals.matching import check_matchers, check_part, check_regex
from toolcrib.manifest import Manifest
from toolcrib.manifest.entries import Place
from toolcrib.manifest.source import line_of, read_source
from toolcrib.manifest.validation import validate


def _usable(expected: Json) -> Json:
    check_matchers(expected)
    return expected


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


def _given(value: Json) -> Json:
    if value is None:
        raise ValueError("it has no value, so it would check nothing. Indent its value under it, or remove the key")
    return value


Expected = Annotated[Any, AfterValidator(_usable)]
Text = Annotated[str, AfterValidator(_not_blank)]
_OneOrMore = BeforeValidator(as_list)
_Parts = Annotated[list[Annotated[Text, BeforeValidator(check_part)]], _OneOrMore, BeforeValidator(_given)]


class ExpectedCall(Settings):
    tool: Text
    """An address, an entry for any of its actions, or an agent."""
    arguments: dict[str, Expected] = {}
    status: Annotated[Literal["ok", "error", "denied", "pending"], AnyCase] | None = None
    """Left out, it is any under `never`. Under `calls` it is `ok`, or a previewed write that would ask."""


Calls = Annotated[
    list[Annotated[ExpectedCall, BeforeValidator(lambda value: {"tool": value} if isinstance(value, str) else value)]],
    _OneOrMore,
]


class Stub(Settings):
    tool: Text
    """An address, or an entry for all of its actions."""
    arguments: dict[str, Expected] = {}
    data: Any = None
    error: Text | None = None

    @model_validator(mode="after")
    def _has_a_result(self) -> Self:
        if not self.model_fields_set & {"data", "error"}:
            raise ValueError('a stub needs "data", which the tool returns, or "error", with which it fails')
        return self


class Answer(Settings):
    contains: _Parts = []
    not_contains: _Parts = []
    regex: Annotated[Annotated[Text, AfterValidator(check_regex)] | None, BeforeValidator(_given)] = None
    status: Annotated[Literal["completed", "waiting", "limit", "failed"], AnyCase] = "completed"
    output: Annotated[Expected, BeforeValidator(_given)] = None


class Turn(Settings):
    prompt: Text
    answer: Text


class Case(Settings):
    name: str = ""
    agent: Text
    prompt: Text
    client: dict[str, Any] = {}
    claimed: dict[str, Any] = {}
    stubs: Annotated[list[Stub], _OneOrMore] = []
    history: list[Turn] = []
    calls: Calls | None = None
    """An empty list means that there is to be no call at all."""
    ordered: bool = False
    never: Calls = []
    answer: Answer = Field(default_factory=Answer)

    @property
    def title(self) -> str:
        return " ".join((self.name.strip() or self.prompt).split())[:200]


def default_file(manifest: Manifest) -> Path:
    return manifest.path.parent / "evals.yaml"


def read_cases(path: Path) -> list[tuple[Case, Place]]:
    """Raises ManifestError with every mistake, each with its file and line."""
    label = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    if not path.exists():
        raise ManifestError(f"{label}: no such file.")
    entries = _entries(read_source(path, label), label)
    found: dict[str, tuple[Case, Place]] = {}
    problems = []
    for index, raw in enumerate(entries):
        try:
            if not isinstance(raw, dict):
                raise ManifestError(f'{label}:{line_of(entries, [index])}: a case needs "agent" and "prompt" as keys.')
            place = Place(label, f'case "{raw["name"]}"' if raw.get("name") else f"case {index + 1}", raw)
            case, _ = validate(Case, map_scalars(raw, _unfilled), place, {})
            assert case is not None
            if case.title in found:
                first = found[case.title][1].at()
                raise ManifestError(f'{place.at()}: {first} is called "{case.title}" too. Give each its own "name".')
            found[case.title] = case, place
        except ManifestError as error:
            problems.append(str(error))
    if problems:
        raise ManifestError("\n".join(problems))
    return list(found.values())


def _entries(source: Json, label: str) -> list[Json]:
    if source is None:
        return []
    if isinstance(source, dict):
        for key in source:
            if key != "cases":
                raise ManifestError(f'{label}:{line_of(source, [key])}: unknown key "{key}"{suggest(key, ["cases"])}')
        if isinstance(entries := source.get("cases"), list | None):
            return entries or []
    raise ManifestError(f'{label}:{line_of(source, ["cases"])}: expected "cases:", then a list with "-" before each.')


def _unfilled(value: Json) -> Json:
    """A prompt may well hold ${NAME} as text, and no secret is to find its way into one."""
    return value.replace("${", "$${") if isinstance(value, str) else value
