"""Results as the ledger takes them in: with fingerprints, and with their files read only if they are needed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from functools import cache

from bot.core.records.results import Result
from bot.core.records.run import Run
from bot.core.settings.schema import Settings
from bot.core.system.files import Files
from bot.ledger.records import Sample
from bot.ledger.sharing import Sharer
from bot.results.folder import Folder
from bot.signatures.fingerprint import Fingerprint, Signer
from bot.signatures.logs import excerpt

_LONGEST_SITE = 300


@dataclass(frozen=True, slots=True, kw_only=True)
class Incoming:
    result: Result
    folder: Folder
    build: str  # the id of the result's build
    fingerprint: Fingerprint | None  # of its log, if it is a failure of a kind that is filed
    reproducer_digest: str = ""  # of the stored reproducer that ran in place of this generated model
    hidden: tuple["Incoming", ...] = ()  # the defects behind this failure
    is_hidden: bool = False

    @property
    def run(self) -> str:
        return self.folder.run.id

    @property
    def defects(self) -> tuple["Incoming", ...]:
        """This result, and then each defect behind it."""
        return self, *self.hidden

    def sample(self, signer: Signer) -> Sample:
        assert self.fingerprint
        log = self.folder.log(self.result)
        cause = signer.explain(log).cause
        in_source = cause.grammar is not None and cause.grammar.site_is_linked
        return Sample(
            fingerprint=self.fingerprint,
            log=excerpt(log, signer),
            site=cause.site[-_LONGEST_SITE:] if in_source else "",
            build=self.build,
            operator=self.result.diagnosis.operator if self.result.diagnosis else "",
        )

    def reproducer(self) -> Files:
        return self.folder.reproducer(self.result)


@dataclass(kw_only=True)
class IncomingRun:
    folder: Folder
    run: Run
    items: list[Incoming]

    @property
    def since(self) -> datetime:
        return min(self.run.started, *(item.result.time for item in self.items), self.until)

    @property
    def until(self) -> datetime:
        """The time of the run's last result, or of its end."""
        times = (item.result.time for item in self.items)
        return max(self.run.finished or self.run.started, max(times, default=self.run.started))


def read_runs(folders: Iterable[Folder], settings: Settings, signer: Signer) -> list[IncomingRun]:
    """Read the folders, oldest first. Of two copies of a run, as before and after resuming, the later counts."""
    runs: dict[str, IncomingRun] = {}
    for folder in folders:
        run = IncomingRun(folder=folder, run=folder.run, items=_read(folder, settings, signer))
        other = runs.get(folder.run.id)
        if other is None or other.until <= run.until:
            runs[folder.run.id] = run
    return sorted(runs.values(), key=lambda run: run.run.started)


def _read(folder: Folder, settings: Settings, signer: Signer) -> list[Incoming]:
    """Read a folder's results, and fingerprint each failure from its log with today's rules."""
    filed_blames = {"compiler", *settings.issues.blames}
    build_id = cache(lambda build: build.id)
    share = Sharer()
    items = []
    for result in folder.results():
        fingerprint = None
        if result.status == "fail" and result.blame in filed_blames:
            fingerprint = share(signer(folder.log(result)))
        result = share.fields(result, "build", "inputs", "revision", "title", "evidence", "missing_operators")
        build = build_id(result.build)
        hidden = tuple(
            Incoming(
                result=defect, folder=folder, build=build, fingerprint=share(signer(folder.log(defect))), is_hidden=True
            )
            for defect in result.hidden
        )
        items.append(Incoming(result=result, folder=folder, build=build, fingerprint=fingerprint, hidden=hidden))
    return items


class Ignored(Enum):
    """Why a result changed nothing."""

    STALE = "stale"  # the ledger has a later result of its case
    OLDER_BUILD = "older-build"
    PUBLISHED = "published"
    UNFINISHED = "unfinished"
    TRIAL = "trial"
    DAMAGED = "damaged"


@dataclass(kw_only=True)
class Intake:
    reproducers: dict[str, Files] = field(default_factory=dict)  # to be stored, by signature
    ignored: Counter[Ignored] = field(default_factory=Counter)
    clamped: int = 0  # results that were dated far in the future
