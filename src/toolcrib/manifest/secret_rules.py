"""Which values of a workspace are secrets.

Hiding a host name or a region would corrupt results, so not every variable can be one. A variable counts unless
it is short or sits in a setting that is plainly public; a name or setting that says "secret" always counts.
"""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, unquote_plus

from toolcrib.core.secrets import Secrets
from toolcrib.core.variables import VARIABLE, fill, value_of

_SECRET_WORDS = frozenset(
    "apikey authorization cookie credential credentials key keys pass passphrase passwd password pat pw pwd secret "
    "signature token".split()
)
_PUBLIC_WORDS = frozenset(
    "account base channel database dir domain email file folder from host hostname id instructions description "
    "language locale model name org owner path port project provider region repo repository schema sender "
    "server spec timezone tz user username var version workdir workspace "
    "env environment stage mode level label title namespace temporal".split()
)
_SECRET_ENDINGS = ("password", "passwords", "passwd", "secret", "secrets", "token", "apikey")
_ABOUT_A_SECRET = ("url", "type", "param", "header", "sock", "column", "field", "prefix", "length", "limit")
_PLAIN_KEYS = ("project", "issue", "public", "primary", "foreign", "sort", "lookup", "partition", "cache", "group")
_STAGES = ("production", "development", "sandbox", "staging", "testing", "localhost")
_URL = re.compile(r"[a-z][\w+.-]*://(?:(?P<user>[^/:@]*)(?::(?P<password>.*))?@)?[^/?#]*(?P<rest>.*)", re.I | re.S)
_TOKEN_LIKE = re.compile(r"(?<![\w-])(?=[\w-]*\d)[\w-]{16,}")
_SHORT = 8


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+|[A-Z]+(?![a-z])|[A-Z][a-z]+", name)


def says_secret(name: str) -> bool:
    words = [word.lower() for word in _words(name)]
    if words[-2:] != ["key", "base"] and (not words or words[-1] in _PUBLIC_WORDS or words[-1] in _ABOUT_A_SECRET):
        return False
    if words[-1] in ("key", "keys") and words[-2:-1] and words[-2] in _PLAIN_KEYS:
        return False
    return any(word in _SECRET_WORDS or word.endswith(_SECRET_ENDINGS) for word in words)


def _says_public(name: str) -> bool:
    words = _words(name)
    return bool(words) and words[-1].lower() in _PUBLIC_WORDS


def find_secrets(document: Any, variables: Mapping[str, str]) -> Secrets:
    secrets = Secrets()
    for name, value in variables.items():
        # A Python tool can echo a variable that the manifest never names.
        if says_secret(name) and name not in ("PWD", "OLDPWD") and len(value) >= _SHORT:
            secrets.add(value, name)
        _add_from_url(secrets, value, name, tokens="webhook" in name.lower())
    _add_from_settings(secrets, document, "", variables)
    return secrets


def _add_from_settings(secrets: Secrets, value: Any, key: str, variables: Mapping[str, str]) -> None:
    if isinstance(value, dict):
        for name, item in value.items():
            _add_from_settings(secrets, item, name, variables)
    elif isinstance(value, list):
        for item in value:
            _add_from_settings(secrets, item, key, variables)
    elif isinstance(value, str | int) and not isinstance(value, bool):
        _add_from_text(secrets, str(value), key, variables)


def _add_from_text(secrets: Secrets, text: str, key: str, variables: Mapping[str, str]) -> None:
    if key.endswith("_env_var"):
        text, key = f"${{{text}}}", key.removesuffix("_env_var")
    used = [match for match in VARIABLE.finditer(text) if match["variable"]]
    for match in used:
        name, value = match["variable"], value_of(match, variables) or ""
        if says_secret(name) or says_secret(key):
            secrets.add(value, name)
        is_url = _add_from_url(secrets, value, name, tokens=True)
        if not (is_url or len(value) < _SHORT or value.lower() in _STAGES or _says_public(name) or _says_public(key)):
            secrets.add(value, name)
    # `key: name` is as likely to name a column or a field as to be a credential.
    plain_key = key.lower() in ("key", "keys") and not re.search(r"\d", text)
    if not (used or plain_key or "{{" in text or _is_argument_help(text)) and says_secret(key):
        secrets.add(re.sub(r"(?i)^(bearer|basic|token) ", "", text), key)
    _add_from_url(secrets, fill(text, variables), key, tokens="webhook" in key.lower() or "://hooks." in text)


def _is_argument_help(text: str) -> bool:
    """`parameters: {key: string}` and `{token: The page to fetch}` describe an argument and hold no secret."""
    return text in ("string", "integer", "number", "boolean") or text.count(" ") > 3


def _add_from_url(secrets: Secrets, text: str, name: str, *, tokens: bool) -> bool:
    """Add the secret parts of `text` if it is a URL, and say whether it is one."""
    if not (url := _URL.fullmatch(text)):
        return False
    # A password that is also the user's or the database's name is shown with every table anyway.
    password = "" if url["password"] in (url["user"], url["rest"].strip("/")) else url["password"] or ""
    found = [password, unquote(password)]
    found += [unquote_plus(v) for k, v in re.findall(r"[?&;]([^=&;]+)=([^&;#]*)", url["rest"]) if says_secret(k)]
    if tokens and text.lower().startswith("http"):
        found += _TOKEN_LIKE.findall(f"{url['user'] or ''} {url['rest']}")
    for value in found:
        if "{{" not in value and "${" not in value:
            secrets.add(value, name)
    return True
