"""Making endpoints and tools from declared requests. Sibling kinds build on this."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from toolcrib.core.errors import SettingError, Unavailable
from toolcrib.core.settings import ActionSettings, ToolConfig
from toolcrib.core.tools import DEFAULT_TIMEOUT, Setup, Tool
from toolcrib.kinds.http.arguments import check_used, declare
from toolcrib.kinds.http.auth import Credential, basic, credential
from toolcrib.kinds.http.blueprint import Blueprint, parse_request
from toolcrib.kinds.http.config import Auth, Errors, HttpAction, HttpRequest, HttpService
from toolcrib.kinds.http.endpoint import Endpoint
from toolcrib.kinds.http.identity import identity
from toolcrib.kinds.http.replies import Judge, check_expression
from toolcrib.kinds.http.template import Parser, Slot, Text, with_variables
from toolcrib.kinds.http.wire import Reply, Request

if TYPE_CHECKING:
    import ssl

    from toolcrib.kinds.http.transport import Transport

_READS = ("GET", "HEAD", "OPTIONS")


class Service:
    """One remote service: its connections, its credentials, and the settings that its requests share.

    `variables` fill `${NAME}`, and are the workspace's unless given. Every method raises SettingError for a mistake.
    """

    def __init__(self, config: HttpService, setup: Setup, variables: Mapping[str, str] | None = None) -> None:
        self._config = config
        self._setup = setup
        self._variables = setup.variables if variables is None else variables
        self._tls = self._trusting(self._text(config.ca_file)) if config.ca_file else None
        self._transport: Transport | None = None
        self._credentials: dict[str, Credential | None] = {}
        self._judge = self._new_judge(config.errors or Errors())
        setup.cleanup.push_async_callback(self._close)

    def tools(self, entry: ToolConfig, actions: Mapping[str, HttpAction]) -> list[Tool]:
        """A tool for each action, with errors placed under `actions`."""
        tools = []
        for name, action in actions.items():
            with self._placing(name, action):
                tools.append(self.tool(entry, name, action))
        check_used(self._config.parameters, {name: 0 for tool in tools for name in tool.parameters["properties"]})
        return tools

    def tool(self, entry: ToolConfig, name: str, request: HttpRequest) -> Tool:
        """The action `name` of `entry`, whose `effect` and `idempotent` decide what is retried."""
        own = request if isinstance(request, ActionSettings) else entry
        layers = [own, entry, *([entry.per_action[name]] if name in entry.per_action else [])]

        def setting(key: str) -> Any:
            return next((value for layer in reversed(layers) if (value := getattr(layer, key)) is not None), None)

        endpoint = self.endpoint(request, effect=setting("effect"), idempotent=setting("idempotent"))
        description = self._text(getattr(request, "description", "")) or entry.description
        json_text = any(slot.has("json") for slots in endpoint.arguments.slots.values() for slot in slots)
        return Tool(
            entry.name,
            name,
            description or f"Send a {request.method} request to {entry.name}.",
            endpoint.arguments.schema,
            endpoint.send,
            effect="write" if endpoint.writes else "read",
            idempotent=endpoint.idempotent,
            timeout=setting("timeout") or DEFAULT_TIMEOUT,
            triggers=tuple(map(self._text, own.triggers)),
            preview=endpoint.preview,
            identity=partial(identity, raw_file=request.file is not None, json_text=json_text),
            rule_values=endpoint.arguments.rule_values,
        )

    def endpoint(self, request: HttpRequest, *, effect: str | None = None, idempotent: bool | None = None) -> Endpoint:
        """A request to `send` or `preview`. Its arguments are not validated here: the pipeline does that for tools."""
        if isinstance(request, ActionSettings):
            effect, idempotent = effect or request.effect, request.idempotent if idempotent is None else idempotent
        config, parser = self._config, Parser(self._variables)
        writes = effect == "write" if effect else request.method not in _READS
        key_header = self._text(request.idempotency_header or config.idempotency_header) if writes else ""
        blueprint = parse_request(parser, config, request, key_header)
        save_as, message = (parser.value(getattr(request, key), (key,)) for key in ("save_as", "message"))
        check_used(request.parameters, parser.arguments)
        arguments = declare(parser.arguments, config.parameters | request.parameters, self._variables)
        for slot in blueprint.url.path_slots:
            if slot.source == "argument" and arguments.may_be_absent(slot.name):
                text = f'"{slot.name}" is part of the path, so it must be required or have a default.'
                raise SettingError(text, "parameters", slot.name)
        for part in message.parts if isinstance(message, Text) else ():
            if isinstance(part, Slot) and part.source == "reply":
                check_expression(part.name, "message")
        check_expression(pick := self._text(request.pick), "pick")
        _check_paging(request, blueprint, writes)
        return Endpoint(
            service=config,
            transport=self._connect,
            files_of=self._setup.files_of,
            blueprint=blueprint,
            arguments=arguments,
            credentials=self._credentials_of(request, blueprint),
            judge=replace(self._judge_of(request), expects_json=bool(pick and not request.save_as)),
            writes=writes,
            idempotent=bool(key_header) if idempotent is None else idempotent,
            paging=request.paging,
            pick=pick,
            message=message,
            save_as=save_as,
        )

    @contextmanager
    def _placing(self, name: str, action: HttpAction) -> Iterator[None]:
        try:
            yield
        except SettingError as error:
            key, inner = str(error.path[0]), error.path[1:2]
            own = getattr(action, key, None)
            shared = not own or (isinstance(own, dict) and inner and inner[0] not in own)
            if shared and key in self._config.model_fields_set:
                raise
            raise SettingError(f'action "{name}": {error}', "actions", name, *error.path) from None

    def _text(self, text: str) -> str:
        return with_variables(text, self._variables)

    def _credentials_of(self, request: HttpRequest, blueprint: Blueprint) -> list[Credential]:
        written = self._config.auth if request.auth is None else request.auth
        found = [basic(*blueprint.url.login, self._setup)] if blueprint.url.login else []
        for auth in [written] if isinstance(written, Auth) else written or []:
            # Actions that repeat a credential share its access token.
            if (key := repr(vars(auth))) not in self._credentials:
                self._credentials[key] = credential(auth, self._variables, self._setup, self._send_once)
            found += filter(None, [self._credentials[key]])
        return found

    def _judge_of(self, request: HttpRequest) -> Judge:
        own, shared = request.errors, self._config.errors or Errors()
        if own is None:
            return self._judge
        changes = {key: getattr(own, key) for key in own.model_fields_set}
        return self._new_judge(shared.model_copy(update=changes | {"hints": shared.hints | own.hints}))

    def _new_judge(self, rules: Errors) -> Judge:
        expressions = {key: self._text(getattr(rules, key)) for key in ("when", "message", "code")}
        for key, expression in expressions.items():
            check_expression(expression, "errors", key)
        hints = {code: self._text(hint) for code, hint in rules.hints.items()}
        return Judge(rules.model_copy(update={**expressions, "hints": hints}), self._setup.secrets.redact)

    def _trusting(self, name: str) -> "ssl.SSLContext | None":
        import ssl

        if not name:
            return None
        context = ssl.create_default_context()
        try:
            context.load_verify_locations(self._setup.root / name)
        except ssl.SSLError:
            raise SettingError(f'"{name}" holds no certificate in PEM form.', "ca_file") from None
        except OSError as error:
            raise Unavailable(f'its ca_file "{name}" cannot be read: {error.strerror}') from None
        return context

    def _connect(self) -> "Transport":
        if self._transport is None:
            from toolcrib.kinds.http.transport import Transport

            self._transport = Transport(self._tls, int(self._config.max_reply_mb * 1e6))
        return self._transport

    async def _send_once(self, request: Request, deadline: float) -> Reply:
        return await self._connect().send(request, deadline, writes=True)

    async def _close(self) -> None:
        if self._transport:
            await self._transport.aclose()


def _check_paging(request: HttpRequest, blueprint: Blueprint, writes: bool) -> None:
    if (paging := request.paging) is None:
        return
    if writes:
        raise SettingError('"paging" repeats the request, so it needs "effect: read".', "paging")
    if request.save_as:
        raise SettingError('"save_as" keeps one reply as it came, so it cannot go with "paging".', "save_as")
    if paging.place == "body" and not (blueprint.body and blueprint.body.kind in ("body", "form")):
        raise SettingError('paging "in: body" needs a "body" or a "form".', "paging", "in")
    for key in ("items", "next"):
        check_expression(getattr(paging, key), "paging", key)
