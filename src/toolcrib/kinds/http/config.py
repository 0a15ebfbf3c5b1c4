"""The settings of an `http` entry: what its actions share, and what each one sends."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from toolcrib.core.errors import SettingError
from toolcrib.core.settings import ActionSettings, AnyCase, FormField, Settings, TextList, ToolConfig

FIXED_ORIGIN = "an argument cannot stand in the scheme, host or port. Put it after the first / of the path."
_NEEDED = {
    "bearer": ("token",),
    "basic": ("username",),
    "api_key": ("name", "key"),
    "oauth2": ("token_url", "client_id"),
}
_OPTIONAL = {
    "basic": ("password",),
    "api_key": ("place",),
    "oauth2": ("client_secret", "refresh_token", "scope", "client_auth", "extra"),
}


def _upper(value: object) -> object:
    return value.strip().upper() if isinstance(value, str) else value


def _fixed_origin(url: str) -> str:
    if re.match(r"[^/?#]*://[^/?#]*\{\{|\{\{[^/?#]*://", url):
        raise ValueError(FIXED_ORIGIN)
    return url


Method = Annotated[Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"], BeforeValidator(_upper)]
Url = Annotated[str, AfterValidator(_fixed_origin)]
ActionName = Annotated[str, Field(pattern=r"^[A-Za-z_][\w-]*$")]


class Auth(Settings):
    """One credential. One whose value is empty, as from `${NAME:-}` or an optional preset setting, is not sent."""

    type: Annotated[Literal["bearer", "basic", "api_key", "oauth2"], AnyCase]
    """The kind of authentication."""
    token: str = Field("", repr=False)
    """`bearer`: the token."""
    username: str = ""
    """`basic`: the user."""
    password: str = Field("", repr=False)
    """`basic`: the password."""
    name: str = ""
    """`api_key`: the name of the header, query parameter or cookie."""
    key: str = Field("", repr=False)
    """`api_key`: its value."""
    place: Annotated[Literal["header", "query", "cookie"], AnyCase] = Field("header", alias="in")
    """`api_key`: where it goes."""
    token_url: str = ""
    """`oauth2`: where access tokens come from."""
    client_id: str = ""
    """`oauth2`: the client's id."""
    client_secret: str = Field("", repr=False)
    """`oauth2`: the client's secret."""
    refresh_token: str = Field("", repr=False)
    """`oauth2`: selects the refresh token grant; without it the grant is client credentials."""
    scope: TextList = Field(default_factory=list)
    """`oauth2`: the scopes to ask for."""
    client_auth: Annotated[Literal["body", "basic"], AnyCase] = "body"
    """`oauth2`: whether the client's id and secret go in the form or in a Basic header."""
    extra: dict[str, str] = Field(default_factory=dict)
    """`oauth2`: more fields for the token request, such as `audience`."""

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if missing := [name for name in _NEEDED[self.type] if name not in self.model_fields_set]:
            raise ValueError(f'the type {self.type} needs "{missing[0]}"')
        if stray := sorted(self.model_fields_set - {"type", *_NEEDED[self.type], *_OPTIONAL.get(self.type, ())}):
            raise ValueError(f'the type {self.type} takes no "{Auth.model_fields[stray[0]].alias or stray[0]}"')
        return self


def auth_list(written: Auth | list[Auth] | None) -> list[Auth]:
    return [written] if isinstance(written, Auth) else written or []


class Errors(Settings):
    """How this service reports failure. Expressions are JMESPath over the reply."""

    when: str = ""
    """JMESPath that is true for a 2xx reply that is really a failure, such as `"!ok"` or `errors`."""
    message: str = ""
    """JMESPath to the error's text, such as `error.message`. By default the start of the reply is shown."""
    code: str = ""
    """JMESPath to the error's code, such as `error.code`."""
    hints: dict[str, str] = Field(default_factory=dict)
    """What to do about it, by error code or HTTP status. It is added to the message."""
    unknown: list[str] = Field(default_factory=list)
    """Codes or statuses after which a write may still have been carried out."""
    already_done: list[str] = Field(default_factory=list)
    """Codes or statuses which say that this very write was carried out before, and so count as success."""


class Paging(Settings):
    """How a read goes on to further pages. The items of all pages become one list, which `pick` then sees."""

    type: Annotated[Literal["link", "cursor", "page", "offset"], AnyCase]
    """`link` follows a URL, `cursor` sends back a token, `page` counts pages and `offset` counts items."""
    items: str = "@"
    """JMESPath to the list in each reply; by default the reply is the list."""
    next: str = ""
    """JMESPath to the next token (`cursor`), or to the next URL (`link`; by default the Link header gives it)."""
    param: str = ""
    """The parameter that carries the token, page number or offset."""
    place: Annotated[Literal["query", "body"], AnyCase] = Field("query", alias="in")
    """Where that parameter goes. In a JSON body, dots lead into objects: `variables.after`."""
    start: int | None = Field(None, ge=0)
    """The first page's number (1) or offset (0), unless the request itself sets the parameter."""
    size: int | None = Field(None, ge=1)
    """`page` and `offset`: the items on a full page, so that a shorter one is known to be the last."""
    max_pages: int = Field(5, ge=1, le=1000)
    """The most pages that one call fetches."""
    max_items: int = Field(500, ge=1, le=1_000_000)
    """The most items that one call returns."""

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if self.type != "link" and not self.param:
            raise ValueError(f'the type {self.type} needs "param"')
        if self.type == "cursor" and not self.next:
            raise ValueError('the type cursor needs "next"')
        return self


