"""Results as the ledger takes them in: with fingerprints, and with their files read only if they are needed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bot.core.config import Settings
from bot.core.records import Result
from bot.ledger.records import Sample
from bot.results.folder import Folder
from bot.signatures.fingerprint import Fingerprint, Signer
from bot.signatures.logs import excerpt


@dataclass(frozen=True, slots=True)
class Seen:
    """A result, with the fingerprint of its log if it is a failure of a kind that is filed."""

    result: Result
    run: str
    fingerprint: Fingerprint | None = None
    sample: Callable[[], Sample] | None = None
    reproducer: Callable[[], dict[str, bytes]] | None = None


def _sample(folder: Folder, result: Result, signer: Signer) -> Sample:
    log = folder.log(result)
    cause = signer.explain(log).cause
    thrown = cause.grammar is not None and cause.grammar.name in ("migraphx-throw", "assert")
    return Sample(signer(log), excerpt(log, signer), cause.site[-300:] if thrown else "")


def read_results(folder: Folder, settings: Settings, signer: Signer) -> list[Seen]:
    """Fingerprints are made afresh from the logs, whatever the sweep thought of them."""
    return [
        Seen(
            result,
            folder.run.id,
            signer(folder.log(result)),
            partial(_sample, folder, result, signer),
            partial(folder.reproducer, result),
        )
        if result.status == "fail" and result.blame in ("compiler", *settings.issues.blames)
        else Seen(result, folder.run.id)
        for result in folder.results()
    ]
