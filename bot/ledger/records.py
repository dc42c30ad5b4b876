"""What the bot remembers. docs/formats.md describes the stored form."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

import msgspec

from bot.core.backends import Backend
from bot.core.cases import CaseKey, Lane, Variant
from bot.core.names import ModelKind
from bot.core.records.base import LONG_AGO, Record, Time
from bot.core.records.results import Build, Diagnosis, Input, Model, Override, Workaround
from bot.core.records.tried import Culprit
from bot.core.terms import LEDGER_FORMAT, Blame, Observation, Precision, Stage, Status
from bot.ledger.build_order import BuildOrder, KnownBuild
from bot.ledger.theirs import Likeness, Reading, TheirComment, TheirIssue
from bot.results.tally import Subject, Tally
from bot.results.transition import CaseContent, judges_compiler
from bot.signatures.fingerprint import Fingerprint, FingerprintKind

MOST_HISTORY = 8
MOST_SWEEPS = 120  # of each lane
# Earlier releases stored only these words in `how`, for a failure with no message of its own.
_RELEASED_SILENT_HOWS = (
    "crash", "hang", "wrong number of outputs", "wrong shape", "NaN or infinity", "all zeros", "wrong values",
)  # fmt: skip
# What became of a case that showed a signature. Empty: it shows it still, or nothing has shown otherwise.
Fate = Literal["", "passes", "further", "changed", "moved", "retired"]


class Entry(msgspec.Struct, omit_defaults=True):
    """A record that `publish` updates, in its own copy of the ledger."""


class CaseState(Record, frozen=True):
    """What the ledger keeps of one result."""

    status: Status
    stage: Stage
    time: Time
    build: str
    digest: str = ""  # or else the revision
    inputs_digest: str = ""  # or else a hash of their shapes
    blame: Blame | None = None
    title: str = ""  # of a failure, or the reason for a skip
    signature: str = ""
    steering: str = ""  # a hash of the steering variables, if any was set
    lacks_witness: bool = False  # it is skipped, because only the emulator shows the failure that `title` names

    @property
    def content(self) -> CaseContent:
        return CaseContent(digest=self.digest, inputs_digest=self.inputs_digest)

    @property
    def gist(self) -> tuple[str, str]:
        """The status and the failure. A case's history gets a new entry when these change."""
        return self.status, self.signature or self.title


class CaseRecord(Entry):
    model: str
    backend: Backend
    precision: Precision
    last: CaseState
    run: str = ""
    seconds: float | None = 0  # earlier releases stored null for a sum that overflowed
    history: list[CaseState] = []  # the first result of each state, oldest first
    last_good: CaseState | None = None
    first_bad: CaseState | None = None
    last_bad: CaseState | None = None  # the last verdict of a failure that has since ended, or changed
    held: CaseState | None = None  # the standing verdict, while `last` is a result that says less
    older_pass: str = ""  # a build older than the verdict's, on which it passes
    expected: bool = False  # the settings list it among the expected failures
    dynamic: bool = False

    @property
    def verdict(self) -> CaseState | None:
        """The last result that says something about the compiler."""
        if self.held is None and judges_compiler(self.last):
            return self.last
        return self.held

    def verdict_before(self, time: datetime) -> CaseState | None:
        """The verdict that stood just before this time, as far as the history reaches."""
        states = (self.verdict, self.last_good, self.last_bad, *self.history)
        earlier = (state for state in states if state and state.time < time and judges_compiler(state))
        return max(earlier, key=lambda state: state.time, default=None)

    @property
    def variant(self) -> Variant:
        return Variant(self.backend, self.precision, self.dynamic)


class OnBaseline(NamedTuple):
    """What a reproducer did on the baseline."""

    build: str
    observation: Observation
    is_late: bool = False  # the reproducer was stored before it first ran there


