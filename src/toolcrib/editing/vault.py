"""Keeping secrets out of the manifest: each becomes a `${VARIABLE}` whose value goes to `.env`."""

import copy
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import count

from toolcrib.core.classifier import Hint, hint_of
from toolcrib.core.values import Json, JsonObject, dump
from toolcrib.core.variables import VARIABLE
from toolcrib.editing.drafts import variable_name
from toolcrib.manifest.secret_rules import Declared, Setting, decoded, settings_in, values_in

_URLS = ("url", "base_url")


def variables_in(value: Json) -> list[str]:
    return list(dict.fromkeys(match["variable"] for match in VARIABLE.finditer(dump(value)) if match["variable"]))


@dataclass
class Vault:
    taken: Collection[str] = ()
    """Variables that are set or in use. A value under one of these names would reach another entry."""
    declared: Declared = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict, repr=False)
    """What `.env` has yet to get."""

    def name_for(self, value: str | None, *words: str) -> str:
        """A new variable, which holds `value` or is left for the user to set."""
        base = variable_name(*words).removeprefix("TOOLCRIB_")
        names = (base if number == 1 else f"{base}_{number}" for number in count(1))
        name = next(name for name in names if name not in self.taken and self.values.get(name, value) == value)
        if value is not None:
            self.values[name] = value
        return name

    def keep(self, secret: str, *words: str) -> str:
        """The reference to a new variable, whose name says that it is a secret wherever it is used later."""
        says_so = hint_of(variable_name(*words)) >= Hint.KEY
        return f"${{{self.name_for(secret, *words, '' if says_so else 'secret')}}}"

    def lift(self, entry: JsonObject, keys: Collection[str] | None = None) -> JsonObject:
        """A copy with a variable in place of each secret that is written out, or each under one of `keys`."""
        lifted = copy.deepcopy(entry)
        for setting in settings_in(entry):
            # A variable is text, so it cannot stand for a number.
            if (keys is None or setting.path[0] in keys) and not setting.is_number:
                text = self._without_secrets(setting, encodes=entry.get("kind") == "http")
                if text != setting.text:
                    table: Json = lifted
                    for key in setting.path[:-1]:
                        table = table[key]
                    table[setting.path[-1]] = text
        return lifted

    def _without_secrets(self, setting: Setting, *, encodes: bool) -> str:
        found = [one for one in values_in(setting, {}, self.declared) if one.secret and one.text and not one.variable]
        pieces, position = [], 0
        for one in sorted(found, key=lambda one: (one.span[0], -one.span[1])):
            start, end = one.span
            if start >= position:
                # The request encodes a variable in its URL again.
                in_url = encodes and setting.name in _URLS and setting.place == "setting"
                secret = decoded(one.text, setting.text, start) if in_url else one.text
                what = one.name.removeprefix("X-").removeprefix("x-")[:40]
                what = "token" if what.lower().endswith("authorization") else what
                pieces += [setting.text[position:start], self.keep(secret, setting.entry, what)]
                position = end
        return "".join([*pieces, setting.text[position:]])
