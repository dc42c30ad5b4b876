"""The frozen records that pass, as files, between `select`, `sweep` and `publish`."""

import hashlib
import re
from datetime import datetime, timezone
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec

from bot.core.backends import Backend
from bot.core.cases import CaseKey, Lane, Variant
from bot.core.files import Files
from bot.core.names import is_generated
from bot.core.terms import BUILDING_STAGES, FORMAT, Blame, Device, Part, Precision, Ranges, Stage, Status, Verb

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=1000)]
Text = Annotated[str, msgspec.Meta(max_length=4000)]
Time = Annotated[datetime, msgspec.Meta(tz=True)]
Commit = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{40,64}\Z")]
COMMIT_NAME = r"\w[\w./-]{0,99}"  # a hash, a tag or a branch
RunState = Literal["running", "done", "cancelled", "stopped", "sick"]
LONG_AGO = datetime(1970, 1, 1, tzinfo=timezone.utc)
REPRODUCER = "reproducer/"  # before a signature's id, it makes the model name of that signature's reproducer


def now() -> datetime:
    return datetime.now(timezone.utc)


def digest(*parts: object) -> str:
    """A short, stable hash of anything that JSON can hold."""
    encoded = msgspec.json.encode(parts, order="deterministic")
    return hashlib.sha256(encoded).hexdigest()[:16]


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """Immutable, checked on reading, and written without the fields that hold their default."""


@lru_cache(maxsize=1000)
def _release(version: str) -> tuple[int, ...]:
    """Three numbers, or none if the version has none."""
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
    passes: tuple[Text, ...] = ()  # that were run before its target's own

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
        """A sweep that skips the kernels cannot show their errors, nor that those are gone."""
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

    @property
    def is_reproducer(self) -> bool:
        return self.name.startswith(REPRODUCER)

    @property
    def is_generated(self) -> bool:
        return is_generated(self.name)

    @property
    def signature(self) -> str:
        """That whose stored reproducer it is. Empty for any other model."""
        return self.name.removeprefix(REPRODUCER) if self.is_reproducer else ""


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
    outer_operators: tuple[Text, ...] = ()  # that failed in the model, and that ONNX defines through the one at fault
    pass_at_fault: Text = ""
    pattern: tuple[Text, ...] = ()  # the operators that this pass breaks
    workaround: dict[Text, Text] = {}  # the variables that turn it off
    on_ref: Literal["", "passes", "fails"] = ""  # the reproducer, on MIGraphX's reference target
    part: Part | None = None


class Diagnosis(Record, frozen=True):
    """What cutting the model down showed."""

    operator: Text = ""
    node: Text = ""  # the node at fault, with its attributes and shapes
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
    diagnosis: Diagnosis | None = None
    reproducer: Text = ""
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
    def is_reproducer(self) -> bool:
        return self.model.startswith(REPRODUCER)

    @property
    def is_generated(self) -> bool:
        return is_generated(self.model)

    @property
    def backend_seconds(self) -> float:
        return sum(self.seconds.get(stage, 0) for stage in (*BUILDING_STAGES, "run"))

    @property
    def is_rated(self) -> bool:
        """Whether it counts in pass rates. Reproducers fail by design, and generated models differ each night."""
        return not self.is_reproducer and not self.is_generated

    @property
    def cause(self) -> str:
        """The title of a failure, or the reason for a skip."""
        return self.title or self.reason

    @property
    def as_model(self) -> Model:
        return Model(
            name=self.model,
            source=self.source,
            revision=self.revision,
            size=self.size,
            downloads=self.downloads,
        )


class Job(Record, frozen=True):
    """One model in cases.json, with what the ledger knows about it."""

    model: Model
    cases: tuple[Variant, ...] | None = None  # None: the sweep's backends and precisions
    also: tuple[Variant, ...] = ()  # open issues' cases, run where the sweep has the backend
    fresh: bool = False
    open_fingerprints: dict[str, tuple[str, ...]] = {}  # by variant: what open issues last saw
    diagnosed: bool = False
    cost: float = 0
    files: Files = {}  # a stored reproducer travels inside the list


