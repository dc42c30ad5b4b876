"""What graph jobs tell the coordinator about a model, since it never opens one itself."""

from typing import Literal

from bot.core.records.base import Record
from bot.core.records.results import Diagnosis, Input

# Where the right outputs come from, or why there are none. `evaluated`: ONNX Runtime cannot run the model, and
# onnx's own evaluator can.
Basis = Literal["shipped", "accepted", "evaluated", "refused", "no reference"]
# Why the compiler is not at fault after all.
FalseAlarm = Literal["rounding", "stale data", "excused", "invalid", "disputed"]


class Prepared(Record, frozen=True):
    basis: Basis
    inputs: tuple[Input, ...] = ()
    later_inputs: tuple[tuple[Input, ...], ...] = ()  # of the data sets after the first, where we made them up
    inputs_digest: str = ""
    operators: tuple[str, ...] = ()
    opset: int = 0
    grades: tuple[str, ...] = ()  # `fp16`, `bf16` or `quantized`: how the model itself rounds
    detail: str = ""  # the reference's refusal
    functions: tuple[str, ...] = ()  # the operators that the model itself defines
    own_type: str = ""  # see `Result.model_type`
    flaw: str = ""  # how it breaks the specification, though the reference runs it

    @property
    def checked(self) -> bool:
        """Whether the inputs are known to be fair, and the right outputs are known."""
        return self.basis in ("shipped", "accepted", "evaluated")

    def inputs_of(self, data_set: int) -> tuple[Input, ...]:
        return self.later_inputs[data_set - 1] if 0 < data_set <= len(self.later_inputs) else self.inputs


class OwnModel(Record, frozen=True):
    """A model that the bot writes itself, together with its data: an operator test, or a generated model."""

    size: int
    digest: str
    prepared: Prepared


class KnownDefect(Record, frozen=True):
    """A known defect, in enough detail to tell that a generated model would only show it again."""

    operators: tuple[str, ...]
    trigger: tuple[str, ...] = ()  # of a single operator; empty if any use of it fails


class DiagnosisState(Record, frozen=True):
    """What a diagnosis has found so far."""

    diagnosis: Diagnosis = Diagnosis()
    false_alarm: FalseAlarm | None = None
    excuse: str = ""
    gave_up: str = ""  # why there is no reproducer
    folder: str = ""  # the reproducer, if it is small enough to keep
    drift: str = ""  # how large the error is beside what rounding explains, if that was measured
    is_beyond_rounding: bool = False  # both controls show that the drift is the compiler's
    finished: bool = False  # the search for the cause ran to its end


class Overflow(Record, frozen=True):
    """The first node whose result does not fit in fp16."""

    operator: str
    detail: str
