"""The arguments of a class's constructor: `init_params`, with `*_env_var` filled in."""

import inspect
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from pydantic import TypeAdapter, ValidationError

from toolcrib.core.classifier import is_ordinary
from toolcrib.core.errors import SettingError, Unavailable, suggest
from toolcrib.core.tools import Setup
from toolcrib.kinds.python.hints import hint_of

_SUFFIX = "_env_var"
_SECRET_NAME = re.compile(r"secret|token|key|pass|pwd|credential|auth|hook|private|sign")
_PLAIN_NAME = re.compile(
    r"(^|_)(host|hostname|server|domain|port|region|url|uri|endpoint|user|username|database|db|dbname|schema|bucket"
    r"|owner|org|organization|repo|repository|project|name|folder|dir|directory|path|timeout|version|locale|timezone)$"
)
# No user, no query, and no path segment long enough to be a token.
_PLAIN_VALUE = re.compile(r"([a-z][a-z0-9+]*://)?[\w.:-]*(/[\w.-]{0,19})*")
_URL_PASSWORD = re.compile(r"://[^/:@]*:(.+)@")


def read_variables(init_params: Mapping[str, Any], setup: Setup) -> dict[str, str]:
    """The value behind each `*_env_var` key. From here on, the secret ones are redacted."""
    names = {key: name for key, name in init_params.items() if key.endswith(_SUFFIX)}
    for key, name in names.items():
        # The value is not quoted back: `${NAME}` here would have put the secret itself in it.
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name) or _is_value(name, setup):
            raise SettingError(f'"{key}" takes the bare name of a variable, such as API_TOKEN.', "init_params", key)
        if (plain := key.removesuffix(_SUFFIX)) in init_params:
            raise SettingError(f'give "{plain}" or "{key}", not both.', "init_params", key)
        value = setup.variables.get(name, "")
        label = f"{plain} {name}".lower()
        is_setting = _PLAIN_NAME.search(plain.lower()) and _PLAIN_VALUE.fullmatch(value)
        if _SECRET_NAME.search(label) or not (is_setting or ("://" not in value and is_ordinary(value))):
            setup.secrets.add(value, name)
        if password := _URL_PASSWORD.search(value):
            setup.secrets.add(password[1], name)
            setup.secrets.add(unquote(password[1]), name)
    if missing := [name for name in names.values() if not setup.variables.get(name)]:
        raise Unavailable(f"Set {' and '.join(missing)} in the environment or in .env.")
    return {key: setup.variables[name] for key, name in names.items()}


def _is_value(name: str, setup: Setup) -> bool:
    return name not in setup.variables and name in setup.variables.values()


def constructor_arguments(cls: type, init_params: Mapping[str, Any], variables: Mapping[str, str]) -> dict[str, Any]:
    try:
        parameters = inspect.signature(cls).parameters
    except ValueError:
        return {key.removesuffix(_SUFFIX): variables.get(key, value) for key, value in init_params.items()}
    open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    arguments = {}
    for key, written in init_params.items():
        # A class that takes `token_env_var` itself wants the name, not the value.
        name, value = (key, written) if key in parameters else (key.removesuffix(_SUFFIX), variables.get(key, written))
        if name in parameters:
            value = _typed(value, hint_of(parameters[name].annotation, cls), key)
        elif not open_ended:
            raise SettingError(f'{cls.__name__} takes no "{name}"{suggest(name, parameters)}', "init_params", key)
        arguments[name] = value
    return arguments


def _typed(value: Any, hint: Any, key: str) -> Any:
    """Variables are text, whatever they stand for, and "false" would count as true."""
    for scalar in (int, float, bool):
        if isinstance(value, str) and hint in (scalar, scalar | None):
            try:
                return TypeAdapter(scalar).validate_python(value)
            except ValidationError:
                raise SettingError(f'the value of "{key}" is no {scalar.__name__}.', "init_params", key) from None
    return value
