"""The jobs that open a model, with their replies. bot/graphs/server.py does them, each in a child process."""

from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar, get_args

import msgspec

from bot.core.findings import Finding
from bot.core.jobs.prepared import (
    Coverage,
    DiagnosisState,
    NextPart,
    Overflow,
    OwnModel,
    Place,
    Prepared,
    Rewritten,
)
from bot.core.migraphx.switches import Switch
from bot.core.records.results import KnownDefect, Override
from bot.core.terms import Blame, Precision, SkipReason, Symptom

Reply = TypeVar("Reply")
SecondOpinion = Literal["", "evaluator", "ONNX Runtime"]
RewriteKind = Literal["functions", "branch", "definition", "fold", "float32", "int32", "newer opset", "older opset"]


class GraphJob(msgspec.Struct, Generic[Reply], frozen=True, tag=True):
    # Whether its last checkpoint serves as its reply even if it then fails or goes past a limit.
    checkpoint_suffices: ClassVar[bool] = False

    @classmethod
    def reply_type(cls) -> Any:
        (declared,) = vars(cls)["__orig_bases__"]
        return get_args(declared)[0]


class ListWeights(GraphJob[list[str]], frozen=True):
    """Name the model's external files."""

    model: Path


class Prepare(GraphJob[Prepared], frozen=True):
    """Find inputs and their right outputs, and write them to the folder `data`."""

    model: Path
    configs: tuple[Path, ...]
    data: Path
    override: Override
    realistic: bool
    seconds: float
    dynamic: bool = False  # at two sizes, between which its free dimensions range


class WriteOperatorTests(GraphJob[None], frozen=True):
    folder: Path


class Generate(GraphJob[OwnModel], frozen=True):
    """Write the seed's model, with its inputs and the outputs on which both references agree."""

    seed: int
    folder: Path
    parent: Path | None = None  # a model with its test data, to mutate instead if that can be done
    known: tuple[KnownDefect, ...] = ()  # which a mutant is to avoid


class CutPieces(GraphJob[list[str]], frozen=True):
    """Write small pieces of a prepared model to subfolders numbered from 0, and name the operators of each."""

    checkpoint_suffices: ClassVar[bool] = True

    model: Path
    data: Path
    folder: Path


class PickSeeds(GraphJob[list[tuple[int, list[str]]]], frozen=True):
    """Choose `count` seeds from `first` up, and name the traits of each one's model."""

    first: int
    count: int
    seen: dict[str, int]  # by trait, how many models have had it
    least_seconds: dict[str, float]  # by operator, the time of the quickest model that had it
    known: tuple[KnownDefect, ...]  # to avoid


class WriteKnownGood(GraphJob[None], frozen=True):
    folder: Path
    of_kernels: bool = False  # the larger model that tries each part of the emulator


class WriteProbes(GraphJob[None], frozen=True):
    """Write a model of one bare node for each operator, in subfolders numbered from 0."""

    folder: Path
    operators: list[str]


class WriteTestData(GraphJob[None], frozen=True):
    """Write prepared data as ONNX's test_data_set_0."""

    model: Path
    data: Path
    folder: Path


class AsTest(GraphJob[None], frozen=True):
    """Write the reproducer in `folder` as Python functions."""

    folder: Path
    name: str
    out: Path


class FindOverflow(GraphJob[Overflow | None], frozen=True):
    model: Path
    data: Path
    outputs: list[str]