class Sighting(Entry):
    """A case's last failure with a signature, and the evidence against the signature that came after it."""

    model: Model
    backend: Backend
    precision: Precision
    stage: Stage
    build: str
    time: Time
    fingerprint: str
    dynamic: bool = False
    refines: tuple[str, ...] = ()  # as in its fingerprint
    silent: bool | None = None  # it had no message that names its cause; None if an earlier release stored it
    how: str = ""
    trigger: tuple[str, ...] = ()  # where the signature is a pass's, and so may hold several
    digest: str = ""
    inputs_digest: str = ""
    inputs: tuple[Input, ...] = ()
    opset: int = 0
    weights: tuple[str, ...] = ()
    override: Override | None = None
    environment: dict[str, str] = {}
    earlier_environments: tuple[dict[str, str], ...] = ()  # other steering variables under which it has failed
    steered: dict[str, str] = {}  # the changed variables under which it has passed since, which proves nothing
    cut_short: bool | None = None  # as in its result, or True if that only may have been this signature
    evidence: str = ""
    missing_operators: tuple[str, ...] = ()
    is_hidden: bool = False  # another defect stops the case first, and this one was found by stepping past that
    others: tuple[str, ...] = ()  # the signatures of the case's other defects in that run, the first defect first
    complete: bool = False  # the rest of the model was run then, and passed
    workaround: Workaround | None = None  # with which the whole model has passed
    unproven: bool = False
    expected: bool = False  # by the settings, so it is no reason to file anything
    regression: tuple[str, str] | None = None  # the last good build and the first bad one
    uncovered: tuple[str, str] | None = None  # the same two, if the baseline shows that the defect is older
    baseline: OnBaseline | None = None  # of the reproducer that was cut from this case
    reproducer: str = ""  # for a generated model: the digest of a stored reproducer that has failed in its lane
    cut: str = ""  # the digest of the stored reproducer, if it came from this case; it outlasts a lost ledger
    joined_from: str = ""  # the signature that brought it here, and that takes it back if the join is undone
    since: Time = LONG_AGO  # when the case first showed it
    # A newer build than that, on which it was or may have been seen.
    newest_failing_build: str = msgspec.field(default="", name="floor")
    outcome: Fate = ""
    detail: str = ""  # the signature that it moved to, the failure that it met next, or why it was retired
    blocked: bool = False  # another defect now stops it earlier, and the evidence is the reproducer's
    cleared_on: str = ""  # the build that gave the evidence
    cleared_at: Time = LONG_AGO
    clean: int = 0
    missed: int = 0
    gone: int = 0  # sweeps that found its model gone, and did test others of its source
    sweep: str = ""  # the last that counted as clean or missed

    @property
    def variant(self) -> Variant:
        return Variant(self.backend, self.precision, self.dynamic)

    @property
    def content(self) -> CaseContent:
        return CaseContent(self.digest, self.model.revision, self.inputs_digest, self.inputs)

    @property
    def newest_build(self) -> str:
        """The newest build on which the case showed the signature, or may have."""
        return self.newest_failing_build or self.build

    @property
    def is_silent(self) -> bool:
        """Whether this case failed with no message that names its cause."""
        return self.how in _RELEASED_SILENT_HOWS if self.silent is None else self.silent

    @property
    def is_only_blocker(self) -> bool:
        """Whether the case was seen to have no other defect."""
        return self.complete and not self.others

    @property
    def is_failing(self) -> bool:
        return not self.outcome

    @property
    def case_ends(self) -> tuple[str, str] | None:
        """The last good build and the first bad one of this case, whether its defect is new or was uncovered."""
        return self.regression or self.uncovered

    @property
    def builds(self) -> set[str]:
        """The ids of all the builds that it names."""
        named = {self.build, self.newest_failing_build, self.cleared_on, *(self.case_ends or ())}
        return named | {self.baseline.build} if self.baseline else named

    @property
    def environments(self) -> tuple[dict[str, str], ...]:
        """The steering variables under which it has failed, the latest last."""
        return *self.earlier_environments, self.environment


class OlderFailure(Record, frozen=True):
    """A case shows a signature on an older build than the one that decides. That is shown, and changes nothing."""

    build: str
    time: Time


class Sample(Entry):
    """A fingerprint, with a log that gives it, so that new rules can sign it again."""

    fingerprint: Fingerprint
    log: str
    site: str = ""
    build: str = ""
    anchor: bool = False  # others may join it by fuzzy match
    operator: str = ""  # at fault, if a diagnosis named one
    former: bool = False  # the reproducer has failed in other words since a case last showed these
    reworded_on: str = ""  # the build on which the reproducer first gave it in place of other words
    joined_from: str = ""  # as in a sighting

    @property
    def operator_at_fault(self) -> str:
        trace = self.fingerprint.trace
        return (trace.operator if trace else "") or self.operator


class Reproducer(Entry):
    digest: str
    model: str  # what it was cut from
    backend: Backend
    precision: Precision
    stage: Stage
    arch: str
    diagnosis: Diagnosis
    environment: dict[str, str] = {}
    other_environments: tuple[dict[str, str], ...] = ()  # further steering variables under which it has failed
    passes: tuple[str, ...] = ()  # as in its build
    fails_on: str = ""  # the build on which it last ran, as a stored reproducer, and failed
    passes_on: str = ""
    shows: str = ""  # its fingerprint
    baseline: OnBaseline | None = None
    time: Time = LONG_AGO
    sweep: str = ""
    missed: int = 0
    home: str = ""  # the signature under which its files are stored, if that was merged into this one

    @property
    def variant(self) -> Variant:
        return Variant(self.backend, self.precision, bool(self.diagnosis.ranges))

    @property
    def lane(self) -> Lane:
        return Lane(self.backend, self.arch)

    @property
    def source(self) -> CaseKey:
        """The case that it was cut from."""
        return CaseKey(self.model, self.variant, self.arch)


