"""The bot's block in an issue's body, and the hidden marker that opens it."""

import base64
import binascii
import re
import zlib
from collections.abc import Collection, Iterator

import msgspec
from msgspec.structs import replace

from bot.core.config import Issues
from bot.core.errors import UsageError
from bot.core.files import MB, decode_stored
from bot.core.records import LONG_AGO, Record, Time
from bot.core.terms import FORMAT
from bot.ledger import evidence
from bot.ledger.records import KnownBuild, Ledger, Signature

DASHBOARD = "dashboard"
END = "<!-- migraphx-triage:end -->"
_BEGIN = re.compile(r"(?m)^<!-- migraphx-triage:begin (\{[^\r\n]*\}) -->")
_SNAPSHOT_CHARACTERS = 20_000


class Marker(Record, frozen=True):
    format: int
    signature: str
    facts: str = ""  # a hash of what the block says, less what may change without being news
    title: str = ""  # a hash of the title that the bot last set; any other is a person's
    labels: tuple[str, ...] = ()  # that the bot has added once, and so never adds again
    turn: int = 0  # how often the bot has closed or reopened it
    closed: str = ""  # the reason, if the bot's last act was to close it
    snapshot: str = ""


class Snapshot(Record, frozen=True):
    """Enough of the ledger to go on without it."""

    builds: dict[str, KnownBuild] = {}
    signature: Signature | None = None
    rules: str = ""
    time: Time = LONG_AGO  # of the last sweep, in the dashboard's
    transferred: dict[str, tuple[int, str]] = {}  # in the dashboard's: number and title, by signature


def _markers(body: str, trusted: bool = False) -> Iterator[tuple[re.Match[str], Marker]]:
    for found in _BEGIN.finditer(body):
        try:
            marker = decode_stored(found[1], Marker, "An issue's marker")
        except UsageError as error:
            if trusted and error.__cause__ is None:  # it is from a newer release, and not merely damaged
                raise
        else:
            if re.fullmatch(rf"[0-9a-f]{{12}}|{DASHBOARD}", marker.signature):
                yield found, marker


def read(body: str, signature: str = "", *, trusted: bool = False) -> Marker | None:
    """This signature's marker, or with none named, the first. Only a `trusted` one from a newer release stops us."""
    return next((marker for _, marker in _markers(body, trusted) if signature in ("", marker.signature)), None)


def around(body: str, signature: str) -> tuple[str, str]:
    """People's text before and after the block. With no whole block, all of it is theirs, and ours goes last."""
    begin = next((found for found, marker in _markers(body) if marker.signature == signature), None)
    if begin and (end := body.find(END, begin.end())) >= 0 and not _BEGIN.search(body, begin.end(), end):
        return body[: begin.start()], body[end + len(END) :]
    theirs = body[: begin.start()] + body[begin.end() :] if begin else body
    return (f"{theirs}\n\n" if theirs.strip() else ""), ""


def block(marker: Marker, text: str) -> str:
    return f"<!-- migraphx-triage:begin {msgspec.json.encode(marker).decode()} -->\n{text}\n\n{END}"


def comment_tag(key: str) -> str:
    return f"<!-- migraphx-triage:comment {key} -->"


def new_marker(signature: str) -> Marker:
    return Marker(FORMAT, signature)


def pack(snapshot: Snapshot) -> str:
    return base64.b64encode(zlib.compress(msgspec.json.encode(snapshot))).decode()


def unpack(text: str) -> Snapshot | None:
    try:
        return msgspec.json.decode(zlib.decompressobj().decompress(base64.b64decode(text), 32 * MB), type=Snapshot)
    except (binascii.Error, ValueError, zlib.error, msgspec.DecodeError):
        return None


def snapshot_of(ledger: Ledger, signature: Signature, settings: Issues) -> str:
    """As much as fits. Cases that do not fit are owed their full wait, and progress toward closing is not kept."""
    sightings = [
        (case, item if evidence.settled(signature, item, settings) else replace(item, outcome="", clean=0, missed=0))
        for case, item in sorted(signature.sightings.items(), key=lambda pair: (bool(pair[1].outcome), pair[0]))
    ]
    samples, most = list(signature.samples.items()), 2000
    held = evidence.only_reproducer_holds(signature)
    for attempt in range(20):
        kept = {case: replace(item, inputs=()) if attempt else item for case, item in sightings[:most]}
        owed = held or any(not item.outcome for _, item in sightings[most:])
        short = replace(
            signature,
            sightings=kept,
            samples={
                key: replace(sample, log="") if index and attempt else sample
                for index, (key, sample) in enumerate(samples[: most + 1])
            },
            forgotten=settings.retire_sweeps if owed else signature.forgotten,
            reproducer=None,
            diagnosis=None,
        )
        names = {key for item in kept.values() for key in (item.build, item.cleared_on, *(item.regression or ()))}
        builds = {key: ledger.builds[key] for key in sorted(names | {signature.founder.build}) if key in ledger.builds}
        if len(packed := pack(Snapshot(builds, short, ledger.rules))) <= _SNAPSHOT_CHARACTERS:
            return packed
        most = min(most, len(sightings) + len(samples)) // 2 if attempt else most
    return ""


def dashboard_snapshot(ledger: Ledger, transferred: Collection[int]) -> str:
    """Issues are not rewritten for a new build, so only the dashboard can remember which builds were seen.

    It also remembers transferred issues, which no listing shows.
    """
    newest = sorted(ledger.builds.items(), key=lambda pair: pair[1].first_seen)[-60:]
    gone = {item.id: (item.issue, item.title) for item in ledger.live() if item.issue and item.issue in transferred}
    return pack(Snapshot(dict(newest), time=ledger.sweeps[-1].time if ledger.sweeps else LONG_AGO, transferred=gone))
