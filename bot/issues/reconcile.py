"""Bringing the ledger in line with the issues as they stand: what it forgot, and what people have done."""

from collections.abc import Callable, Collection, Mapping

from bot.core.config import Issues
from bot.core.console import warn
from bot.issues import marker as markers
from bot.issues.marker import DASHBOARD, Marker, Snapshot
from bot.issues.protocol import Issue
from bot.ledger import evidence, identity
from bot.ledger.records import Ledger, Sample, Signature
from bot.signatures.fingerprint import Fingerprint, Signer


def trusted_markers(issues: Mapping[int, Issue], accounts: Collection[str]) -> dict[int, Marker]:
    """Anyone can open an issue and paste a marker into it."""
    ours = (issue for issue in issues.values() if issue.author in accounts)
    return {issue.number: marker for issue in ours if (marker := markers.read(issue.body, trusted=True))}


def closed_by_bot(issue: Issue, marker: Marker | None, accounts: Collection[str]) -> bool:
    said = marker is not None and marker.closed == (issue.reason or "completed")
    return not issue.open and said and (not issue.closed_by or issue.closed_by in accounts)


def recover(
    ledger: Ledger, issues: dict[int, Issue], accounts: Collection[str], settings: Issues, signer: Signer
) -> None:
    """Forget deleted issues, and learn from markers of the issues that the ledger does not know."""
    for signature in ledger.live():
        signature.issue = signature.issue if signature.issue in issues else None
    ledger.dashboard = ledger.dashboard if ledger.dashboard in issues else None
    found, lost, resign = trusted_markers(issues, accounts), not ledger.builds, []
    known = {signature.issue for signature in ledger.signatures.values()}
    board = Snapshot()
    for number in sorted(
        found.keys() - known, key=lambda n: (found[n].signature != DASHBOARD, issues[n].reason == "duplicate", n)
    ):
        marker, issue = found[number], issues[number]
        if marker.signature == DASHBOARD:
            if ledger.dashboard is None and not issue.transferred:
                ledger.dashboard, board = number, markers.unpack(marker.snapshot) or board
                ledger.builds = board.builds | ledger.builds
        elif unlinked := ledger.signatures.get(marker.signature):
            unlinked.issue = unlinked.issue or number
        else:
            snapshot = markers.unpack(marker.snapshot) or Snapshot()
            signature = _restored(marker, issue, snapshot, board, settings)
            if not issue.open and not closed_by_bot(issue, marker, accounts):
                signature.forgotten = settings.retire_sweeps  # its block has not been kept up since
            ledger.signatures[signature.id], ledger.builds = signature, snapshot.builds | ledger.builds
            ledger.recovered = lost and not board.builds
            resign.append(signature)
    for name, (number, title) in board.transferred.items():
        if name not in ledger.signatures:
            issues[number] = Issue(number, title, "", "", transferred=True)
            ledger.signatures[name] = _restored(markers.new_marker(name), issues[number], Snapshot(), board, settings)
    identity.sign_again(ledger, resign, signer)


def _restored(marker: Marker, issue: Issue, snapshot: Snapshot, board: Snapshot, settings: Issues) -> Signature:
    signature = snapshot.signature
    if signature is None or signature.id != marker.signature or not signature.samples:
        # A signature's id is its founder's, so the same failure still finds it.
        founder = Sample(Fingerprint(marker.signature, "error", issue.title, issue.title), "")
        signature = Signature(
            marker.signature, issue.title, "compiler", {marker.signature: founder}, forgotten=settings.retire_sweeps
        )
    signature.issue = issue.number
    for sighting in evidence.showing(signature):  # it may have gone on failing, quietly, until the last sweep
        sighting.time = max(sighting.time, board.time)
        if own := snapshot.builds.get(sighting.build):
            alike = {
                key: known.build
                for key, known in board.builds.items()
                if (known.build.name, known.build.arch) == (own.build.name, own.build.arch)
            }
            newest = max(alike, key=lambda key: alike[key].release, default="")
            sighting.floor = newest if newest and evidence.older(own.build, alike[newest]) else sighting.floor
    return signature


def follow_people(
    ledger: Ledger,
    issues: dict[int, Issue],
    accounts: Collection[str],
    settings: Issues,
    get: Callable[[int], Issue | None],
    duplicate_of: Callable[[int], int | None],
) -> None:
    """Apply the settings' ties, and fold each issue that a person closed as a duplicate into the other."""

    def move(signature: Signature, number: int) -> bool:
        if (issue := issues.get(number) or get(number)) is None or number == ledger.dashboard:
            return False
        issues[number] = issue
        target = ledger.resolve_issue(number)
        if target is signature:
            return False
        if target:
            identity.merge(signature, target)
        else:
            signature.issue = number
            if markers.read(issue.body, signature.id):  # the bot was here before, and has lost what it knew
                signature.forgotten = settings.retire_sweeps
        return True

    for name, number in sorted(settings.ties.items()):
        tied = ledger.resolve(name)
        if number not in issues or (issues[number].transferred and not (tied and tied.issue == number)):
            warn(f"issues.ties names issue {number} for {name}, and there is no such issue. Correct the number.")
        elif tied and tied.issue != number and issues[number].reason != "duplicate":
            move(tied, number)
    for signature in list(ledger.live()):
        visited = set()
        while not signature.merged_into and (issue := issues.get(signature.issue or 0)) and issue.number not in visited:
            visited.add(issue.number)
            marker = markers.read(issue.body, signature.id)
            if issue.open or issue.transferred or closed_by_bot(issue, marker, accounts):
                break
            if signature.close_checked == issue.closed_at and issue.reason != "duplicate":
                break
            signature.close_checked = issue.closed_at
            if (number := duplicate_of(issue.number) or 0) and number not in visited and move(signature, number):
                signature.folded = True