class Diagnose(GraphJob[DiagnosisState], frozen=True):
    """Find the node at fault and a reproducer. On the way it asks for trials on the backend."""

    checkpoint_suffices: ClassVar[bool] = True

    model: Path
    data: Path
    data_set: int
    scratch: Path
    seconds: float
    least_seconds: float  # that a trial of a tiny model may need
    precision: Precision
    symptom: Symptom
    fingerprint: str
    message: str  # the normalized error
    findings: tuple[Finding, ...]  # of the outputs that were wrong
    needs_values: bool  # it fails only once it runs, so a reproducer needs its test data
    is_from_helper: bool  # the error comes from code that many operators share
    wants_trigger: bool  # for an error, whose message identifies it without one
    may_be_rounding: bool
    tolerated: float  # in a closer look, the error that passes in a node by itself; else 0
    overflows: bool  # the model overflows fp16, so only the nodes that do not can be at fault
    is_quantized: bool  # the model or the sweep rounds to 8 bits or fewer
    made_up: bool  # the inputs are ours
    second_opinion: SecondOpinion  # the reference to ask about the reproducer
    specification: bool  # it is an operator test or a stored reproducer, whose outputs outrank any reference's
    switches: list[Switch]  # to turn off in the search for the pass at fault
    tries_ref: bool  # the backend is MIGraphX with another target than its reference one
    needs_witness: bool = False  # the failure may be the emulator's
    wants_places: bool = False  # the model is to be tested past this defect
    only_locates: bool = False  # the defect is known, so only its places are wanted
    suspects: tuple[tuple[str, ...], ...] = ()  # the outputs of each group of nodes that has failed on another night
    known: tuple[KnownDefect, ...] = ()  # the diagnosis ends as soon as the nodes at fault look like one of these
    is_generated: bool = False  # so another model will show the defect, if this one shows it badly

    @property
    def outputs(self) -> list[str]:
        """The names of the outputs that were wrong."""
        return [finding.output for finding in self.findings if finding.output]


class WritePart(GraphJob[NextPart], frozen=True):
    """Write to `out` the next untested part of the model without the nodes at `places`, and without their like."""

    model: Path
    data: Path
    out: Path
    places: tuple[Place, ...]
    coverage: Coverage
    most_work: float  # in one part, in multiplications


class Rewrite(GraphJob[Rewritten | str], frozen=True):
    """Write to `out` the rewritten model with the data that it still fits, or else say why that cannot be done.

    The reply is empty if the model holds nothing that this kind of rewrite applies to.
    """

    model: Path
    data: Path
    data_set: int  # that failed
    out: Path
    kind: RewriteKind
    places: tuple[Place, ...]  # empty if they are not known


AnyGraphJob = (
    ListWeights
    | Prepare
    | WriteOperatorTests
    | Generate
    | CutPieces
    | PickSeeds
    | WriteKnownGood
    | WriteProbes
    | WriteTestData
    | AsTest
    | FindOverflow
    | Diagnose
    | WritePart
    | Rewrite
)


class TrialRequest(msgspec.Struct, frozen=True):
    """Run the model.onnx and the data in this folder on the backend under test."""

    folder: Path
    seconds: float
    environment: dict[str, str] = {}
    other_backend: str = ""  # to run on instead, in the same build
    in_fp32: bool = False
    to_the_end: bool = False  # and not only as far as the failure that is being diagnosed
    exact_form: bool = False  # each output must have the very type and shape of the reference's


class Trial(msgspec.Struct, frozen=True):
    """The outcome of a `TrialRequest`."""

    symptom: Symptom
    fingerprint: str
    wrong: tuple[Finding, ...]
    judged: bool  # the backend ran it to the end
    passed: bool  # and it proved right
    seconds: float
    waited: float  # seconds spent behind other cases, which the diagnosis gets back
    error: float = 0  # the largest RMS error of an output
    rules: tuple[str, ...] = ()  # the rewrite rules that fired, in order, if they were traced
    is_plain: bool = False  # the emulator ran no wave operation and no library call
    kernel_aborted: bool = False  # one of MIGraphX's own checks failed in an emulated kernel


class Done(msgspec.Struct, frozen=True, tag=True):
    """A job's reply, or its checkpoint."""

    reply: Any


class Refused(msgspec.Struct, frozen=True, tag=True):
    """A `ModelError` that a job raised, as a message."""

    title: str
    detail: str
    blame: Blame | None
    reason: SkipReason | None


class DiskFull(msgspec.Struct, frozen=True, tag=True):
    """The job could not write its files."""


GraphReport = Done | Refused | DiskFull
