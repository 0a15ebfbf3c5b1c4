"""An `openapi` entry: its settings, and the server, operations and credentials that they choose."""

import re
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Self
from urllib.parse import urljoin

from pydantic import Field, model_validator

from toolcrib.core.errors import SettingError, suggest
from toolcrib.core.settings import FormField, Settings, TextList, ToolConfig
from toolcrib.kinds.http import Auth, HttpService
from toolcrib.kinds.http.config import auth_list
from toolcrib.kinds.http.template import with_variables
from toolcrib.kinds.http.urls import origin_of
from toolcrib.kinds.openapi.operations import Api, Operation, Scheme
from toolcrib.kinds.openapi.reading import fill_server

_ABSOLUTE = re.compile(r"https?://[^{}/]+(/[^{}]*)?", re.I)
SENDABLE = ("bearer", "basic", "api_key", "oauth2")


class Login(Settings):
    """The credentials of a scheme that needs more than one value."""

    username: str = ""
    """Basic: the user."""
    password: str = Field("", repr=False)
    """Basic: the password."""
    client_id: str = ""
    """OAuth2: the client's id."""
    client_secret: str = Field("", repr=False)
    """OAuth2: the client's secret."""
    refresh_token: str = Field("", repr=False)
    """OAuth2: selects the refresh token grant; without it the grant is client credentials."""
    scope: TextList = []
    """OAuth2: the scopes to ask for."""
    token_url: str = ""
    """OAuth2: where access tokens come from; by default, where the document says."""


class OpenApiConfig(HttpService, ToolConfig):
    """The operations of an OpenAPI document."""

    template_fields = frozenset(["auth", "base_url", "credentials", "errors", "headers", "query"])
    console_access = "create"
    console_fields = (
        FormField("base_url", "Base address", "code", example="https://api.example.com"),
        FormField("tags", "Tags", "list", "Offer only the operations with these, separated by commas."),
        FormField("operations", "Operations", "list", "Or name them. With neither, all are offered."),
    )

    spec: str
    """The document: a YAML or JSON file of version 2.0, 3.0 or 3.1."""
    server_variables: dict[str, str] = {}
    """Values for the variables of the document's first server, which is used where there is no `base_url`."""
    credentials: dict[str, str | Login] = Field({}, repr=False)
    """By the name of a security scheme: its key or token, or its login. An operation is sent those that it names."""
    tags: TextList = []
    """Offer the operations with any of these tags."""
    operations: TextList = []
    """Offer these operations, besides those of `tags`; `*` matches any text. With neither, all are offered."""

    @model_validator(mode="after")
    def _fits_a_document(self) -> Self:
        if self.spec.lower().startswith(("http://", "https://")):
            raise SettingError('"spec" is never fetched. Download the document, and name the file.', "spec")
        if self.parameters:
            raise SettingError('the arguments come from the document; remove "parameters".', "parameters")
        return self


def server_of(api: Api, variables: dict[str, str]) -> str:
    for name in variables:
        if f"{{{name}}}" not in api.server:
            problem = f'the document\'s server has no variable "{name}"{suggest(name, api.variables)}'
            raise SettingError(problem, "server_variables", name)
    written = api.server or next((operation.server for operation in api.operations if operation.server), "")
    server = re.sub(r"^//", "https://", fill_server(written, api.variables | variables))
    if not _ABSOLUTE.fullmatch(server):
        path = server if server.startswith("/") else ""
        example = f"https://api.example.com{path.rstrip('/')}"
        raise SettingError(f'the document gives no whole server address. Give a base URL, such as "{example}".', "spec")
    return server.rstrip("/")


