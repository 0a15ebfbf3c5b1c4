"""Reading e-mail addresses strictly, so that a rule, a person and the server all see the same recipients."""

import re
from dataclasses import dataclass

import idna

from toolcrib.core.errors import ToolError

# `email.utils.getaddresses` repairs what it is given, and can turn a typing mistake into another recipient.
_ITEM = re.compile(r'(?:"(?:[^"\\]|\\.)*+"?|[^,;])++')
_NAMED = re.compile(r'(?:"(?P<quoted>(?:[^"\\]|\\.)*+)"\s*+|(?P<bare>[^<>"]*+))<(?P<address>[^<>]*)>')
_ATOM = r"[^\s\"(),.:;<>@\[\\\]]+"
_LOCAL_PART = re.compile(rf"{_ATOM}(?:\.{_ATOM})*")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_MAX_ITEM = 500


@dataclass(frozen=True, slots=True)
class Mailbox:
    name: str
    local_part: str
    domain: str
    """In lower-case ASCII, as DNS has it."""

    @property
    def address(self) -> str:
        return f"{self.local_part}@{self.domain}"

    @property
    def spellings(self) -> list[str]:
        """The address, and for an international domain also its readable form."""
        return list(dict.fromkeys([self.address, f"{self.local_part}@{idna.decode(self.domain)}"]))

    def __str__(self) -> str:
        return f"{self.name} <{self.address}>" if self.name else self.address


def as_written(boxes: list[Mailbox], written: object) -> list[str]:
    """The bare addresses, each in the spelling that `written` has."""
    return [box.address if box.domain in str(written).lower() else box.spellings[-1] for box in boxes]


def has_control(text: str) -> bool:
    return _CONTROL.search(text) is not None


def split(value: str | list[str] | None) -> list[str]:
    """The items of a list, or of text with commas or semicolons between them."""
    texts = [value] if isinstance(value, str) else value or []
    return [item.strip() for text in texts for item in _ITEM.findall(text) if item.strip()]


def read_mailboxes(argument: str, texts: list[str]) -> list[Mailbox]:
    try:
        return [read_mailbox(text) for text in texts]
    except ValueError as error:
        raise ToolError(f'"{argument}": {error}.') from None


def read_mailbox(text: str) -> Mailbox:
    """Read `ana@example.com` or `Ana <ana@example.com>`, or raise ValueError."""
    problem = ValueError(
        f"{text[:80]!r} is not one e-mail address. Write ana@example.com or Ana Silva <ana@example.com>, "
        "with a name that holds a comma in double quotes"
    )
    if len(text) > _MAX_ITEM or has_control(text):
        raise problem
    name, address = "", text.strip()
    if named := _NAMED.fullmatch(address):
        if "@" in (named["bare"] or "") and named["bare"].strip() != named["address"]:
            # Two addresses with no comma between them: the first would silently get nothing.
            raise problem
        name = re.sub(r"\\(.)", r"\1", named["quoted"]) if named["quoted"] else named["bare"] or ""
        address = named["address"].strip()
    local_part, _, domain = address.rpartition("@")
    if not _LOCAL_PART.fullmatch(local_part) or not local_part.isprintable() or "=?" in local_part:
        raise problem
    try:
        domain = idna.encode(domain, uts46=True).decode()
    except UnicodeError:
        raise problem from None
    if domain.endswith(".") or len(f"{local_part}@{domain}".encode()) > 254:
        raise problem
    return Mailbox(name.strip(), local_part, domain)
