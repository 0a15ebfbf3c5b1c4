"""What a team run needs while someone is moving it forward."""

from collections.abc import Sequence
from dataclasses import dataclass

from toolcrib.engine.model_pool import ModelPool
from toolcrib.engine.pipeline import Pipeline
from toolcrib.engine.recorder import Recorder
from toolcrib.engine.registry import Action
from toolcrib.engine.state import RunState
from toolcrib.manifest import Manifest
from toolcrib.privacy import Masker


@dataclass(frozen=True, slots=True)
class Drive:
    manifest: Manifest
    models: ModelPool
    pipeline: Pipeline
    masker: Masker
    earlier: Sequence[RunState]
    """The session's other runs, oldest first."""
    streaming: bool
    withdrawal: Action | None
    """The tool that takes back the session's other requests for approval, where there are any."""

    @property
    def recorder(self) -> Recorder:
        return self.pipeline.recorder
