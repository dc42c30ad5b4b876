"""results.jsonl: the result of one case, and the records that it is made of."""

import re
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import asdict, replace

from bot.core.backends import Backend
from bot.core.cases import CaseKey, Lane, Variant
from bot.core.names import ModelKind, is_rated, kind_of_model, source_of
from bot.core.records.base import LONG_AGO, Name, Record, Text, Time, digest
from bot.core.terms import BUILDING_STAGES, Blame, Device, Observation, Part, Precision, Ranges, Stage, Status, Witness

MOST_HIDDEN_DEFECTS = 50
_RELEASED_TYPE = re.compile(r"\w+(?=\[)|(?<=a )sequence")


@lru_cache(maxsize=1000)
def _release(version: str) -> tuple[int, ...]:
    """Parse a version into three numbers, or into none if it holds no number."""
    numbers = [int(number) for number in re.findall(r"\d{1,9}", version)]
    return (*numbers, 0, 0)[:3] if numbers else ()


class Build(Record, frozen=True):
    """What was tested. `libraries` is a hash of the contents of the libraries that were loaded."""

    name: Text = "MIGraphX"
    version: Text = ""
    commit: Text = ""
    arch: Text = ""
    rocm: Text = ""
    libraries: Text = ""
    device: Device = ""
    kernels_skipped: bool = False
    lacks_mlir: bool = False  # known only where there was no card
    passes: tuple[Text, ...] = ()  # extra passes that were run before the target's own

    @property
    def id(self) -> str:
        return digest(self)

    @property
    def label(self) -> str:
        label = f"{self.name} {self.version or 'of unknown version'}"
        rocm = f"ROCm {self.rocm}" if self.rocm else ""
        details = [detail for detail in (self.commit[:12], self.arch, rocm) if detail]
        if details:
            label += f" ({', '.join(details)})"
        return label

    def sees_as_much_as(self, other: "Build") -> bool:
        """Whether this build can show every error that the other can. One that skips the kernels misses theirs."""
        return other.kernels_skipped or not self.kernels_skipped

    @property
    def release(self) -> tuple[int, ...]:
        """The version as numbers, for telling older from newer."""
        return _release(self.version)


class Model(Record, frozen=True):
    """One ONNX file at a revision. `source` selects exactly this file, and never holds the revision."""

    name: Name
    source: Text = ""
    revision: Text = ""
    size: int = 0
    downloads: int = 0

    @classmethod
    def of_reproducer(cls, signature: str, *, revision: str, size: int = 0) -> "Model":
        """Describe a signature's stored reproducer as a model to run."""
        return cls(name=f"reproducer/{signature}", source=f"reproducer:{signature}", revision=revision, size=size)

    @property
    def kind(self) -> ModelKind:
        return kind_of_model(self.source or source_of(self.name))  # an old ledger may hold no source

    @property
    def signature(self) -> str:
        """The id of the signature that this reproducer belongs to. It is empty for any other model."""
        return self.source.removeprefix("reproducer:") if self.kind == "reproducer" else ""


class Input(Record, frozen=True):
    """One input as it was fed, with where each dimension and the values came from."""

    name: Text
    type: Text = ""
    shape: tuple[int, ...] = ()
    origins: tuple[Text, ...] = ()
    values: Text = ""
    ranges: Ranges = ()  # in a dynamic case


class Override(Record, frozen=True):
    """What a user fixed by hand for one model."""

    dims: dict[str, int] = {}
    shapes: dict[str, list[int]] = {}
    values: dict[str, Any] = {}
    tolerance: float | None = None

    @property
    def changes_inputs(self) -> bool:
        return bool(self.dims or self.shapes or self.values)


