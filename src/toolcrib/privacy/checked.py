"""Finding the identifiers that have check digits or a fixed form: cards, IBANs and national ids."""

import re
from collections.abc import Iterator
from importlib import import_module
from string import ascii_letters

from toolcrib.privacy.cues import Cues
from toolcrib.privacy.vocabulary import OTHER, RECORD, Cue, Found

_CARDS = [
    re.compile(rf"{shape}(?![0-9A-Za-z])".replace("~", r"(?:\s{1,2}|[.-]| - )"))
    for shape in (
        r"\d{13,19}(?![.]\d)",
        r"\d{4}~\d{4}~\d{4}~\d{4}",
        r"\d{4}~\d{6}~\d{4,5}",
        r"\d{4}~\d{4}~\d{4}~(?:\d{4}~)?\d{1,3}",
    )
]
_ISSUED = re.compile(
    r"""4\d{12}(?:\d{3}){0,2}                                # Visa
    |5[0-8]\d{14}|(?=22[02-9]|2[3-6]|27[0-2])\d{16}          # Mastercard, Maestro, Elo, Mir
    |3[47]\d{13}                                             # American Express
    |3(?:0[0-59]|[689]\d)\d{11}(?:\d\d)?                     # Diners Club
    |(?:35|6\d)\d{14,17}                                     # JCB, Discover, UnionPay, Hipercard, RuPay""",
    re.VERBOSE,
)
_NATIONAL = re.compile(
    r"""(?:(?P<cpf>\d{3}[. ]?\d{3}[. ]?\d{3}[-./ ]?\d\d)|(?P<cnpj>\d\d[. ]?\d{3}[. ]?\d{3}[/. ]?\d{4}[- ]?\d\d)
    |(?P<ssn>\d{3}(?P<gap>[-. ]?)\d\d(?P=gap)\d{4}))(?![0-9A-Za-z]|[-.]\d|-[0-9a-fA-F]{4}-)""",
    re.VERBOSE,
)
CHECKED_FORM = r"""[2-6]\d{3}(?:\d{9,15}(?!\d)|[\s.-]{1,3}\d{4}(?:\d\d)?[\s.-]{1,3}\d{4})
    |(?:\d{3}[. ]?\d{3}[. ]?\d{3}[-./ ]?\d\d|\d\d[. ]?\d{3}[. ]?\d{3}[/. ]?\d{4}[- ]?\d\d|\d{3}-\d\d-\d{4})(?!\d)"""
"""How a card or a national id begins, where no cue says that it is one."""
_IP_ADDRESS = re.compile(r"(?:(?:1\d\d|2[0-4]\d|25[0-5])\.){3}\d\d")
_DATE_AND_TIME = re.compile(r"20\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d[0-5]\d")
# Each form is reached from its first two digits, or a CNPJ from its last two: trying every letter would be slow.
_LETTERED = re.compile(
    r"""[0-9](?<=[0-9].)(?:(?<=(?<![0-9A-Za-z])[A-Za-z]{2}..)(?=(?P<iban>(?:(?:\s{1,2}|-)?[0-9A-Za-z]){11,31}))
    |(?:(?<=(?P<name>[A-Za-z]{6})..)|(?<=(?P<spaced>[A-Za-z]{3}[ ][A-Za-z]{3}[ ])..)|(?<=(?P<joined>[A-Za-z]{6}[ ])..))
     (?=(?P<birth>[ ]?[A-Za-z][ ]?[0-9L-Vl-v]{2}[ ]?[A-Za-z][0-9L-Vl-v]{3}[ ]?[A-Za-z])(?![0-9A-Za-z]))
    |(?![0-9A-Za-z])(?:(?<=(?P<dotted>\w\w\.\w{3}\.\w{3}/\w{4}-..))
                      |(?<=(?<![0-9A-Za-z-])(?P<bare>[0-9A-Z]{12}..))))""",
    re.VERBOSE | re.ASCII,
)
_GROUP = re.compile("[0-9A-Za-z]+")
_BASE_36 = {ord(letter): str(int(letter, 36)) for letter in ascii_letters}
_NOT_DIGIT = re.compile(r"\D")


def _valid(module: str, number: str) -> bool:
    return bool(import_module(f"stdnum.{module}").is_valid(number))


def card_end(text: str, start: int, cue: Cue) -> int | None:
    for shape in _CARDS:
        if match := shape.match(text, start):
            digits = _NOT_DIGIT.sub("", match[0])
            if _ISSUED.fullmatch(digits) and (cue.kind != OTHER or digits != match[0]) and _valid("luhn", digits):
                return match.end()
    return None


def national_id_end(text: str, start: int, cue: Cue) -> int | None:
    if not (match := _NATIONAL.match(text, start)):
        return None
    number, is_phone = match[0], cue == Cue("phone", True)
    if cue.kind == "national_id":
        return match.end()
    if match["ssn"]:
        plausible = match["gap"] == "-" and cue.kind != OTHER and not is_phone and not number.startswith("000")
        return match.end() if plausible else None
    if _IP_ADDRESS.fullmatch(number):
        return None
    if number.isdigit() and (cue.kind in (OTHER, RECORD) or is_phone or _DATE_AND_TIME.match(number)):
        return None
    return match.end() if _valid(f"br.{match.lastgroup}", _NOT_DIGIT.sub("", number)) else None


def lettered(text: str, cues: Cues) -> Iterator[Found]:
    """IBANs, codici fiscali and the CNPJs that have letters."""
    for match in _LETTERED.finditer(text):
        if match["iban"]:
            yield from _iban(text, match.end() - 4, match.end("iban"))
        elif match["birth"]:
            start, end = max(map(match.start, ("name", "spaced", "joined"))), match.end("birth")
            if _valid("it.codicefiscale", text[start:end]) or cues.at(start, end).kind == "national_id":
                yield Found("national_id", start, end)
        elif not (number := match["dotted"] or match["bare"]).isdigit() and _valid("br.cnpj", number):
            start = match.end() - len(number)
            if match["dotted"] or cues.at(start, match.end()).kind not in (OTHER, RECORD):
                yield Found("national_id", start, match.end())


def _iban(text: str, start: int, limit: int) -> Iterator[Found]:
    number = ""
    for group in _GROUP.finditer(text, start, limit):
        number += group[0]
        # The remainder comes first because the library, which knows each country's form, is slow to load and to ask.
        adds_up = len(number) >= 15 and int((number[4:] + number[:4]).translate(_BASE_36)) % 97 == 1
        if adds_up and import_module("stdnum.iban").is_valid(number, check_country=False):
            yield Found("iban", start, group.end())
            return
