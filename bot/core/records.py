"""The frozen records that pass, as files, between `select`, `sweep` and `publish`."""

import hashlib
import re
from datetime import datetime, timezone
from typing import Annotated, Any, Literal

import msgspec

from bot.core.terms import FORMAT, Backend, Blame, Precision, Stage, Status

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=1000)]
Text = Annotated[str, msgspec.Meta(max_length=4000)]
Time = Annotated[datetime, msgspec.Meta(tz=True)]
LONG_AGO = datetime(1970, 1, 1, tzinfo=timezone.utc)


def now() -> datetime:
    return datetime.now(timezone.utc)


def digest(*parts: object) -> str:
    """A short, stable hash of anything that JSON can hold."""
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()[:16]


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """Immutable, checked on reading, and written without the fields that hold their default."""


class Build(Record, frozen=True):
    """What was tested. `libraries` is a hash of the contents of the libraries that were loaded."""

    name: Text = "MIGraphX"
    version: Text = ""
    commit: Text = ""
    arch: Text = ""
    rocm: Text = ""
    libraries: Text = ""

    @property
    def id(self) -> str:
        return digest(self)

    @property
    def label(self) -> str:
        details = ", ".join(filter(None, (self.commit[:12], self.arch, self.rocm and f"ROCm {self.rocm}")))
        return f"{self.name} {self.version or 'of unknown version'}" + (f" ({details})" if details else "")

    @property
    def release(self) -> tuple[int, ...]:
        """The version as numbers, for telling older from newer."""
        return tuple(int(part) for part in re.findall(r"\d{1,9}", self.version)[:3])


class Model(Record, frozen=True):
    """One ONNX file at a revision. `source` selects exactly this file, and never holds the revision."""

    name: Name
    source: Text = ""
    revision: Text = ""
    size: int = 0
    downloads: int = 0


class Input(Record, frozen=True):
    """One input as it was fed, with where each dimension and the values came from."""

    name: Text
    type: Text = ""
    shape: tuple[int, ...] = ()
    origins: tuple[Text, ...] = ()
    values: Text = ""


class Override(Record, frozen=True):
    """What a user fixed by hand for one model."""

    dims: dict[str, int] = {}
    shapes: dict[str, list[int]] = {}
    values: dict[str, Any] = {}
    tolerance: float | None = None


class Diagnosis(Record, frozen=True):
    """What cutting the model down showed."""

    operator: Text = ""
    node: Text = ""  # the node at fault, with its attributes and shapes
    values: Text = ""  # expected against actual, at that node
    nodes: int = 0  # in the reproducer
    size: int = 0  # of the reproducer, with its test data
    text: Text = ""  # the reproducer in ONNX's text syntax, when it is small
    seconds: float = 0


class Result(Record, frozen=True):
    """One line of results.jsonl. docs/formats.md describes the fields."""

    format: int
    model: Name
    backend: Backend
    precision: Precision
    status: Status
    stage: Stage
    time: Time = LONG_AGO
    source: Text = ""
    revision: Text = ""
    digest: Text = ""
    size: int = 0
    downloads: int = 0
    weights: tuple[Text, ...] = ()
    inputs: tuple[Input, ...] = ()
    inputs_digest: Text = ""
    override: Override | None = None
    build: Build = Build()
    seconds: dict[str, float] = {}
    flaky: bool = False
    reused: bool = False
    trial: bool = False
    blame: Blame | None = None
    title: Text = ""
    log: Text = ""
    evidence: Text = ""
    unproven: bool = False
    missing_operators: tuple[Text, ...] | None = None
    diagnosis: Diagnosis | None = None
    reproducer: Text = ""
    reason: Text = ""
    notes: tuple[Text, ...] = ()

    @property
    def case(self) -> str:
        return case_key(self.model, self.backend, self.precision, self.build.arch)

    @property
    def as_model(self) -> Model:
        return Model(self.model, self.source, self.revision, self.size, self.downloads)


def case_key(model: str, backend: str, precision: str, arch: str) -> str:
    """The ledger keeps GPU architectures apart, because a pass on one says nothing about another."""
    return " ".join(filter(None, (model, backend, precision, arch)))


class Job(Record, frozen=True):
    """One model in cases.json, with what the ledger knows about it."""

    model: Model
    cases: tuple[tuple[Backend, Precision], ...] | None = None  # None: the sweep's backends and precisions
    also: tuple[tuple[Backend, Precision], ...] = ()  # open issues' cases, run where the sweep has the backend
    fresh: bool = False
    open_fingerprints: dict[str, tuple[str, ...]] = {}  # by "backend precision": what open issues last saw
    diagnosed: bool = False
    cost: float = 0
    files: dict[str, bytes] = {}  # a stored reproducer travels inside the list


class Asked(Record, frozen=True):
    """A case that a comment asked for, as it stood at that moment."""

    model: Name
    backend: Backend
    precision: Precision
    status: Status | None = None
    title: Text = ""
    fingerprint: str = ""
    signature: str = ""


class Request(Record, frozen=True):
    """A command from an issue comment."""

    command: Literal["retest", "split"]
    issue: int
    comment: int
    cases: tuple[Asked, ...] = ()
    dims: dict[str, int] = {}
    shapes: dict[str, list[int]] = {}


class CaseList(Record, frozen=True):
    """cases.json: the jobs, most urgent first."""

    format: int
    id: str
    jobs: tuple[Job, ...]
    reproduced: tuple[str, ...] = ()  # fingerprints that have a stored reproducer
    request: Request | None = None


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
    state: Literal["running", "done", "cancelled", "stopped", "sick"] = "done"
    started: Time = LONG_AGO
    finished: Time | None = None
    shard: Text = "1/1"
    retest: bool = False
    url: Text = ""
    bot: Text = ""
    builds: dict[str, Build] = {}
    health: Health | None = None
    trouble: Text = ""