class Asked(Record, frozen=True):
    """A case that a comment asked for, as it stood at that moment."""

    model: Name
    backend: Backend
    precision: Precision
    status: Status | None = None
    stage: Stage | None = None
    blame: Blame | None = None
    title: Text = ""
    fingerprint: str = ""
    signature: str = ""
    arch: Text = ""
    dynamic: bool = False

    @classmethod
    def of(cls, case: CaseKey) -> "Asked":
        variant = case.variant
        return cls(case.model, variant.backend, variant.precision, arch=case.arch, dynamic=variant.dynamic)

    @property
    def case(self) -> CaseKey:
        return CaseKey(self.model, Variant(self.backend, self.precision, self.dynamic), self.arch)


class Tie(Record, frozen=True):
    """A signature, and the issue that a comment ties it to or unties it from."""

    signature: str
    issue: int


class Probe(Record, frozen=True):
    """Enough of a signature to know it in a result."""

    signature: str
    title: Text
    stage: Stage
    logs: tuple[str, ...]  # its samples
    issue: int | None = None
    is_open: bool = True
    coarser: tuple[str, ...] = ()  # the fingerprints that its failures have with less of a diagnosis
    may_be_silent: bool = False
    arch: Text = ""  # of its reproducer
    flaky: bool = False


class Search(Record, frozen=True):
    """A signature to bisect. The first of the jobs that tells the two commits apart is used."""

    probe: Probe
    good: Text
    bad: Text
    jobs: tuple[Job, ...]


class Pull(Record, frozen=True):
    number: int
    head: Commit
    base: Commit


class Request(Record, frozen=True):
    """A command from a comment. Bisections that no one asked for have 0 for the issue and the comment."""

    command: Verb
    issue: int
    comment: int
    cases: tuple[Asked, ...] = ()
    dims: dict[str, int] = {}
    shapes: dict[str, list[int]] = {}
    tie: Tie | None = None
    pull: Pull | None = None
    probes: tuple[Probe, ...] = ()  # of the reproducers that are run on the pull request
    searches: tuple[Search, ...] = ()

    @property
    def builds(self) -> bool:
        """Whether it is for `build`, and not for `sweep`."""
        return self.pull is not None or self.command == "bisect"

    @property
    def is_trial(self) -> bool:
        """Whether it asks for other dimensions, so that its results say nothing about the usual cases."""
        return bool(self.dims or self.shapes)


class CaseList(Record, frozen=True):
    """cases.json: the jobs, most urgent first."""

    format: int
    id: str
    jobs: tuple[Job, ...]
    reproduced: tuple[str, ...] = ()  # fingerprints that have a stored reproducer
    request: Request | None = None
    runner_sources: tuple[Text, ...] = ()  # each runner lists these for itself
    unlisted: tuple[Text, ...] = ()  # what could not be listed, and why


class Health(Record, frozen=True):
    """A passed health check, and the number of results written before it."""

    time: Time
    results: int


class Run(msgspec.Struct, frozen=True):
    """run.json."""

    format: int = FORMAT
    id: Text = ""
    sweep: Text = ""  # the case list's id, which all shards share
    command: Text = ""  # a hash of the work asked for, to tell whether a new command may resume this run
    state: RunState = "done"
    started: Time = LONG_AGO
    finished: Time | None = None
    shard: Text = "1/1"
    retest: bool = False
    url: Text = ""
    attempt: Text = ""  # of the workflow's run, which "Re-run failed jobs" raises
    bot: Text = ""
    builds: dict[str, Build] = {}
    health: Health | None = None
    trouble: Text = ""
    unlisted: tuple[Text, ...] = ()  # what could not be listed, and why

    @property
    def confirmed_results(self) -> int:
        """How many results were written before the last passed health check."""
        return self.health.results if self.health else 0