class Cause(Record, frozen=True):
    """What changing the reproducer, and the compiler's passes, showed."""

    trigger: tuple[Text, ...] | None = None  # the features that must stay; None if they were not looked for
    how: Text = ""  # in a few words, how the reproducer fails
    outer_operators: tuple[Text, ...] = ()  # the model's failing operators that ONNX defines through the one at fault
    pass_at_fault: Text = ""
    pattern: tuple[Text, ...] = ()  # the operators that this pass breaks
    workaround: dict[Text, Text] = {}  # the variables that turn it off
    on_ref: Literal["", "passes", "fails"] = ""  # the reproducer, on MIGraphX's reference target
    part: Part | None = None
    also_needs: tuple[Text, ...] = ()  # further features that must stay, and that differ between models
    noticed_by: Text = ""  # the operator that threw, on a wrong type or shape from the one at fault
    rule: Text = ""  # the rewrite rule of the pass at fault
    fails_in: tuple[int, int] | None = None  # so many of so many runs, if it does not fail every time
    runs_for_a_pass: int = 0  # that each of these findings then rests on
    witness: Witness = ""  # of a failure in an emulated run


class Diagnosis(Record, frozen=True):
    """What cutting the model down showed."""

    operator: Text = ""
    node: Text = ""  # the node at fault, with its attributes and shapes
    types: tuple[Text, ...] | None = None  # of that node's tensors, as NumPy names them, or "sequence"
    values: Text = ""  # expected against actual, at that node
    nodes: int = 0  # in the reproducer
    size: int = 0  # of the reproducer, with its test data
    text: Text = ""  # the reproducer in ONNX's text syntax, when it is small
    outline: Text = ""  # or else only its nodes, in that syntax
    evaluator_agrees: bool = False  # onnx's own evaluator gives the reproducer's expected outputs too
    empty_inputs: dict[Text, tuple[int, ...]] = {}  # the reproducer's shapes that have a dimension of 0
    ranges: dict[Text, Ranges] = {}  # the reproducer's dynamic inputs, if it fails only with those
    cause: Cause = Cause()
    seconds: float = 0

    @property
    def node_types(self) -> tuple[str, ...]:
        """The types of the node's inputs and outputs. Earlier releases stored them only in the node's text."""
        return tuple(_RELEASED_TYPE.findall(self.node)) if self.types is None else self.types


class KnownDefect(Record, frozen=True):
    """A known defect, in enough detail to tell that a generated model would only show it again."""

    operators: tuple[str, ...]
    trigger: tuple[str, ...] = ()  # of a single operator; empty if any use of it fails
    is_silent: bool = False  # it gives no message, by which it could be told
    rule: str = ""  # the rewrite rule at fault
    workaround: dict[str, str] = {}

    @classmethod
    def of(cls, diagnosis: Diagnosis) -> "KnownDefect | None":
        """Describe a diagnosed defect, or return None if too little is known about it."""
        cause = diagnosis.cause
        is_silent = bool(cause.how) and not cause.noticed_by
        if len(cause.pattern) > 1:
            return cls(cause.pattern, is_silent=is_silent, rule=cause.rule, workaround=cause.workaround)
        if cause.trigger is None:
            return None
        return cls((diagnosis.operator,), cause.trigger, is_silent=is_silent)


class BaselineRun(Record, frozen=True):
    """What a failure's reproducer did on the baseline."""

    build: Build
    observation: Observation
    title: Text = ""  # of its failure there


class HiddenDefect(Record, frozen=True):
    """A defect behind a case's first one. Each field is as in a `Result`."""

    stage: Stage
    title: Text = ""
    how: Text = ""
    log: Text = ""
    evidence: Text = ""
    flaky: bool = False
    places: tuple[Text, ...] = ()
    diagnosis: Diagnosis | None = None
    cut_short: bool | None = None
    reproducer: Text = ""
    baseline: BaselineRun | None = None

    @classmethod
    def of(cls, result: "Result") -> "HiddenDefect":
        return cls(**{name: getattr(result, name) for name in cls.__struct_fields__})


