"""A model's own chat template: the prompt that it makes, and the form in which that model writes a call."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from toolcrib.core.errors import Unavailable
from toolcrib.core.values import Json, JsonObject, map_text
from toolcrib.models.local.jobs import Job
from toolcrib.models.modes.transcript import inert, prompt, responses, spaced

# Free white space lets a small model pad its JSON for ever. `lenient` skips keywords that cannot be enforced.
_GUIDANCE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}
# Having just read JSON and tags, a small model is apt to write more of them in place of a sentence.
_PROSE = r"/[^<{\[\s]([^<]|<[^t])*/"
_NAME, _ARGUMENTS, _ANSWER = "probed_tool", {"probed": 1}, "Probed answer"
_QUESTION = {"role": "user", "content": "Hello"}
_GGUF_CONTROL, _GGUF_USER_DEFINED = 3, 4


@dataclass(frozen=True, slots=True)
class CallFormat:
    """What stands around a call's name and the JSON of its arguments. The default is that of the Hermes models."""

    opening: str = '<tool_call>\n{"name": "'
    middle: str = '", "arguments": '
    closing: str = "}\n</tool_call>"
    separator: str | None = "\n"
    """None where a reply holds one call at most."""

    def write(self, calls: Sequence[tuple[str, Json]]) -> str:
        written = (f"{self.opening}{name}{self.middle}{spaced(arguments)}{self.closing}" for name, arguments in calls)
        return (self.separator or "").join(written)

    def read(self, text: str) -> list[tuple[str, str]]:
        """The name and the arguments' text of each call, the last of which may be cut off."""
        calls = []
        while text.startswith(self.opening):
            name, _, text = text.removeprefix(self.opening).partition(self.middle)
            try:
                end = json.JSONDecoder().raw_decode(text)[1]
            except (ValueError, RecursionError):
                end = len(text)
            calls.append((name, text[:end]))
            text = text[end:].removeprefix(self.closing).removeprefix(self.separator or "")
        return calls


class ChatTemplate:
    def __init__(self, source: str, start: str, end: str, added: dict[str, int], control: Sequence[str]) -> None:
        """`added` are the tokens that only their number can stand for in a grammar. `control` separate the turns."""
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _GenerationTag]
        )
        environment.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False} | options)
        known = {"strftime_now": lambda form: datetime.now().strftime(form), "raise_exception": _refuse}
        self._template = environment.from_string(source, known | {"bos_token": start, "eos_token": end})
        self._added, self._any_added, self._any_control = added, _any_of(list(added)), _any_of(control)
        tool = {"type": "function", "function": {"name": _NAME, "description": "", "parameters": {"properties": {}}}}
        self._shows_tools = _NAME in self._probe([], [tool])
        self._own_format = self._find_format()
        self.calls = self._own_format or CallFormat()

    @staticmethod
    def of(path: Path) -> "ChatTemplate":
        return _from_gguf(path) if path.is_file() else _from_folder(path)

    def prompt(self, job: Job) -> str:
        messages = job.messages
        if job.tools and not self._shows_tools:
            tools = prompt("hermes").format(tools="\n".join(spaced(tool["function"]) for tool in job.tools))
            system = messages[0]["content"] if messages[0]["role"] == "system" else None
            opening = {"role": "system", "content": f"{system or ''}\n\n{tools}".strip()}
            messages = [opening, *messages[system is not None :]]
        turns: list[JsonObject] = []
        for turn in map(self._turn, messages):
            # Many templates insist that the speakers alternate.
            if turns and turn["role"] == turns[-1]["role"] == "user":
                turns[-1]["content"] += f"\n{turn['content']}"
            else:
                turns.append(turn)
        return self._render(turns, self._inert(job.tools) or None, add_generation_prompt=True)

    def grammar(self, job: Job) -> str:
        """In Lark, for the replies that the job allows. Empty where it allows any."""
        form, starts, rules = self.calls, [], []
        if job.calls:
            named = [f"{self._literal(name + form.middle)} arguments_{at}" for at, name in enumerate(job.calls)]
            rules += [f"arguments_{at}: {_json(schema)}" for at, schema in enumerate(job.calls.values())]
            rules.append(f"call: {self._literal(form.opening)} ({' | '.join(named)}) {self._literal(form.closing)}")
            more = form.separator is not None and job.most_calls > 1
            starts.append(
                f"call ({self._literal(form.separator or '')} call){{0,{job.most_calls - 1}}}" if more else "call"
            )
        if isinstance(job.words, dict):
            starts.append(_json(job.words))
        elif not isinstance(job.words, bool):
            starts += map(json.dumps, job.words)
        elif job.words and job.tools:
            starts.append(_PROSE)
        return "\n".join([f"start: {' | '.join(starts)}", *rules]) if starts else ""

    def _turn(self, message: JsonObject) -> JsonObject:
        turn: JsonObject = self._inert(message)
        if self._own_format:
            return turn
        if turn["role"] == "tool":
            return {"role": "user", "content": responses([turn["content"]])}
        calls = [(call["function"]["name"], call["function"]["arguments"]) for call in turn.get("tool_calls", ())]
        return {"role": turn["role"], "content": f"{turn['content']}\n{self.calls.write(calls)}".strip()}

    def _inert(self, value: Json) -> Json:
        """With nothing in its text that would end a turn or be a call."""
        return map_text(value, lambda text: self._any_control.sub(lambda tag: f"[{tag[0][1:-1]} ]", inert(text)))

    def _literal(self, text: str) -> str:
        parts = filter(None, self._any_added.split(text))
        return " ".join(f"<[{self._added[part]}]>" if part in self._added else json.dumps(part) for part in parts)

    def _find_format(self) -> CallFormat | None:
        """By having the template write an answer, a call and two calls. None where it writes no call as JSON."""

        def turn(count: int) -> str:
            call = {"type": "function", "function": {"name": _NAME, "arguments": _ARGUMENTS}}
            text = self._probe([{"role": "assistant", "content": "", "tool_calls": [call] * count}])
            return text.removeprefix(before).removesuffix(after) if text.startswith(before) else ""

        before, _, after = self._probe([{"role": "assistant", "content": _ANSWER}]).partition(_ANSWER)
        one = turn(1)
        if not (found := re.fullmatch(f"(.+){_NAME}(.+){re.escape(spaced(_ARGUMENTS))}(.*)", one, re.DOTALL)):
            return None
        between = re.fullmatch(f"{re.escape(one)}(.*){re.escape(one)}", turn(2), re.DOTALL)
        return CallFormat(found[1], found[2], found[3], between[1] if between else None)

    def _probe(self, turns: list[JsonObject], tools: list[JsonObject] | None = None) -> str:
        try:
            return self._render([{"role": "system", "content": "Help."}, _QUESTION, *turns], tools)
        except (TemplateError, TypeError):
            return ""

    def _render(self, messages: list[JsonObject], tools: list[JsonObject] | None, **more: bool) -> str:
        return self._template.render(messages=messages, tools=tools, enable_thinking=False, **more)


