"""What waits for a person, as they are shown it."""

from dataclasses import replace

from toolcrib.core.documents import Pending, timestamp
from toolcrib.engine import renames
from toolcrib.engine.decisions import SENT_LATE
from toolcrib.engine.engine import Engine
from toolcrib.engine.state import pending_in


async def listing(engine: Engine) -> list[Pending]:
    journal = engine.journal
    if not (events := await journal.open_pending()):
        return []
    later, items = await journal.prompts_after_pending(), list(map(pending_in, events))
    renamed = await renames.recorded(journal, engine.manifest)
    shown = []
    for event, item in zip(events, items, strict=True):
        said = [{"time": timestamp(one.time), "text": one.data["question"]} for one in later.get(item.run_id, ())]
        late = item.reason == "unknown_outcome" and await journal.audit.sent_late(event.run_id, event.data["step"])
        shown.append(
            replace(
                renames.in_item(item, renamed, engine.manifest),
                said_since=said,
                message=SENT_LATE if late else item.message,
            )
        )
    return shown
