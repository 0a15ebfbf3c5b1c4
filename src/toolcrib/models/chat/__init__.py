"""The Chat Completions protocol: writing a request."""

from toolcrib.core.errors import ContextOverflow
from toolcrib.core.messages import Call, Message, ToolSpec
from toolcrib.core.model import Reply, Request
from toolcrib.core.model_settings import ModelConfig
from toolcrib.core.secrets import Secrets
from toolcrib.core.values import JsonObject, dump
from toolcrib.models.calls import legal_name
from toolcrib.models.chat.reader import ChatReader
from toolcrib.models.providers import Provider
from toolcrib.models.remote import RemoteWire, encode, endpoint, opening
from toolcrib.models.schemas import plain
from toolcrib.models.transport import BYTES_A_TOKEN, Transport


class ChatCompletions(RemoteWire):
    def __init__(self, name: str, config: ModelConfig, provider: Provider, key: str, secrets: Secrets) -> None:
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        url = endpoint(name, config, provider, "/chat/completions")
        super().__init__(name, provider, Transport(name, url, headers, config, secrets))
        fields: JsonObject = {"model": config.model, provider.max_tokens_field: provider.max_tokens}
        fields |= {"temperature": config.temperature, **config.options}
        self._cap = next((fields[key] for key in ("max_tokens", "max_completion_tokens") if fields.get(key)), None)
        self._head = opening(fields)
        self._streaming = b',"stream":true'
        if "stream_options" not in fields:
            self._streaming += b',"stream_options":{"include_usage":true}'

    async def _exchange(self, request: Request, schema: JsonObject | None) -> Reply:
        parts = [self._head, b',"messages":[', self._entries(request.messages), b"]"]
        if request.tools:
            parts += b',"tools":[', self._tools(request.tools), b"]"
        estimate = sum(map(len, parts)) // BYTES_A_TOKEN
        if self._provider.drops_overflow and estimate > self._provider.context:
            raise ContextOverflow(
                f"{self._name} would silently drop part of this request of about {estimate} tokens, as its context "
                f"is {self._provider.context}. Raise OLLAMA_CONTEXT_LENGTH on the server and set `context` to match."
            )
        if schema:
            response_format = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
            parts += b',"response_format":', encode(response_format)
        parts += self._streaming if request.on_text else b"", b"}"
        return await self._transport.post(
            b"".join(parts),
            lambda: ChatReader(request.on_text, estimate, self._cap),
            stream=request.on_text is not None,
            on_notice=request.on_notice,
        )

    def _holds_answer(self, request: Request, schema: JsonObject) -> bool:
        # Most servers hold the whole reply to the schema, which rules out a call.
        return not request.tools

    def _write_message(self, message: Message) -> list[JsonObject]:
        fields: JsonObject = {"role": message.role, "content": message.text}
        if message.role == "tool":
            fields["tool_call_id"] = message.call_id
        elif message.calls:
            fields |= self._calling_turn(message)
        return [fields]

    def _calling_turn(self, message: Message) -> JsonObject:
        state = message.state or {}
        calls = [_call(call) for call in message.calls]
        calls[0] |= self._provider.call_defaults
        # By position, because the engine may have replaced the ids.
        for call, extra in zip(calls, state.get("calls", ()), strict=False):
            call |= extra
        turn = {"content": message.text or None, "tool_calls": calls}
        return {**turn, **self._provider.turn_defaults, **state.get("turn", {})}

    def _write_tool(self, tool: ToolSpec) -> JsonObject:
        parameters = plain(tool.parameters) if self._provider.plain_schemas else tool.parameters
        parameters = {"type": "object", "properties": {}, **parameters}
        function = {"name": tool.name, "description": tool.description, "parameters": parameters}
        return {"type": "function", "function": function}


def _call(call: Call) -> JsonObject:
    function = {"name": legal_name(call.name), "arguments": dump(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}
