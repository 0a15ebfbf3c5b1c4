"""An `http` entry from a pasted curl command, with its credentials moved to variables. Nothing is run or read."""

import re
from pathlib import Path
from typing import get_args
from urllib.parse import unquote

from pydantic import ValidationError

from toolcrib.core.errors import SettingError
from toolcrib.core.tools import Setup
from toolcrib.core.values import JsonObject, dump, map_text
from toolcrib.core.variables import VARIABLE as WRITTEN_VARIABLE
from toolcrib.editing.curl.bodies import FILE, body_settings
from toolcrib.editing.curl.options import Command, read_options
from toolcrib.editing.curl.words import END, MARKED, VARIABLE, refuse, split_command, template
from toolcrib.editing.drafts import Draft, snake_case
from toolcrib.editing.vault import Vault
from toolcrib.kinds.http import HttpConfig, Service
from toolcrib.kinds.http.config import Method
from toolcrib.manifest.secret_rules import Declared

_URL = re.compile(
    r"(?:(?P<scheme>\w+)://)?(?:(?P<login>[^/?#]*)@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)\??(?P<query>[^#]*)"
)
_SAMPLE = re.compile(r"<.*>|\{.*\}|\$\{?[A-Z_]+\}?|(?i:your[-_ ].*)|[A-Z_]*(TOKEN|KEY|PASSWORD)[A-Z_]*")
_METHODS = get_args(get_args(Method)[0])
# The HTTP client works these out. A browser's Accept-Encoding may also ask for what cannot be unpacked here.
_DROPPED = ("accept-encoding", "connection", "content-length", "expect", "te", "transfer-encoding")
_ARGUMENTS_NOTE = (
    'To let a model choose a value, write {{ name }} in its place in the entry, in quotes, as in q: "{{ query }}". '
    'Give its type under "parameters", and say what the tool is for in "description".'
)


def draft_from_curl(text: str, *, name: str = "", declared: Declared | None = None) -> Draft:
    """`name` is the entry's, by default from the host. `declared` is the manifest's `secrets`. Raises UsageError."""
    words = split_command(text)
    command, notes = read_options(words), list[str]()
    if len(command.urls) != 1:
        raise refuse(f"it has {len(command.urls)} URLs, and a tool has one. Put a value with spaces in quotes")
    url = next(_URL.finditer(command.urls[0].strip()))
    if (url["scheme"] or "http").lower() not in ("http", "https") or not url["host"]:
        raise refuse("its URL is not an http:// or https:// address")
    name = name or _name_for(url["host"])
    vault = Vault({found for word in words for found in re.findall(rf"{VARIABLE}(\w+)", word)}, declared or {})
    headers = _headers(command, url["host"])
    media_key = next((key for key in headers if key.lower() == "content-type"), "")
    body = body_settings(command, headers.get(media_key, ""), notes)
    if body:
        headers.pop(media_key, None)
    method = _method(command, bool(body))
    settings = {"method": method, "url": _url(command, url), "headers": headers}
    settings |= {"auth": _auth(command, url["login"], headers, name, vault)}
    written = map_text({key: value for key, value in settings.items() if value} | body, template)
    entry = vault.lift({"name": name, "kind": "http", **written, **_limits(command, notes)})
    if samples := [variable for variable, value in vault.values.items() if _SAMPLE.fullmatch(value)]:
        notes.append(f"The command gives only a placeholder for {', '.join(samples)}. Put the real value in .env.")
    if re.search(r"(?<![{$])\{\w+\}", entry["url"]):
        notes.append("A {name} in the URL is sent as it is. Write {{ name }} to make it an argument.")
    return Draft(entry, [method.lower()], vault.values, _arguments(entry, vault), notes=[*notes, _ARGUMENTS_NOTE])


def _name_for(host: str) -> str:
    """api.github.com gives github."""
    labels = re.sub(r":\d*$", "", MARKED.sub("", host)).lower().split(".")
    labels = [label for label in labels[:-1] or labels if label not in ("co", "com", "org", "gov", "net")]
    name = snake_case(labels[-1]) if labels else ""
    return name if name[:1].isalpha() else "request"


def _method(command: Command, has_body: bool) -> str:
    implied = (
        "HEAD" if "head" in command.last else "PUT" if "upload-file" in command.last else "POST" if has_body else "GET"
    )
    if (method := command.last.get("request", implied).upper()) not in _METHODS:
        raise refuse(f"its method is not one of {', '.join(_METHODS)}")
    return method