class _GenerationTag(Extension):
    """Templates mark the assistant's part with it, for training."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _from_folder(folder: Path) -> ChatTemplate:
    settings, own_file = json.loads((folder / "tokenizer_config.json").read_bytes()), folder / "chat_template.jinja"
    source = own_file.read_text("utf-8") if own_file.is_file() else settings.get("chat_template")
    if isinstance(source, list):
        source = next(one["template"] for one in source if one["name"] == "default")
    added = json.loads((folder / "tokenizer.json").read_bytes())["added_tokens"]
    ends = (settings.get(name) or "" for name in ("bos_token", "eos_token"))
    start, end = (token["content"] if isinstance(token, dict) else token for token in ends)
    numbers = {token["content"]: token["id"] for token in added}
    return ChatTemplate(_given(source), start, end, numbers, [token["content"] for token in added if token["special"]])


def _from_gguf(file: Path) -> ChatTemplate:
    from gguf import GGUFReader

    stored = GGUFReader(file).fields
    fields = {name.rpartition(".")[2]: field.contents for name, field in stored.items() if name.startswith("tokenizer")}
    tokens, kinds = fields["tokens"](), fields["token_type"]()
    start, end = (tokens[fields[name]()] if name in fields else "" for name in ("bos_token_id", "eos_token_id"))
    added = {tokens[at]: at for at, kind in enumerate(kinds) if kind in (_GGUF_CONTROL, _GGUF_USER_DEFINED)}
    control = [token for token, at in added.items() if kinds[at] == _GGUF_CONTROL]
    return ChatTemplate(_given("chat_template" in fields and fields["chat_template"]()), start, end, added, control)


def _given(source: object) -> str:
    if not (source and isinstance(source, str)):
        raise Unavailable("it has no chat template. Use a model that was tuned for chat or instructions.")
    return source


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _any_of(texts: Sequence[str]) -> re.Pattern[str]:
    return re.compile(f"({'|'.join(map(re.escape, sorted(texts, key=len, reverse=True))) or '(?!)'})")


def _json(schema: JsonObject) -> str:
    return f"%json {json.dumps(schema | {'x-guidance': _GUIDANCE})}"