class FirstSeen(Record, frozen=True):
    time: Time
    build: str  # its label, since the ledger forgets old builds


class Event(NamedTuple):
    what: Literal["opened", "closed", "reopened"]
    time: Time


class Signature(Entry):
    id: str
    title: str
    blame: Blame
    samples: dict[str, Sample] = {}  # by fingerprint id; the first is the founder
    sightings: dict[CaseKey, Sighting] = {}
    older: dict[CaseKey, OlderFailure] = {}
    # Only identity/link.py sets the next four.
    issue: int | None = None
    issue_open: bool | None = None  # when it was last seen
    adopted: bool = False  # the issue is a person's, in which the bot keeps one comment and changes nothing else
    former_issue: int | None = None  # the one that it left for a tie
    related: list[tuple[int, Likeness]] = []  # people's issues, the most alike first
    first_seen: FirstSeen | None = None
    events: list[Event] = []  # of its issue: the first, and the last few
    merged_into: str = ""
    merged_by_person: bool = msgspec.field(default=False, name="folded")
    apart: list[str] = []  # the signatures from which a person has parted it
    group: str = ""  # what its failures share, if they are one regression across operators
    came_back: bool = False  # it was gone, and showed again
    close_checked: Time = LONG_AGO  # the person's close that is known not to mark a duplicate
    operators: list[str] = []  # at fault in its failures so far, which its title sums up
    hows: list[str] = []  # likewise, how their reproducers failed
    flaky: bool = False
    sweeps: int = 0  # in which it showed
    sweep: str = ""
    diagnosis: Diagnosis | None = None
    reproducer: Reproducer | None = None
    culprit: Culprit | None = None
    # Sweeps still to wait for cases that were lost with a ledger.
    sweeps_to_wait: int = msgspec.field(default=0, name="forgotten")
    # The tag of a comment whose closing or reopening has not been carried out.
    pending_comment_tag: str = msgspec.field(default="", name="announced")
    # Its issue's marker, while people's text leaves no room for it there.
    pending_marker: str = msgspec.field(default="", name="unwritten")

    def has_refined(self, fingerprint: str) -> bool:
        """Whether it has a finer form of this fingerprint, so that the fingerprint alone no longer identifies it."""
        return any(fingerprint in sample.fingerprint.refines for sample in self.samples.values())

    @property
    def finest_samples(self) -> dict[str, Sample]:
        """The samples that identify it."""
        refined = {key for sample in self.samples.values() for key in sample.fingerprint.refines}
        return {key: sample for key, sample in self.samples.items() if key not in refined}

    @property
    def missing_operator(self) -> str:
        """The operator that the compiler lacks, whatever its message says now. Empty for any other defect."""
        named = (sample.fingerprint.unknown_operator for sample in self.samples.values() if sample.former)
        return self.founder.fingerprint.unknown_operator or next(filter(None, named), "")

    @property
    def founder(self) -> Sample:
        return next(iter(self.samples.values()))

    @property
    def kind(self) -> FingerprintKind:
        return self.founder.fingerprint.kind

    @property
    def silent(self) -> bool:
        """Whether its failures have no message that names their cause."""
        return self.founder.fingerprint.silent

    @property
    def names_operator(self) -> bool:
        return self.founder.fingerprint.names_operator

    @property
    def reproducer_home(self) -> str:
        """The signature under which its reproducer's files are stored."""
        if self.reproducer and self.reproducer.home:
            return self.reproducer.home
        return self.id


class Count(Entry):
    """Cases of one lane and precision: the results of one run on one build, or all the latest verdicts."""

    backend: Backend
    precision: Precision
    tally: Tally
    arch: str = ""
    build: str = ""
    behind: bool = False  # the lane had run a newer build by then
    passed_until: Stage | None = None  # the last stage of its furthest pass
    operator_tests: Tally | None = None  # their share of `tally`; None if they were not counted apart
    dynamic: bool = False

    @property
    def variant(self) -> Variant:
        return Variant(self.backend, self.precision, self.dynamic)

    @property
    def lane(self) -> Lane:
        return Lane(self.backend, self.arch)

    @property
    def by_subject(self) -> dict[Subject, Tally]:
        if self.operator_tests is None:
            return {"all": self.tally}
        return {"models": self.tally - self.operator_tests, "operator tests": self.operator_tests}


class RunRecord(Entry):
    """One shard of a sweep."""

    id: str
    shard: str
    started: Time
    until: Time  # its last sign of life
    since: Time | None = None  # of its first result, if that is dated before its start
    attempt: str = ""
    trouble: str = ""  # why it did not finish
    unlisted: list[str] = []  # what could not be listed, and why
    damaged_lines: int = 0  # of its results.jsonl
    lanes: list[str] = []
    builds: list[str] = []  # their labels
    counts: list[Count] = []
    first_cases: list[str] = []  # hashes, by which another run of the same work is known
    # The rewrite rules that its generated models fired; see sweeps/rules.py.
    rules: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]*\Z")] = ""


