"""What the bot remembers. docs/formats.md describes the stored form."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from bot.core.files import decode_stored
from bot.core.records import LONG_AGO, Build, Diagnosis, Input, Model, Override, Record, Time
from bot.core.terms import FORMAT, Backend, Blame, Precision, Stage, Status
from bot.signatures.fingerprint import Fingerprint

MOST_HISTORY, MOST_SWEEPS = 8, 120
# What became of a case that showed a signature. Empty: it shows it still, or nothing has shown otherwise.
Outcome = Literal["", "passes", "further", "changed", "moved", "retired"]


class Entry(msgspec.Struct, omit_defaults=True):
    """A record that `publish` updates, in its own copy of the ledger."""


class Observation(Record, frozen=True):
    status: Status
    stage: Stage
    time: Time
    build: str
    digest: str = ""
    inputs_digest: str = ""
    blame: Blame | None = None
    title: str = ""  # of a failure, or the reason for a skip
    signature: str = ""

    @property
    def state(self) -> tuple[str, str]:
        return self.status, self.signature or self.title


class CaseRecord(Entry):
    model: str
    backend: Backend
    precision: Precision
    last: Observation
    run: str = ""
    tested: Time = LONG_AGO  # when it last ran or was reused
    seconds: float = 0
    history: list[Observation] = []  # the first observation of each earlier state, oldest first
    last_good: Observation | None = None
    first_bad: Observation | None = None


class Sighting(Entry):
    """One case that showed a signature, as it last did."""

    model: Model
    backend: Backend
    precision: Precision
    stage: Stage
    build: str
    time: Time
    fingerprint: str
    digest: str = ""
    inputs_digest: str = ""
    inputs: tuple[Input, ...] = ()
    weights: tuple[str, ...] = ()
    override: Override | None = None
    evidence: str = ""
    missing_operators: tuple[str, ...] = ()
    unproven: bool = False
    regression: tuple[str, str] | None = None  # the last good build and the first bad one
    since: Time = LONG_AGO  # when the case first showed it
    floor: str = ""  # a newer build than that, on which it was or may have been seen
    outcome: Outcome = ""
    detail: str = ""  # the signature that it moved to, the failure that it met next, or why it was retired
    cleared_on: str = ""  # the build that gave the evidence
    cleared_at: Time = LONG_AGO
    clean: int = 0
    missed: int = 0
    sweep: str = ""  # the last that counted as clean or missed


class Sample(Entry):
    """A fingerprint, with a log that gives it, so that new rules can sign it again."""

    fingerprint: Fingerprint
    log: str
    site: str = ""
    build: str = ""
    anchor: bool = False  # others may join it by fuzzy match


class Reproducer(Entry):
    digest: str
    model: str  # what it was cut from
    backend: Backend
    precision: Precision
    stage: Stage
    arch: str
    diagnosis: Diagnosis
    fails_on: str = ""  # the build on which it last ran, as a stored reproducer, and failed
    passes_on: str = ""
    time: Time = LONG_AGO
    sweep: str = ""
    missed: int = 0
    home: str = ""  # the signature under which its files are stored, if that was folded into this one


class Signature(Entry):
    id: str
    title: str
    blame: Blame
    samples: dict[str, Sample] = {}  # by fingerprint id; the first is the founder
    sightings: dict[str, Sighting] = {}  # by case
    issue: int | None = None
    merged_into: str = ""
    folded: bool = False  # it was a person who merged it
    close_checked: Time = LONG_AGO  # the person's close that is known not to mark a duplicate
    flaky: bool = False
    sweeps: int = 0  # in which it showed
    sweep: str = ""
    diagnosis: Diagnosis | None = None
    reproducer: Reproducer | None = None
    forgotten: int = 0  # sweeps still to wait for cases that were lost with a ledger
    announced: str = ""  # the tag of a comment whose closing or reopening has not been carried out

    @property
    def founder(self) -> Sample:
        return next(iter(self.samples.values()))

    @property
    def kind(self) -> str:
        return self.founder.fingerprint.kind


class SweepRecord(Entry):
    id: str
    time: Time
    url: str = ""
    runs: list[str] = []
    shards: list[str] = []
    loose: bool = False  # its shards were not given one list
    builds: list[str] = []
    counts: dict[str, dict[str, int]] = {}  # by "backend precision", then by status
    changes: dict[str, int] = {}  # regressed, fixed, fails differently
    changed: list[tuple[str, str]] = []  # the first few, as (change, case)
    trouble: list[str] = []
    counted: bool = False  # against the cases that it gave no evidence for


class KnownBuild(Entry):
    build: Build
    first_seen: Time


class Ledger(msgspec.Struct):
    format: int = FORMAT
    rules: str = ""  # the version of ours, and a hash of the user's
    tracker: str = ""  # whose issue numbers these are
    dashboard: int | None = None
    accounts: list[str] = []  # under which the bot has filed issues
    recovered: bool = False  # rebuilt from markers, so it cannot yet tell a new build from one that it forgot
    sweeps: list[SweepRecord] = []
    builds: dict[str, KnownBuild] = {}
    signatures: dict[str, Signature] = {}
    models: dict[str, Model] = {}
    cases: dict[str, CaseRecord] = {}

    def live(self) -> Iterator[Signature]:
        return (signature for signature in self.signatures.values() if not signature.merged_into)

    def resolve(self, signature: str) -> Signature | None:
        """The signature, or the one that it was folded into."""
        found = self.signatures.get(signature)
        for _ in self.signatures:
            if not found or not found.merged_into:
                break
            found = self.signatures.get(found.merged_into)
        return found

    def tracked_in(self, issue: int) -> Signature | None:
        return next((signature for signature in self.live() if signature.issue == issue), None)

    def resolve_issue(self, issue: int) -> Signature | None:
        """The issue's signature, or the one that it was folded into."""
        own = next((signature for signature in self.signatures.values() if signature.issue == issue), None)
        return self.resolve(own.id) if own else None

    def owners(self) -> dict[str, str]:
        return {fingerprint: signature.id for signature in self.live() for fingerprint in signature.samples}

    def build(self, key: str) -> Build:
        return self.builds[key].build if key in self.builds else Build()


def dumps(ledger: Ledger) -> bytes:
    """JSON with one record a line, so that it reads and diffs well at any size."""
    encode = msgspec.json.encode

    def field(value: Any) -> bytes:
        if isinstance(value, dict) and value:
            return (
                b"{\n" + b",\n".join(b"  %b: %b" % (encode(key), encode(value[key])) for key in sorted(value)) + b"\n }"
            )
        if isinstance(value, list) and value:
            return b"[\n" + b",\n".join(b"  " + encode(item) for item in value) + b"\n ]"
        return encode(value)

    fields = msgspec.structs.asdict(ledger)
    return b"{\n" + b",\n".join(b" %b: %b" % (encode(name), field(value)) for name, value in fields.items()) + b"\n}\n"


def loads(data: bytes | None, where: object) -> Ledger:
    return Ledger() if data is None else decode_stored(data, Ledger, f"The ledger in {where}")
