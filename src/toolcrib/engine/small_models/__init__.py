"""Help for small models. Each reply is a draft, which is checked against evidence and then chosen or asked for again.

No draft is ever edited. Each is an event, counts as a step, and has its reads go through the pipeline.
"""

from toolcrib.engine.small_models.answers import doubt_of, with_notes
from toolcrib.engine.small_models.drafter import Drafter
from toolcrib.engine.small_models.turn import first_requests, take_turn

__all__ = ["Drafter", "doubt_of", "first_requests", "take_turn", "with_notes"]
