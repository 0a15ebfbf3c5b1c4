"""What there is to run: the cases of files, checked against the workspace, and one for each trigger."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from toolcrib.core.documents import ToolInfo
from toolcrib.core.errors import ManifestError, NotFound, SettingError, Unavailable, UsageError, suggest
from toolcrib.core.tool_names import REQUEST_SCHEMA
from toolcrib.engine.registry import Disabled
from toolcrib.evals.cases import Case, ExpectedCall, default_file, read_cases
from toolcrib.evals.judging import covers
from toolcrib.evals.matching import contains
from toolcrib.evals.shapes import impossible
from toolcrib.manifest.entries import Place
from toolcrib.manifest.references import split_address
from toolcrib.workspace import Workspace

TRIGGERS = "triggers"


@dataclass(frozen=True, slots=True)
class Trial:
    case: Case
    source: str
    """The file and line, or `triggers`."""
    picks: tuple[str, ...] = ()
    """For a trigger, the tools that have it. The first reply has to call one of them."""
    obstacle: str = ""
    """Why it cannot run."""


@dataclass(slots=True)
class _Reach:
    """The tools of an agent."""

    own: dict[str, ToolInfo] = field(default_factory=dict)
    team: dict[str, ToolInfo] = field(default_factory=dict)
    """With those of the agents under it."""
    missing: dict[str, str] = field(default_factory=dict)
    """Why each is unavailable."""
    disabled: dict[str, str] = field(default_factory=dict)

    @property
    def obstacle(self) -> str:
        # Without one of its tools an agent has other choices than in service, so a pass would prove nothing.
        return " ".join(dict.fromkeys(self.missing.values()))


async def plan(crib: Workspace, files: Sequence[Path] = (), *, triggers: bool = True, only: str = "") -> list[Trial]:
    """`only` keeps the cases whose name holds it. Raises UsageError for a mistake in a file, or for no cases."""
    agents, usual = crib.manifest.agents, default_file(crib.manifest)
    written = [pair for path in dict.fromkeys(files or [usual] * usual.exists()) for pair in read_cases(path)]
    known: dict[str, _Reach] = {}
    trials, problems = [], []
    for case, place in written:
        if case.agent not in agents:
            message = f'there is no agent "{case.agent}"{suggest(case.agent, agents)}'
            problems.append(place.explain(SettingError(message, "agent")))
            continue
        reach = await _reach(crib, case.agent, known)
        obstacle = reach.obstacle or _switched_off(case, reach)
        problems += [] if obstacle else _mistakes(case, place, reach)
        trials.append(Trial(case, place.at(), obstacle=obstacle))
    if problems:
        raise ManifestError("\n".join(problems))
    for name in [name for name, entry in agents.items() if triggers and entry.config.enabled]:
        trials += _trigger_trials(crib, name, await _reach(crib, name, known))
    if not trials:
        others = ', or give an agent\'s tools "triggers"' if triggers else ""
        raise UsageError(f"There are no cases. Write some in {files[0] if files else usual}{others}.")
    if not (chosen := [trial for trial in trials if contains(trial.case.title, only)]):
        raise UsageError(f'No case has "{only}" in its name{suggest(only, [trial.case.title for trial in trials])}')
    return chosen


async def _reach(crib: Workspace, name: str, known: dict[str, _Reach]) -> _Reach:
    if name in known:
        return known[name]
    agents = crib.manifest.agents
    entry, reach = agents[name], known.setdefault(name, _Reach())
    if why := entry.unavailable or ("" if entry.config.enabled else "it is disabled"):
        reach.missing[name] = f'The agent "{name}" is unavailable: {why}.'
    for index, address in enumerate(entry.config.tools):
        try:
            if (child := agents.get(address)) is None:
                reach.own |= {tool.name: tool for tool in await crib.actions(address)}
            elif child.config.enabled:
                below = await _reach(crib, address, known)
                reach.own[address] = ToolInfo(address, "", REQUEST_SCHEMA, "read", triggers=(*child.config.triggers,))
                reach.team |= below.team
                reach.missing |= below.missing
                reach.disabled |= below.disabled
            else:
                reach.disabled[address] = f'The agent "{address}" is disabled.'
        except Unavailable as error:
            (reach.disabled if isinstance(error, Disabled) else reach.missing)[address] = str(error)
        except NotFound as error:
            raise ManifestError(entry.place.explain(SettingError(str(error), "tools", index))) from None
    reach.team |= reach.own
    return reach


def _switched_off(case: Case, reach: _Reach) -> str:
    named = [call.tool for call in (*(case.calls or ()), *case.never)]
    absent = [tool for tool in named if not any(covers(tool, address) for address in reach.team)]
    reasons = (why for off, why in reach.disabled.items() for tool in absent if covers(off, tool) or covers(tool, off))
    return next(reasons, "")


def _mistakes(case: Case, place: Place, reach: _Reach) -> Iterator[str]:
    """A misspelt name under `never` would pass for ever."""
    for key, calls in (("calls", case.calls or []), ("never", case.never)):
        for index, call in enumerate(calls):
            for message, *path in _call_mistakes(call, case.agent, reach):
                yield place.explain(SettingError(message, key, index, *path))


def _call_mistakes(call: ExpectedCall, agent: str, reach: _Reach) -> Iterator[tuple[str, ...]]:
    schemas = [tool.parameters for address, tool in reach.team.items() if covers(call.tool, address)]
    if not schemas:
        yield f'the agent "{agent}" has no tool "{call.tool}"{suggest(call.tool, reach.team)}', "tool"
        return
    for name, expected in call.arguments.items():
        for message in impossible(call.tool, name, expected, schemas):
            yield message, "arguments", name


def _trigger_trials(crib: Workspace, agent: str, reach: _Reach) -> Iterator[Trial]:
    """An entry's trigger belongs to each of its actions, so any of them will do."""
    tools: dict[str, list[str]] = {}
    for address, tool in reach.own.items():
        for trigger in filter(str.strip, tool.triggers):
            tools.setdefault(trigger, []).append(address)
    for trigger, addresses in tools.items():
        case = Case(name=f"{agent} trigger: {trigger}", agent=agent, prompt=trigger)
        yield Trial(case, TRIGGERS, tuple(addresses), reach.obstacle)
    for address in crib.manifest.agents[agent].config.tools:
        parts = split_address(address, crib.manifest.tools)
        if parts and address in reach.missing and _has_triggers(crib.manifest.tools[parts[0]].place):
            case = Case(name=f"{agent} triggers of {address}", agent=agent, prompt=address)
            yield Trial(case, TRIGGERS, (address,), reach.missing[address])


def _has_triggers(entry: Place) -> bool:
    """By what is written, for an entry that cannot be built."""
    settings = [entry.source, *entry.source.get("per_action", {}).values()]
    return "preset" in entry.source or any(one.get("triggers") for one in settings)
