"""Results as the ledger takes them in: with fingerprints, and with their files read only if they are needed."""

from dataclasses import dataclass

from bot.core.config import Settings
from bot.core.files import Files
from bot.core.records import Build, Result
from bot.ledger.records import Sample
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

    @property
    def run(self) -> str:
        return self.folder.run.id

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
        )

    def reproducer(self) -> Files:
        return self.folder.reproducer(self.result)


def read_incoming(folder: Folder, settings: Settings, signer: Signer) -> list[Incoming]:
    """Fingerprints are made afresh from the logs, whatever the sweep thought of them."""
    filed_blames = {"compiler", *settings.issues.blames}
    build_ids: dict[Build, str] = {}
    incoming = []
    for result in folder.results():
        if result.build not in build_ids:
            build_ids[result.build] = result.build.id
        fingerprint = None
        if result.status == "fail" and result.blame in filed_blames:
            fingerprint = signer(folder.log(result))
        incoming.append(Incoming(result=result, folder=folder, build=build_ids[result.build], fingerprint=fingerprint))
    return incoming