def select(api: Api, tags: list[str], names: list[str], base_url: str) -> list[Operation]:
    """The chosen operations, of which at least one is supported."""
    known = {tag.casefold(): tag for operation in api.operations for tag in operation.tags}
    for index, tag in enumerate(tags):
        if tag.casefold() not in known:
            raise SettingError(f'the document has no tag "{tag}"{suggest(tag, known.values())}', "tags", index)
    wanted = {tag.casefold() for tag in tags}
    chosen = {op.name for op in api.operations if not wanted.isdisjoint(map(str.casefold, op.tags))}
    for index, name in enumerate(names):
        matches = [op.name for op in api.operations if name == op.written_id or fnmatchcase(op.name, name)]
        if not matches:
            choices = suggest(name, [operation.name for operation in api.operations])
            raise SettingError(f'the document has no operation "{name}"{choices}', "operations", index)
        chosen.update(matches)
    operations = [_placed(op, api, base_url) for op in api.operations if op.name in chosen or not (tags or names)]
    if all(operation.unsupported for operation in operations):
        reasons = "".join(f" {operation.name}: {operation.unsupported}." for operation in operations[:3])
        raise SettingError(f"the document has no operation that can become a tool.{reasons}", "spec")
    return operations


def _placed(operation: Operation, api: Api, base_url: str) -> Operation:
    """An operation's own server may change the path, but the credentials go to no host that the entry did not name."""
    own, origin = operation.server, origin_of(base_url)
    if not own:
        return operation
    if not _ABSOLUTE.fullmatch(own) and not own.startswith("//") and "://" not in own:
        return replace(operation, server=f"{origin}/{own.strip('/')}".rstrip("/"))
    if origin_of(own) == origin:
        return replace(operation, server=own.rstrip("/"))
    if not api.server and own == next(other.server for other in api.operations if other.server):
        return replace(operation, server="")
    return replace(operation, unsupported=f"it has a server of its own; give it an entry with the base URL {own}")


def by_scheme(config: OpenApiConfig, api: Api, base_url: str, variables: Mapping[str, str]) -> dict[str, Auth]:
    """The entry's `credentials`, without those whose variables are empty."""
    found = {}
    for name, given in config.credentials.items():
        if name not in api.schemes:
            problem = f'the document has no security scheme "{name}"{suggest(name, api.schemes)}'
            raise SettingError(problem, "credentials", name)
        auth = _auth(name, api.schemes[name], given, base_url)
        if with_variables(auth.token + auth.key + auth.username + auth.password + auth.client_id, variables):
            found[name] = auth
    return found


def for_operation(operation: Operation, config: OpenApiConfig, credentials: Mapping[str, Auth]) -> list[Auth]:
    # Many documents declare a scheme and never say where it applies.
    options = [list(credentials)[:1]] if operation.security is None else operation.security
    chosen = next((names for names in options if names and credentials.keys() >= set(names)), [])
    return [*(credentials[name] for name in chosen), *auth_list(config.auth)]


def token_url(scheme: Scheme, base_url: str) -> str:
    return urljoin(f"{base_url}/", scheme.token_url) if scheme.token_url else ""


def no_variables(text: str) -> str:
    """Text from a document, for a setting in which `${NAME}` would be filled."""
    return text.replace("${", "$${")


def _auth(name: str, scheme: Scheme, given: str | Login, base_url: str) -> Auth:
    if isinstance(given, str):
        if scheme.type == "api_key":
            return Auth.model_validate(
                {"type": "api_key", "name": no_variables(scheme.name), "in": scheme.place, "key": given}
            )
        if scheme.type in ("bearer", "oauth2"):
            return Auth.model_validate({"type": "bearer", "token": given})
    else:
        values = given.model_dump(exclude_unset=True)
        if scheme.type == "basic" and values.keys() <= {"username", "password"}:
            return Auth.model_validate({"type": "basic", "username": ""} | values)
        if scheme.type == "oauth2" and "client_id" in values and values.keys().isdisjoint(["username", "password"]):
            return Auth.model_validate(
                {"type": "oauth2", "token_url": no_variables(token_url(scheme, base_url))} | values
            )
    needs = {
        "api_key": "takes the key as one value",
        "bearer": "takes the token as one value",
        "basic": 'takes "username" and "password"',
        "oauth2": 'takes an access token as one value, or "client_id" and "client_secret"',
    }
    advice = needs.get(scheme.type, f'is of the type "{scheme.type}", which is not supported')
    raise SettingError(f'the scheme "{name}" {advice}.', "credentials", name)
