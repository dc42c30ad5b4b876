"""What every rewrite takes, and what it gives."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from onnx import ModelProto

from bot.core.jobs.prepared import Place


class Original(NamedTuple):
    model: ModelProto  # with its own weights; a rewrite may change it in place
    feeds: Mapping[str, Any]  # with which it fails
    places: Sequence[Place]  # of the defect; empty if they are not known
    scratch: Path

    @property
    def operators(self) -> set[str]:
        return {place.operator for place in self.places}


class Change(NamedTuple):
    model: ModelProto
    step: str  # what was done, as an instruction that a person could follow
    limit: str = ""  # what the model is now limited to
