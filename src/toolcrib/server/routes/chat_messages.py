"""From the messages of a Chat Completions request to a prompt and its history."""

from itertools import groupby

from toolcrib.core.errors import UsageError
from toolcrib.core.request import Part
from toolcrib.core.values import Json, JsonObject

OWN_TOOLS = "An agent runs its own tools on the server, so a request cannot bring tools, tool calls or tool results."


def prompt_and_history(messages: list[JsonObject]) -> tuple[list[Part], list[tuple[str, str]]]:
    """System messages go in front of the prompt: they are the caller's words, and cannot replace an agent's own."""
    said = [_read(message, f"messages.{index}") for index, message in enumerate(messages)]
    spoken = [(role, text) for role, text in said if role != "system" and text.strip()]
    turns = ["\n\n".join(text for _, text in group) for _, group in groupby(spoken, lambda pair: pair[0])]
    if not spoken or spoken[-1][0] != "user":
        raise UsageError("The last message must be the user's, and must not be empty.")
    if spoken[0][0] == "assistant":
        # A greeting, which providers refuse without a user's turn before it.
        turns.insert(0, "(No message.)")
    system = [Part(text, "system") for role, text in said if role == "system" and text.strip()]
    return [*system, Part(turns[-1])], list(zip(turns[:-1:2], turns[1::2], strict=True))


def _read(message: JsonObject, where: str) -> tuple[str, str]:
    role = message.get("role")
    if role in ("tool", "function") or message.get("tool_calls") or message.get("function_call"):
        raise UsageError(f'"{where}": {OWN_TOOLS}')
    if role not in ("system", "developer", "user", "assistant"):
        raise UsageError(f'"{where}.role" must be system, developer, user or assistant.')
    content = message.get("content") or ""
    parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return "system" if role == "developer" else role, "\n".join(_text(part, where) for part in parts)


def _text(part: Json, where: str) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind not in ("text", "refusal") or not isinstance(text := part.get(kind), str):
        raise UsageError(
            f'"{where}.content" must be text, or parts of the type "text". Agents take no images or files.'
        )
    return text
