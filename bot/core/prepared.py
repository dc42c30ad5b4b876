"""What the lab tells the coordinator, which never opens a model itself."""

from typing import Literal

from bot.core.records import Diagnosis, Input, Record

# Where the right outputs come from, or why there are none.
Basis = Literal["shipped", "accepted", "refused", "no reference"]


class Prepared(Record, frozen=True):
    basis: Basis
    inputs: tuple[Input, ...] = ()
    inputs_digest: str = ""
    operators: tuple[str, ...] = ()
    grades: tuple[str, ...] = ()  # `fp16`, `bf16` or `quantized`: how the model itself rounds
    detail: str = ""  # the reference's refusal
    functions: tuple[str, ...] = ()  # the operators that the model itself defines

    @property
    def checked(self) -> bool:
        return self.basis in ("shipped", "accepted")


class OperatorTest(Record, frozen=True):
    size: int
    digest: str
    prepared: Prepared


class Traced(Record, frozen=True):
    """A diagnosis. `cleared` says why the compiler is not at fault after all."""

    diagnosis: Diagnosis = Diagnosis()
    cleared: Literal["", "rounding", "stale data", "excused"] = ""
    why: str = ""  # the excuse
    folder: str = ""  # the reproducer, if it is small enough to keep
