"""The templates that fill the form of a new tool."""

from dataclasses import dataclass

from toolcrib.console.language import _
from toolcrib.core.values import JsonObject
from toolcrib.editing.kinds import services
from toolcrib.manifest import Manifest
from toolcrib.manifest.load import kind_of


@dataclass(frozen=True, slots=True)
class Starter:
    title: str
    summary: str
    icon: str
    entry: JsonObject
    main: bool = True


def starters(manifest: Manifest) -> dict[str, Starter]:
    mail = {
        "name": "send_email",
        "kind": "email",
        "description": _("Write to a customer or a colleague by e-mail."),
        "triggers": [_("Send Ana an e-mail about her order")],
    }
    # In a workspace that sends no real mail so far, such as the demo, a new tool starts out the same way.
    others = [entry.place.source for entry in manifest.tools.values() if kind_of(entry.place.source) == "email"]
    if others and all(other.get("outbox") for other in others):
        mail |= {key: others[0][key] for key in ("sender", "outbox")}
    whatsapp = {
        "name": "whatsapp",
        "preset": "whatsapp",
        "description": _("Use it to message a customer's phone."),
        "triggers": [_("Tell Ana on WhatsApp that her order has shipped")],
    }
    agent = {
        "name": "ask_agent",
        "kind": "remote_agent",
        "description": _("Hand a task to an agent on another server, and get its answer."),
        "triggers": [_("Pass this question on to the support agent")],
    }
    request = {"name": "my_request", "kind": "http", "method": "POST", "body": {"text": "{{ text }}"}}
    offered = {
        "email": Starter(_("Send an e-mail"), _("Through any SMTP server, with attachments."), "email", mail),
        "whatsapp": Starter(_("Send a WhatsApp message"), _("Through Meta's Cloud API."), "chat", whatsapp),
        "agent": Starter(_("Send to another agent"), _("On a Toolcrib or A2A server."), "remote_agent", agent),
        "request": Starter(_("Custom request"), _("Any HTTP endpoint, with your headers and body."), "http", request),
    }
    for title, summary, entry in services(manifest.path.parent):
        # A preset that has a template of its own is not listed twice.
        if (key := entry.get("preset") or f"kind:{entry['kind']}") not in offered:
            offered[key] = Starter(title, _(summary), "preset", entry, main=False)
    return offered
