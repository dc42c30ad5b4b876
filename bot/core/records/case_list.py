"""cases.json: the list of cases that `select` or `comment` writes for a runner."""

from bot.core.backends import Backend
from bot.core.cases import CaseKey, Variant
from bot.core.records.base import Commit, Name, Record, Text
from bot.core.records.results import KnownDefect, Model
from bot.core.system.files import Files
from bot.core.terms import Blame, Precision, Stage, Status, Verb

LARGEST_IN_CORPUS = 32_000  # bytes of a model with its test data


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
    baseline: str = ""  # the id of a baseline on which that reproducer has run already
    guided: bool = False  # the runner puts a generated model of its own choice in this one's place
    avoids: tuple[KnownDefect, ...] = ()  # for a mutant, whose parent is in `files`


class RequestedCase(Record, frozen=True):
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
    def of(cls, case: CaseKey) -> "RequestedCase":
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
    """A signature, in enough detail to recognize it in a result."""

    signature: str
    title: Text
    stage: Stage
    logs: tuple[str, ...]  # its samples
    issue: int | None = None
    is_open: bool = True
    coarser: tuple[str, ...] = ()  # the fingerprints that its failures have with less of a diagnosis
    may_be_silent: bool = False
    arch: Text = ""  # of its reproducer
    operator: Text = ""  # at fault in its reproducer
    nodes: int = 0  # in its reproducer
    environments: tuple[dict[str, str], ...] = ()  # the steering variables under which it has failed
    flaky: bool = False


class BisectRequest(Record, frozen=True):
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
    cases: tuple[RequestedCase, ...] = ()
    dims: dict[str, int] = {}
    shapes: dict[str, list[int]] = {}
    tie: Tie | None = None
    pull: Pull | None = None
    probes: tuple[Probe, ...] = ()  # of the reproducers that are run on the pull request
    searches: tuple[BisectRequest, ...] = ()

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
    cures: dict[str, dict[str, str]] = {}  # by fingerprint, the variables with which its reproducer passes
    known_defects: tuple[KnownDefect, ...] = ()  # of which no generated model needs a diagnosis
    fixed: dict[str, Files] = {}  # by signature, the reproducers of fixed issues, for the runner's corpus
    request: Request | None = None
    runner_sources: tuple[Text, ...] = ()  # each runner lists these for itself
    unlisted: tuple[Text, ...] = ()  # what could not be listed, and why
