"""What graph jobs tell the coordinator about a model, since it never opens one itself."""

from typing import Literal

from bot.core.records.base import Record
from bot.core.records.results import Diagnosis, Input, KnownDefect

# Where the right outputs come from, or why there are none. `evaluated`: ONNX Runtime cannot run the model, and
# onnx's own evaluator can.
Basis = Literal["shipped", "accepted", "evaluated", "refused", "no reference"]
# Why the compiler is not at fault after all.
FalseAlarm = Literal["rounding", "stale data", "excused", "invalid", "disputed"]
RANGED_FOLDER = "ranged"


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
    ranged: Prepared | None = None  # for a dynamic case, if it has a free dimension; the data is in RANGED_FOLDER


class Place(Record, frozen=True):
    """A node that a defect needs, in enough detail to find it again, and to find others like it."""

    operator: str
    outputs: tuple[str, ...]
    features: tuple[str, ...] | None = None  # that another node needs in order to be like it; None if none is
    name: str = ""  # that the model gives it

    def __str__(self) -> str:
        named = f" {self.name!r}" if self.name else ""
        return f"{self.operator}{named}, which gives {', '.join(map(repr, self.outputs[:3]))}"


class Coverage(Record, frozen=True):
    """How much of a model's rest has been tested."""

    parts: tuple[str, ...] = ()  # the keys of those that need no further run
    data_sets: tuple[int, ...] = ()  # that have no further part
    entered: tuple[str, ...] = ()  # the branches that have become parts
    passed_by: dict[str, int] = {}  # for each branch that some data set does not take, that data set
    untested: tuple[str, ...] = ()  # why some nodes are in no part


class Part(Record, frozen=True):
    """A piece of a model's rest, which has been written as a model of its own with its data."""

    key: str
    size: int
    prepared: Prepared
    inner_outputs: tuple[str, ...] = ()  # those that the whole model does not have
    is_random: bool = False  # so it can only be seen to run


class NextPart(Record, frozen=True):
    coverage: Coverage
    part: Part | None = None  # None if none is left


class Rewritten(Record, frozen=True):
    """A rewritten model, on which the reference gives the original's outputs."""

    step: str  # what was done, in words
    limit: str = ""  # what the model is now limited to
    data_set: int = 0  # the new position of the data set that failed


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
    places: tuple[Place, ...] = ()  # in the model, if they were asked for
    looks_like: KnownDefect | None = None  # and so the diagnosis has ended


class Overflow(Record, frozen=True):
    """The first node whose result does not fit in fp16."""

    operator: str
    detail: str
