"""Finding the issue that tracks a failure, or the build that fixed it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bot.cli.shared.clients import issues_url, open_state
from bot.cli.shared.flag_groups import LedgerFlags
from bot.core.settings.schema import Settings
from bot.core.system.console import warn
from bot.ledger.identity.identity import match
from bot.ledger.queries import evidence
from bot.ledger.records import Ledger, Signature
from bot.ledger.store.state import load_ledger
from bot.signatures.fingerprint import Fingerprint
from bot.signatures.matching import Match

_MOST_CANDIDATES = 8


class KnownIssue(NamedTuple):
    """What the ledger knows of one failure."""

    signature: Signature | None = None
    candidates: tuple[Signature, ...] = ()  # if its text fits several defects, and only a diagnosis could choose
    fixed_in: str = ""  # the label of a build
    sentence: str = ""

    @property
    def issue(self) -> int | None:
        return self.signature.issue if self.signature else None

    @property
    def possible_issues(self) -> tuple[int, ...]:
        return tuple(sorted(item.issue for item in (self.signature, *self.candidates) if item and item.issue))


class KnownIssues:
    """The ledger that the flags name. If they name none, it knows nothing and says nothing."""

    def __init__(self, flags: LedgerFlags, settings: Settings) -> None:
        self._settings = settings.issues
        self._url = issues_url(flags)
        self.is_named = flags.names_ledger
        with open_state(flags, settings) as state:
            self.ledger: Ledger = load_ledger(state, settings)
        self._is_empty = not self.ledger.sweeps and not self.ledger.signatures
        if self.is_named and self._is_empty:
            warn("The ledger is empty, or is not there, so no issue is named. Check --repo, --state or --issues-dir.")

    def matches_by_text(self, fingerprints: Iterable[Fingerprint]) -> dict[str, Match]:
        return match(self.ledger, fingerprints, by_text=True)

    def find(self, fingerprint: Fingerprint) -> KnownIssue:
        return self.find_all([fingerprint])[fingerprint.id] if self.is_named and not self._is_empty else KnownIssue()

    def find_all(self, fingerprints: Sequence[Fingerprint]) -> dict[str, KnownIssue]:
        matches = self.matches_by_text(fingerprints)
        owners = self.ledger.owners()
        behind = defaultdict(list)  # the signatures whose failures have each fingerprint until they are diagnosed
        for signature in self.ledger.live():
            for key in {key for sample in signature.finest_samples.values() for key in sample.fingerprint.refines}:
                behind[key].append(signature)
        found = {}
        for fingerprint in fingerprints:
            matched = self.ledger.resolve(matches[fingerprint.id].signature)
            undiagnosed = [] if fingerprint.id in owners else behind[fingerprint.id]
            found[fingerprint.id] = self._one_of(undiagnosed or ([matched] if matched else []), fingerprint)
        return found

    def _one_of(self, candidates: Sequence[Signature], fingerprint: Fingerprint) -> KnownIssue:
        if fingerprint.kind == "unnamed":
            return KnownIssue(sentence="It names no cause, so it cannot be matched to an issue.")
        if not candidates:
            return KnownIssue(sentence="No issue tracks it.")
        if len(candidates) == 1:
            return self._described(candidates[0])
        names = " or ".join(map(self._name, candidates[:_MOST_CANDIDATES]))
        return KnownIssue(candidates=tuple(candidates), sentence=f"Several defects fail like this. It may be {names}.")

    def _described(self, signature: Signature) -> KnownIssue:
        name = self._name(signature)
        if not evidence.gone(self.ledger, signature, self._settings):
            tracked = (
                f"It is tracked in {name}." if signature.issue else f"The sweeps know it as {name}, with no issue."
            )
            return KnownIssue(signature=signature, sentence=tracked)
        build = self._fixing_build(signature)
        if not build:
            return KnownIssue(signature=signature, sentence=f"It was {name}, which the sweeps no longer show.")
        return KnownIssue(signature=signature, fixed_in=build, sentence=f"It was {name}, and is fixed in {build}.")

    def _fixing_build(self, signature: Signature) -> str:
        lanes = {case.lane for case in signature.sightings}
        builds: Iterable[str] = filter(None, (evidence.fixed_in(self.ledger, signature, lane) for lane in lanes))
        oldest = self.ledger.order.oldest(builds)
        return self.ledger.build(oldest).label if oldest else ""

    def _name(self, signature: Signature) -> str:
        if signature.issue is None:
            return f"signature {signature.id}"
        return f"#{signature.issue} ({self._url}/{signature.issue})" if self._url else f"#{signature.issue}"