class _Shareable(Settings):
    headers: dict[str, Any] = Field(default_factory=dict)
    """Headers by name. An action's own headers override the entry's."""
    query: dict[str, Any] = Field(default_factory=dict)
    """Query parameters by name. A list repeats the name, and an object is sent as `name[key]`."""
    parameters: dict[str, dict[str, Any] | str] = Field(default_factory=dict)
    """Each argument's JSON Schema, or just its type or description. An argument that is not listed is a required
    string. `required: false` or a `default` makes it optional."""
    auth: Auth | list[Auth] | None = None
    """The credential, or a list that is all sent. An action's own `auth` replaces the entry's, and `[]` sends none."""
    errors: Errors | None = None
    """How the service reports failure. An action's own keys override the entry's."""
    idempotency_header: str = ""
    """The header, such as `Idempotency-Key`, by which the service recognises a repeat. With it, writes are retried."""


class HttpService(_Shareable):
    """What the actions of one entry share."""

    base_url: Url = ""
    """The address that a relative `url` is appended to."""
    ca_file: str = ""
    """A PEM file of certificate authorities to trust besides the system's."""
    retries: int = Field(2, ge=0, le=10)
    """How often a failed request is retried, when that is safe and there is time left."""
    max_reply_mb: float = Field(20, gt=0, le=1000)
    """The largest reply that is read, in megabytes after decompression."""


class HttpRequest(_Shareable):
    """One request, with `${VARIABLES}` and `{{ arguments }}` in its values."""

    method: Method = "GET"
    """GET, HEAD and OPTIONS are reads and the rest writes, unless `effect` says otherwise."""
    url: Url = ""
    """The address, absolute or relative to `base_url`. Its path and query may hold arguments, such as `{{ id }}`."""
    body: Any = None
    """A JSON body. An object with `$if: "{{ x }}"` is sent only when x is given, and one with
    `$each: "{{ list }}"` becomes a list with a copy for each `{{ item }}`.
    `{$number: "${NAME}"}` sends a variable as a number."""
    form: dict[str, Any] | None = None
    """A URL-encoded form, with lists and objects as in `query`."""
    multipart: dict[str, Any] | None = None
    """A multipart form. `"{{ name | file }}"` attaches the file, or files, of that name in the caller's folder."""
    text: str | None = None
    """A body of raw text. Arguments in XML or HTML are escaped."""
    file: str | None = None
    """The name of a file in the caller's folder, usually `"{{ file }}"`, whose bytes are the body."""
    content_type: str = ""
    """The media type of `body`, `text` or `file`."""
    paging: Paging | None = None
    """How a read goes on to further pages."""
    pick: str = ""
    """JMESPath that picks the result's data from the reply."""
    message: str = ""
    """The result's message on success. It may hold arguments, and parts of the reply as `{{ reply.id }}`."""
    save_as: str = ""
    """Save the reply in the caller's folder under this name. A binary reply is saved even without it."""


class HttpAction(HttpRequest, ActionSettings):
    """One of several actions of an entry."""

    description: str = ""
    """What it does, in words that help a model choose it."""


class HttpConfig(HttpRequest, HttpService, ToolConfig):
    template_fields = frozenset({*HttpRequest.model_fields, "base_url", "actions"} - {"method", "paging"})
    console_access = "create"

    action: ActionName | None = None
    """The name of the entry's one action; by default its method, such as `get`."""
    actions: dict[ActionName, HttpAction] = Field(default_factory=dict)
    """Several actions by name, in place of one. They share the entry's `base_url`, `headers`, `auth` and `errors`."""

    @classmethod
    def console_form(cls, entry: Mapping[str, Any], root: Path) -> list[FormField]:
        moved = "A token that you type here is moved to .env when you save."
        headers = FormField("headers", "Headers", help=moved, example='{"Authorization": "Bearer ${API_TOKEN}"}')
        base = [FormField("base_url", "Base address", "code")] if "base_url" in entry else []
        if entry.get("actions"):
            return [*base, headers, FormField("actions", "Actions", "json", required=True)]
        hint = "Write {{ name }} wherever the model should fill in a value."
        bodies = [
            FormField("body", "Body", "json", hint, '{"text": "{{ text }}"}'),
            FormField("form", "Form fields", "json", hint),
            FormField("multipart", "Form fields", "json", hint),
            FormField("text", "Body", "prose", hint),
            FormField("file", "File", "code", hint),
        ]
        example = "https://api.example.com/orders/{{ order }}"
        return [
            *base,
            FormField("method", "Method", width="narrow"),
            FormField("url", "Endpoint", "code", example=example, required=not base, width="wide"),
            *([FormField("query", "Query")] if "query" in entry else []),
            headers,
            next((body for body in bodies if body.name in entry), bodies[0]),
        ]

    @model_validator(mode="after")
    def _one_or_several(self) -> Self:
        if not (self.actions or self.url or self.base_url):
            raise SettingError('it needs a "url", or "actions".')
        single = {*HttpRequest.model_fields, "action"} - set(HttpService.model_fields)
        if self.actions and (stray := sorted(single & self.model_fields_set)):
            advice = 'call it "base_url"' if stray[0] == "url" else "move it into an action"
            raise SettingError(f'"{stray[0]}" cannot stand beside "actions"; {advice}.', stray[0])
        # The pipeline looks for an action's settings in per_action, where they win over the entry's.
        for name, action in self.actions.items():
            if own := {key: getattr(action, key) for key in action.model_fields_set & set(ActionSettings.model_fields)}:
                over = self.per_action.get(name, ActionSettings())
                if "approval" in own and over.approval not in (None, action.approval):
                    raise SettingError(
                        f'"{name}" has an "approval" here and in "actions"; keep one.', "per_action", name
                    )
                self.per_action[name] = ActionSettings(
                    **own | {key: getattr(over, key) for key in over.model_fields_set}
                )
        return self
