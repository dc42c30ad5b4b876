"""The part of the ledger that a marker carries, so that the bot can go on if the ledger is lost."""

import base64
import zlib
from collections.abc import Collection
from itertools import islice

import msgspec
from msgspec.structs import replace

from bot.core.cases import CaseKey
from bot.core.records.base import LONG_AGO, Record, Time
from bot.core.records.encoding import decode, encode
from bot.core.settings.schema import Issues
from bot.core.system.files import MB
from bot.core.system.secrets import redact_json
from bot.ledger.build_order import KnownBuild
from bot.ledger.queries import evidence
from bot.ledger.records import Ledger, Sighting, Signature

_MOST_CHARACTERS = 20_000
_MOST_UNPACKED = 32 * MB
_MOST_CASES = 2000
_MOST_BUILDS = 60


class Snapshot(Record, frozen=True):
    builds: dict[str, KnownBuild] = {}
    signature: Signature | None = None
    time: Time = LONG_AGO  # of the last sweep, in the dashboard's
    transferred: dict[str, tuple[int, str]] = {}  # in the dashboard's: number and title, by signature
    ties: dict[str, int] = {}  # in the dashboard's, as in the ledger
    untied: dict[str, list[int]] = {}


def pack(snapshot: Snapshot) -> str:
    return base64.b64encode(zlib.compress(encode(snapshot))).decode()


def unpack(text: str) -> Snapshot:
    """Decode a snapshot, or return an empty one if the text is missing or damaged."""
    try:
        data = zlib.decompressobj().decompress(base64.b64decode(text), _MOST_UNPACKED)
        return decode(redact_json(data), Snapshot)
    except (ValueError, zlib.error, msgspec.DecodeError):
        return Snapshot()


def of_signature(ledger: Ledger, signature: Signature, settings: Issues) -> str:
    """Pack a signature. If it is too large, drop its inputs and other wordings' logs, and then ever more cases."""
    failing_first = sorted(signature.sightings.items(), key=lambda pair: (not pair[1].is_failing, pair[0]))
    sightings = [(case, _without_progress(signature, sighting, settings)) for case, sighting in failing_first]
    most = _MOST_CASES
    packed = _pack_part(ledger, signature, sightings, most, settings)
    if len(packed) <= _MOST_CHARACTERS:
        return packed
    signature = _without_variant_logs(signature)
    sightings = [(case, replace(sighting, inputs=())) for case, sighting in sightings]
    while True:
        packed = _pack_part(ledger, signature, sightings, most, settings)
        if len(packed) <= _MOST_CHARACTERS:
            return packed
        if not most:
            return ""
        most = min(most, len(sightings) + len(signature.samples)) // 2


def of_dashboard(ledger: Ledger, transferred: Collection[int]) -> str:
    """Pack what only the dashboard remembers: the builds seen, transferred issues, and ties made by comments."""
    last_report = {key: report.time for reports in ledger.lanes.values() for key, report in reports.items()}
    stalest_first = sorted(
        ledger.builds, key=lambda key: (last_report.get(key, LONG_AGO), ledger.builds[key].first_seen)
    )
    builds = {key: ledger.builds[key] for key in stalest_first[-_MOST_BUILDS:]}
    moved = {}
    for signature in ledger.live():
        if signature.issue and signature.issue in transferred:
            moved[signature.id] = (signature.issue, signature.title)
    last_sweep = ledger.sweeps[-1].time if ledger.sweeps else LONG_AGO
    return pack(Snapshot(builds=builds, time=last_sweep, transferred=moved, ties=ledger.ties, untied=ledger.untied))


def _without_progress(signature: Signature, sighting: Sighting, settings: Issues) -> Sighting:
    """Drop a case's progress toward closing, because the issue is not rewritten when that is undone."""
    if evidence.settled(signature, sighting, settings):
        return sighting
    return replace(sighting, outcome="", clean=0, missed=0)


def _without_variant_logs(signature: Signature) -> Signature:
    samples = {}
    for key, sample in signature.samples.items():
        samples[key] = sample if sample is signature.founder else replace(sample, log="")
    return replace(signature, samples=samples)


def _pack_part(
    ledger: Ledger,
    signature: Signature,
    sightings: list[tuple[CaseKey, Sighting]],
    most: int,
    settings: Issues,
) -> str:
    """Pack the first `most` cases. If failing ones are dropped, a recovered issue waits `retire-sweeps` to close."""
    kept = dict(sightings[:most])
    left_out_failing = any(sighting.is_failing for _, sighting in sightings[most:])
    owes_wait = left_out_failing or evidence.only_reproducer_holds(ledger, signature)
    part = replace(
        signature,
        sightings=kept,
        samples=dict(list(signature.samples.items())[: most + 1]),
        sweeps_to_wait=settings.retire_sweeps if owes_wait else signature.sweeps_to_wait,
        older={},
        related=[],
        events=[],
        culprit=signature.culprit if signature.culprit and signature.culprit.commit else None,
        adopted=False,
        issue_open=None,
        pending_marker="",
        reproducer=None,
        diagnosis=None,
    )
    named = {sample.build for sample in islice(signature.samples.values(), 1)}
    for sighting in kept.values():
        named.update(sighting.builds)
    builds = {key: ledger.builds[key] for key in sorted(named) if key in ledger.builds}
    return pack(Snapshot(builds=builds, signature=part))
