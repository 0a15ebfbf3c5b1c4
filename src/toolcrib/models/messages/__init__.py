"""Anthropic's Messages protocol: writing a request, with markers for the prompt cache."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from toolcrib.core.errors import ContextOverflow
from toolcrib.core.messages import Call, Message, ToolSpec
from toolcrib.core.model import Reply, Request
from toolcrib.core.model_settings import ModelConfig
from toolcrib.core.secrets import Secrets
from toolcrib.core.values import JsonObject
from toolcrib.models.calls import legal_id, legal_name
from toolcrib.models.layout import Part, parts_of
from toolcrib.models.messages.arguments import input_schema, with_aliases, with_real_names
from toolcrib.models.messages.reader import MessagesReader, Turn
from toolcrib.models.providers import Provider
from toolcrib.models.remote import RemoteWire, encode, endpoint, opening
from toolcrib.models.schemas import closed, rewrite
from toolcrib.models.transport import BYTES_A_TOKEN, Transport

MAX_PAUSES = 5


class Messages(RemoteWire):
    def __init__(self, name: str, config: ModelConfig, provider: Provider, key: str, secrets: Secrets) -> None:
        headers = {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}
        url = endpoint(name, config, provider, "/messages")
        super().__init__(name, provider, Transport(name, url, headers, config, secrets))
        fields: JsonObject = {"model": config.model, "max_tokens": provider.max_tokens}
        fields |= {"temperature": config.temperature, **config.options}
        self._output = fields.pop("output_config", None) or {}
        # Sent as a field of its own, it would be a fifth marker, and four is the limit.
        marker = fields.pop("cache_control", {"type": "ephemeral"})
        self._marker = b',"cache_control":%b}' % encode(marker) if marker else b"}"
        self._head = opening(fields)

    async def _exchange(self, request: Request, schema: JsonObject | None) -> Reply:
        turn = Turn()
        for _ in range(MAX_PAUSES + 1):
            reply = await self._post(request, schema, turn)
            if turn.stop_reason != "pause_turn" or reply.calls:
                break
        if turn.stop_reason == "model_context_window_exceeded" and not turn.shown:
            raise ContextOverflow(f"{self._name} filled its context window before the end of its reply.")
        if reply.stop == "refusal":
            return replace(reply, text=reply.text or turn.explanation)
        return replace(reply, calls=tuple(with_real_names(call, request.tools) for call in reply.calls))

    async def _post(self, request: Request, schema: JsonObject | None, turn: Turn) -> Reply:
        parts = [self._head]
        if request.tools:
            parts += b',"tools":[', self._marked(self._tools(request.tools)), b"]"
        messages = request.messages
        if messages[0].role == "system":
            if messages[0].text.strip():
                parts += b',"system":[', self._marked(self._message(messages[0])), b"]"
            messages = messages[1:]
        parts += b',"messages":[', self._turns(messages, turn.parts), b"]"
        if schema and closed(schema):
            held = {"type": "json_schema", "schema": rewrite(schema, _unbounded)}
            parts += b',"output_config":', encode(self._output | {"format": held})
        elif self._output:
            parts += b',"output_config":', encode(self._output)
        body = b"".join([*parts, b',"stream":true}' if request.on_text else b"}"])
        return await self._transport.post(
            body,
            lambda: MessagesReader(request.on_text, len(body) // BYTES_A_TOKEN, turn),
            stream=request.on_text is not None,
            on_notice=request.on_notice,
        )

    def _turns(self, messages: Sequence[Message], paused: Sequence[Part]) -> bytes:
        """All the results of one step have to open a single user turn."""
        written = zip(messages, self._messages(messages), strict=True)
        said = [(message.role == "assistant", blocks) for message, blocks in written if blocks]
        if blocks := encode(_paused(paused))[1:-1] if paused else b"":
            said.append((True, blocks))
        turns = [(own, b",".join(one[1] for one in group)) for own, group in groupby(said, key=lambda one: one[0])]
        # The last marker writes the cache. The one before reads it, however many blocks the last step added.
        marked = [index for index, (own, _) in enumerate(turns) if not own][-2:]
        return b",".join(
            b'{"role":"%b","content":[%b]}'
            % (b"assistant" if own else b"user", self._marked(blocks) if index in marked else blocks)
            for index, (own, blocks) in enumerate(turns)
        )

    def _marked(self, blocks: bytes) -> bytes:
        return blocks[:-1] + self._marker

    def _holds_answer(self, request: Request, schema: JsonObject) -> bool:
        return closed(schema)

    def _write_message(self, message: Message) -> list[JsonObject]:
        if message.role == "assistant":
            return [_block(part) for part in parts_of(message)]
        if message.role == "tool":
            result = {"type": "tool_result", "tool_use_id": legal_id(message.call_id), "content": message.text}
            return [result | {"is_error": True} if message.is_error else result]
        # A blank block is refused, and without this turn the model would go on with its own last one.
        return [{"type": "text", "text": message.text if message.text.strip() else "(empty)"}]

    def _write_tool(self, tool: ToolSpec) -> JsonObject:
        return {"name": tool.name, "description": tool.description, "input_schema": input_schema(tool)}


def _block(part: Part) -> JsonObject:
    if isinstance(call := part.content, Call):
        arguments = with_aliases(call.arguments)
        return {"type": "tool_use", "id": legal_id(call.id), "name": legal_name(call.name), "input": arguments}
    return part.fields if part.content is None else {"type": "text", "text": part.content}


def _paused(parts: Sequence[Part]) -> list[JsonObject]:
    """A request may not end in white space."""
    blocks = [_block(part) for part in parts if not isinstance(part.content, str) or part.content.strip()]
    if blocks and blocks[-1]["type"] == "text":
        blocks[-1]["text"] = blocks[-1]["text"].rstrip()
    return blocks


def _unbounded(node: JsonObject) -> JsonObject:
    return {key: value for key, value in node.items() if key != "maxItems"}