class Rest(Record, frozen=True):
    """What a failing model did once the nodes of each defect were replaced by the reference's values."""

    defects: Annotated[tuple[HiddenDefect, ...], msgspec.Meta(max_length=MOST_HIDDEN_DEFECTS)] = ()
    complete: bool = False  # all other nodes were run, and passed
    untested: tuple[Text, ...] = ()  # why not


class Workaround(Record, frozen=True):
    """The outcome of the search for a way to make a whole failing model pass."""

    steps: tuple[Text, ...] = ()  # with which it passes; empty if nothing worked
    environment: dict[Text, Text] = {}  # the variables that those steps set
    limits: tuple[Text, ...] = ()  # what the changed model is limited to
    tried: tuple[Text, ...] = ()  # what did not work, and why


class Result(Record, frozen=True):
    """One line of results.jsonl. docs/formats.md describes the fields."""

    format: int
    model: Name
    backend: Backend
    precision: Precision
    status: Status
    stage: Stage
    dynamic: bool = False
    time: Time = LONG_AGO
    source: Text = ""
    revision: Text = ""
    digest: Text = ""
    size: int = 0
    downloads: int = 0
    opset: int = 0  # of ONNX's own domain
    model_type: Text = ""  # such as int8, QDQ or fp16, if the model itself computes in less than float32
    weights: tuple[Text, ...] = ()
    inputs: tuple[Input, ...] = ()
    inputs_digest: Text = ""
    override: Override | None = None
    build: Build = Build()
    environment: dict[Text, Text] = {}  # the variables that steered the backend
    seconds: dict[str, float] = {}
    error: float | None = None  # the largest RMS error of an output, as a share of that output's largest magnitude
    flaky: bool = False
    reused: bool = False
    trial: bool = False
    blame: Blame | None = None
    title: Text = ""
    how: Text = ""  # in a few words, how the case itself fails
    log: Text = ""
    evidence: Text = ""
    unproven: bool = False
    missing_operators: tuple[Text, ...] | None = None
    places: tuple[Text, ...] = ()  # the nodes at fault, as the model itself names them
    diagnosis: Diagnosis | None = None
    cut_short: bool | None = None  # its diagnosis stopped before the cause was found; None if none was asked for
    reproducer: Text = ""
    baseline: BaselineRun | None = None
    rest: Rest | None = None  # None if the model was not tested past its first defect
    workaround: Workaround | None = None  # None if none was looked for
    rules: tuple[Text, ...] = ()  # the rewrite rules that a generated model fired
    reason: Text = ""
    notes: tuple[Text, ...] = ()

    @property
    def variant(self) -> Variant:
        return Variant(self.backend, self.precision, self.dynamic)

    @property
    def case(self) -> CaseKey:
        return CaseKey(self.model, self.variant, self.build.arch)

    @property
    def lane(self) -> Lane:
        return Lane(self.backend, self.build.arch)

    @property
    def kind(self) -> ModelKind:
        return kind_of_model(self.source)

    @property
    def backend_seconds(self) -> float:
        return sum(self.seconds.get(stage, 0) for stage in (*BUILDING_STAGES, "run"))

    @property
    def is_rated(self) -> bool:
        return is_rated(self.kind)

    @property
    def cause(self) -> str:
        """The title of a failure, or the reason for a skip."""
        return self.title or self.reason

    @property
    def may_hide_defects(self) -> bool:
        """Whether it is a real model that the compiler fails on, and so has a rest to test."""
        return self.status == "fail" and self.blame == "compiler" and self.kind == "real"

    @property
    def hidden(self) -> list["Result"]:
        """Each defect behind the first, as the result that the case would have if that defect came first."""
        if self.rest is None or not self.may_hide_defects:
            return []
        return [replace(self, **asdict(defect), error=None, notes=()) for defect in self.rest.defects]

    @property
    def as_model(self) -> Model:
        return Model(
            name=self.model, source=self.source, revision=self.revision, size=self.size, downloads=self.downloads
        )
