"""A call's arguments as a checked letter, with its attachments read."""

import hashlib
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from toolcrib.core.errors import ToolError
from toolcrib.core.tools import CallContext
from toolcrib.core.values import JsonObject, canonical
from toolcrib.kinds.email.addresses import Mailbox, has_control, read_mailbox, split
from toolcrib.kinds.email.config import EmailConfig
from toolcrib.kinds.files import find_file, open_file

Recipients = dict[str, list[Mailbox]]


@dataclass(frozen=True, slots=True)
class Attachment:
    name: str
    content: bytes


@dataclass(frozen=True, slots=True)
class Letter:
    sender: Mailbox
    recipients: Recipients
    """Under `to`, `cc` and `bcc`."""
    subject: str
    body: str
    attachments: list[Attachment]

    @property
    def envelope(self) -> list[str]:
        """Each recipient once."""
        addresses = (box.address for boxes in self.recipients.values() for box in boxes)
        return list({address.lower(): address for address in addresses}.values())

    @property
    def needs_utf8(self) -> bool:
        return not all(address.isascii() for address in (self.sender.address, *self.envelope))

    def preview(self) -> JsonObject:
        return {
            "from": str(self.sender),
            **{field: [str(box) for box in boxes] for field, boxes in self.recipients.items()},
            "subject": self.subject,
            "body": self.body,
            "attachments": [
                {"name": file.name, "size": len(file.content), "sha256": hashlib.sha256(file.content).hexdigest()}
                for file in self.attachments
            ],
        }


def identity(preview: JsonObject) -> JsonObject:
    """Who gets what, however the recipients are named and ordered. Sending makes all line ends alike."""
    same, seen = dict(preview), set[str]()
    for field in ("to", "cc", "bcc"):
        addresses = {box.rpartition("<")[2].removesuffix(">").lower() for box in preview[field]}
        same[field] = sorted(addresses - seen)
        seen |= addresses
    body = preview["body"].replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n")
    return same | {"body": body, "attachments": sorted(preview["attachments"], key=canonical)}


def read_recipients(arguments: JsonObject, limit: int) -> Recipients:
    items = {field: split(arguments.get(field)) for field in ("to", "cc", "bcc")}
    if not (count := sum(map(len, items.values()))):
        raise ToolError('"to" holds no address.')
    if count > limit:
        raise ToolError(f"The message has {count} recipients, and max_recipients allows {limit}.")
    recipients = {}
    for field, texts in items.items():
        try:
            recipients[field] = [read_mailbox(text) for text in texts]
        except ValueError as error:
            raise ToolError(f'"{field}": {error}.') from None
    return recipients


def read_letter(
    arguments: JsonObject, sender: Mailbox, config: EmailConfig, folder: Path, context: CallContext
) -> Letter:
    recipients = read_recipients(arguments, config.max_recipients)
    if has_control(subject := arguments["subject"].strip().replace("\t", " ")):
        raise ToolError('"subject" must be one line, with no control characters.')
    attachments, room = [], config.max_attachments_mb * 1_000_000
    for name in _file_names(arguments.get("attachments") or [], folder, context):
        with open_file(folder, name, context) as stream:
            content = stream.read(room + 1)
        if (room := room - len(content)) < 0:
            limit = f"the {config.max_attachments_mb} MB that max_attachments_mb allows"
            raise ToolError(f'With "{name}", the attachments are larger than {limit}.')
        attachments.append(Attachment(PureWindowsPath(name).name, content))
    return Letter(sender, recipients, subject, arguments["body"], attachments)


def _file_names(value: str | list[str], folder: Path, context: CallContext) -> list[str]:
    if isinstance(value, str):
        try:
            # A comma can be part of one name.
            find_file(folder, value, context)
            value = [value]
        except ToolError:
            value = str(value).split(",")
    return list(dict.fromkeys(name.strip() for name in value if name.strip()))