class SweepRecord(Entry):
    id: str
    time: Time
    url: str = ""
    loose: bool = False  # its shards were not given one list
    runs: list[RunRecord] = []
    replaced: list[str] = []  # the runs that a later one took the place of
    pooled: list[str] = []  # the runs that format 1 counted together; their records have no id
    # By lane, the latest verdicts of all its cases, for as long as this was its last sweep. Earlier releases kept none.
    rates: dict[str, list[Count]] = {}
    # Earlier releases counted each sweep's transitions, and named the first few. These two are kept, and not read.
    changes: dict[str, int] = {}
    changed: list[tuple[str, str]] = []
    counted: list[str] = []  # the lanes in which it has counted against the cases that it gave no evidence for

    @property
    def since(self) -> datetime:
        """The time before which it has no result."""
        return min([self.time, *(min(run.started, run.since or run.started) for run in self.runs)])

    @property
    def lanes(self) -> set[Lane]:
        return {Lane.parse(lane) for run in self.runs for lane in run.lanes}


class LastReport(Entry):
    """When a lane last reported on a build, by the publisher's clock and by the ledger's count of sweeps."""

    time: Time
    sweep: int


class Links(Entry):
    """The ledger's issue numbers in a tracker other than its present one."""

    dashboard: int | None = None
    accounts: list[str] = []
    issues: dict[str, int] = {}  # by signature
    checklist: int | None = None
    ties: dict[str, int] = {}
    untied: dict[str, list[int]] = {}


class Ledger(msgspec.Struct):
    format: int = LEDGER_FORMAT
    rules: str = ""  # the version of ours, and a hash of the user's
    tracker: str = ""  # whose issue numbers these are
    dashboard: int | None = None
    checklist: int | None = None  # of operator coverage
    ties: dict[str, int] = {}  # made by comments, by signature
    untied: dict[str, list[int]] = {}  # the issues that each signature was taken out of, for good
    reading: Reading = msgspec.field(default_factory=Reading)
    accounts: list[str] = []  # under which the bot has filed issues
    other_trackers: dict[str, Links] = {}
    recovered: bool = False  # rebuilt from markers, so it cannot yet tell a new build from one that it forgot
    sweep_count: int = 0
    no_results: Time | None = None  # when a sweep was last due and none came, unless one has come since
    lanes: dict[str, dict[str, LastReport]] = {}  # the builds that each lane still runs
    clamped: dict[str, Time] = {}  # the time that each run from the future was given
    sweeps: list[SweepRecord] = []
    rewrite_rules: list[str] = []  # all that generated models have fired, in the order of their first time
    builds: dict[str, KnownBuild] = {}
    signatures: dict[str, Signature] = {}
    models: dict[str, Model] = {}
    cases: dict[CaseKey, CaseRecord] = {}
    their_issues: dict[int, TheirIssue] = {}
    their_comments: dict[int, TheirComment] = {}  # only those that quote an error

    @property
    def order(self) -> BuildOrder:
        return BuildOrder(self.builds)

    def live(self) -> Iterator[Signature]:
        return (signature for signature in self.signatures.values() if not signature.merged_into)

    def resolve(self, signature: str) -> Signature | None:
        """The signature, or the one that it was merged into."""
        found = self.signatures.get(signature)
        for _ in self.signatures:
            if not found or not found.merged_into:
                break
            found = self.signatures.get(found.merged_into)
        return found

    def tracked_in(self, issue: int) -> Signature | None:
        return next((signature for signature in self.live() if signature.issue == issue), None)

    def resolve_issue(self, issue: int) -> Signature | None:
        """The issue's signature, or the one that it was merged into."""
        own = next((signature for signature in self.signatures.values() if signature.issue == issue), None)
        return self.resolve(own.id) if own else None

    def owners(self) -> dict[str, str]:
        """Map each fingerprint to the signature that it identifies. Of several, that has the oldest issue."""
        youngest_first = sorted(self.live(), key=lambda signature: signature.issue or math.inf, reverse=True)
        return {fingerprint: signature.id for signature in youngest_first for fingerprint in signature.finest_samples}

    def text_owners(self) -> dict[str, str]:
        """Like `owners`, with the coarser fingerprints too. It is for logs, which have no diagnosis."""
        return {
            fingerprint: signature.id for signature in self.live() for fingerprint in signature.samples
        } | self.owners()

    def kind_of(self, name: str) -> ModelKind:
        """The kind of the model with this name."""
        return (self.models.get(name) or Model(name=name)).kind

    def build(self, key: str) -> Build:
        known = self.builds.get(key)
        return known.build if known else Build()
