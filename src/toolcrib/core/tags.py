"""The `<tool-request>` syntax: reading requests from text, and writing one."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from toolcrib.core.values import JsonObject, dump, parse_calls

OPEN, CLOSE = "<tool-request>", "</tool-request>"

_OPEN = re.compile(OPEN, re.IGNORECASE)
# Strings are skipped whole, so that a closing tag inside an argument does not end the request.
_BODY = re.compile(rf'((?:"(?:[^"\\]++|\\.)*+"|[^"<]++|<(?!/?tool-request>))*+){CLOSE}', re.IGNORECASE | re.DOTALL)
_SHAPE = 'one JSON object with "tool", "action" where the tool has actions, and the arguments under "parameters"'


@dataclass(frozen=True, slots=True)
class ToolRequest:
    tool: str = ""
    action: str = ""
    parameters: JsonObject = field(default_factory=dict)
    problem: str = ""
    """Why the request cannot run; empty where it can."""

    def name_among(self, offered: Collection[str]) -> str:
        """The name as written. An action that only repeats the end of an offered name adds nothing to it."""
        tool = self.tool.replace(".", "_")
        full = f"{tool}_{self.action}" if self.action else tool
        return tool if full not in offered and tool in offered and f"_{tool}".endswith(f"_{self.action}") else full


def read_requests(text: str) -> tuple[str, list[ToolRequest]]:
    """The prose before the first request, and the requests. Reading stops at one that is never closed."""
    opening = _OPEN.search(text)
    prose = text[: opening.start()] if opening else text
    requests = []
    while opening:
        if not (body := _BODY.match(text, opening.end())):
            requests.append(
                ToolRequest(problem=f"The request is cut off or broken. Write {_SHAPE}, and close the tag.")
            )
            break
        requests.append(_read(body[1]))
        opening = _OPEN.search(text, body.end())
    return prose.strip(), requests


def write_request(tool: str, parameters: JsonObject) -> str:
    return f"{OPEN}{dump({'tool': tool, 'parameters': parameters})}{CLOSE}"


def _read(body: str) -> ToolRequest:
    try:
        value = parse_calls(body.strip().removeprefix("```json").strip("`").strip())
    except ValueError as error:
        return ToolRequest(problem=f"The request is not valid JSON ({error}). Write {_SHAPE}.")
    if not isinstance(value, dict) or not isinstance(tool := value.get("tool"), str) or not tool.strip():
        return ToolRequest(problem=f"The request names no tool. Write {_SHAPE}.")
    action, parameters = value.get("action") or "", value.get("parameters")
    # Arguments put beside "tool" would be dropped, and the call would run on its defaults.
    stray = value.keys() - {"tool", "action", "parameters"}
    if stray or not isinstance(action, str) or not isinstance(parameters, dict | None):
        return ToolRequest(tool.strip(), problem=f"The request has the wrong shape. Write {_SHAPE}.")
    return ToolRequest(tool.strip(), action.strip(), parameters or {})