def _url(command: Command, url: re.Match[str]) -> str:
    host, path = url["host"], url["path"]
    # A variable at the start, as in $BASE/items, brings its own scheme.
    scheme = url["scheme"] or ("" if host.startswith(VARIABLE) and host.endswith(END) else "http")
    if "upload-file" in command.last and path.rpartition("/")[2] == "":
        path = f"{path or '/'}{FILE}"
    added = [command.data] if "get" in command.last and command.data else []
    pairs = [pair for text in (url["query"], *added, *command.query) for pair in text.split("&") if pair]
    query = "&".join(pairs)
    return f"{scheme.lower() + '://' if scheme else ''}{host}{path}{'?' if query else ''}{query}"


def _headers(command: Command, host: str) -> dict[str, str]:
    found: dict[str, tuple[str, list[str | None]]] = {}
    for name, value in command.headers:
        found.setdefault(name.lower(), (name, []))[1].append(value)
    implied = {"Range": f"bytes={command.last['range']}"} if "range" in command.last else {}
    implied |= dict.fromkeys(["Content-Type", "Accept"], "application/json") if "json" in command.last else {}
    found |= {name.lower(): (name, [value]) for name, value in implied.items() if name.lower() not in found}
    headers = {}
    for key, (name, values) in found.items():
        given = [value for value in values if value is not None]
        text = ("; " if key == "cookie" else ", ").join(dict.fromkeys(given))
        if given and key not in _DROPPED and not (key == "host" and text.lower() == host.lower()):
            headers[name] = text
    return headers


def _auth(command: Command, in_url: str | None, headers: dict[str, str], name: str, vault: Vault) -> JsonObject:
    if "authorization" in map(str.lower, headers):
        return {}
    if token := command.last.get("oauth2-bearer"):
        return {"type": "bearer", "token": token}
    if not (login := command.last.get("user", in_url)):
        return {}
    # The first colon outside a variable, whose default may hold one.
    split = next((m for m in re.finditer(f"{MARKED.pattern}|:", login) if m[0] == ":"), None)
    user, password = (login[: split.start()], login[split.end() :]) if split else (login, "")
    if "user" not in command.last:
        user, password = unquote(user), unquote(password)
    elif not split and MARKED.fullmatch(login):
        raise refuse("--user is one variable. Write it as two: -u $USER_NAME:$PASSWORD")
    elif not split:
        # curl would ask for it.
        password = f"{VARIABLE}{vault.name_for(None, name, 'password')}{END}"
    if user and not MARKED.search(user):
        # With no password, or a token one such as "X", the user name is the key.
        user = f"{VARIABLE}{vault.name_for(user, name, 'username' if len(password) > 1 else 'api_key')}{END}"
    return {"type": "basic", "username": user} | ({"password": password} if password else {})


def _limits(command: Command, notes: list[str]) -> JsonObject:
    settings: JsonObject = {}
    if "insecure" in command.last:
        notes.append('--insecure was left out: certificates are always checked. To trust your own, set "ca_file".')
    if "cacert" in command.last:
        settings["ca_file"] = template(command.last["cacert"])
    if seconds := command.last.get("max-time"):
        if not re.fullmatch(r"\d{1,9}(\.\d+)?", seconds):
            raise refuse("--max-time is not a number of seconds")
        settings |= {"timeout": min(float(seconds), 86_400)} if float(seconds) else {}
    return settings


def _arguments(entry: JsonObject, vault: Vault) -> list[str]:
    """Builds the request once, so that no entry is saved which the `http` kind would refuse."""
    unset = {match["variable"]: "1" for match in WRITTEN_VARIABLE.finditer(dump(entry)) if match["variable"]}
    if (start := WRITTEN_VARIABLE.match(entry["url"])) and start["variable"]:
        unset[start["variable"]] = "https://example.com"
    try:
        config = HttpConfig.model_validate(entry | {"ca_file": ""})
        return list(Service(config, Setup(Path()), unset | vault.values).endpoint(config).arguments.slots)
    except SettingError as error:
        raise refuse(str(error).rstrip(".")) from None
    except ValidationError as error:
        raise refuse(error.errors()[0]["msg"].removeprefix("Value error, ").rstrip(".")) from None
