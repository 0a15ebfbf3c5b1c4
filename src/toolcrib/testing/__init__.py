"""Stand-ins for a model, so that agents can be tested quickly and with the same result every time."""

from toolcrib.testing.script import ScriptedModel, call
from toolcrib.testing.server import HttpReply, ScriptedServer

__all__ = ["HttpReply", "ScriptedModel", "ScriptedServer", "call"]
