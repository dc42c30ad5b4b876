"""The ledger's stored form: a small head, which names parts of bounded size. Each part has one record a line."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from bot.core.cases import CaseKey
from bot.core.errors import UsageError
from bot.core.records.encoding import decode, decoder, encode, naming_damage, stated_format
from bot.core.records.results import Model
from bot.core.system.files import MB, inside, write_atomically
from bot.core.system.secrets import holds_secret, redact_json
from bot.core.terms import LEDGER_FORMAT
from bot.ledger.build_order import KnownBuild
from bot.ledger.records import CaseRecord, CaseState, Ledger, OlderFailure, Sighting, Signature, SweepRecord
from bot.ledger.sharing import Sharer
from bot.ledger.store import format_1
from bot.ledger.theirs import Quotes, TheirComment, TheirIssue

HEAD_FILE = "ledger.json"
PARTS_FOLDER = "ledger"
_PART_BYTES = 2 * MB

# What a line holds in each section. They are read in this order.
_LINES: dict[str, Any] = {
    "sweeps": SweepRecord,
    "builds": tuple[str, KnownBuild],
    "models": Model,
    "cases": tuple[str, CaseRecord],
    "signatures": Signature,
    "sightings": tuple[str, str, Sighting],
    "older": tuple[str, str, OlderFailure],
    "their_issues": TheirIssue,
    "their_comments": TheirComment,
}


class DamagedPartError(Exception):
    """A part does not match its hash, so none of the ledger can be trusted to be whole."""

    def __init__(self, message: str, accounts: list[str]) -> None:
        super().__init__(message)
        self.accounts = accounts  # of the bot, whose issues the ledger can be rebuilt from


class _Parts(msgspec.Struct):
    parts: dict[str, list[str]] = {}  # the files of each section


def write_ledger(folder: Path, ledger: Ledger) -> None:
    """Write the parts, each named by its hash, and then the head, so that a kill leaves the old ledger whole."""
    parts = {section: _write_parts(folder, section, lines) for section, lines in _sections(ledger).items()}
    head = {name: value for name, value in msgspec.structs.asdict(ledger).items() if name not in _LINES}
    text = msgspec.json.format(encode(head | {"parts": parts}), indent=1)
    write_atomically(folder / HEAD_FILE, redact_json(text) + b"\n")
    named = {name for names in parts.values() for name in names}
    for file in (folder / PARTS_FOLDER).glob("*.jsonl"):
        if file.name not in named:
            file.unlink()


def read_ledger(folder: Path) -> Ledger:
    """Read the ledger without a lock, starting again if a publisher replaces the parts meanwhile."""
    file = folder / HEAD_FILE
    where = f"The ledger in {folder}"
    while file.exists():
        head = file.read_bytes()
        try:
            return _read(folder, redact_json(head), where)
        except FileNotFoundError as error:
            if file.read_bytes() == head:
                advice = f"Restore it, or remove {HEAD_FILE} to rebuild the ledger from the issues."
                raise UsageError(f"{where} lacks its part {Path(error.filename).name}. {advice}") from error
    return Ledger()


def stores_secret(folder: Path) -> bool:
    """Whether an earlier release left a secret in the ledger's files."""
    files = [*folder.glob(HEAD_FILE), *(folder / PARTS_FOLDER).glob("*.jsonl")]
    contents = (file.read_bytes() for file in files)
    return bool(reproducers_with_a_secret(folder)) or any(redact_json(data) != data for data in contents)


def reproducers_with_a_secret(folder: Path) -> list[Path]:
    return [model.parent for model in folder.glob("reproducers/*/model.onnx") if holds_secret(model.read_bytes())]


def forget_text_at(folder: Path, ledger: Ledger, file: str, line: int) -> int | None:
    """Drop people's text that this line of a part holds, and return its issue. None if the line is no such text."""
    section = Path(file).name.partition("-")[0]
    path = inside(folder, file)
    if section not in ("their_issues", "their_comments") or path is None or not path.is_file():
        return None
    record = decode(path.read_bytes().splitlines()[line - 1], _LINES[section])
    if isinstance(record, TheirComment):
        ledger.their_comments.pop(record.id, None)
        return record.issue
    ledger.their_issues[record.number] = replace(record, title="", quotes=Quotes())
    return int(record.number)


def _sections(ledger: Ledger) -> dict[str, Iterable[object]]:
    signatures = [ledger.signatures[name] for name in sorted(ledger.signatures)]
    return {
        "sweeps": ledger.sweeps,
        "builds": sorted(ledger.builds.items()),
        "models": (ledger.models[name] for name in sorted(ledger.models)),
        "cases": ((str(case), ledger.cases[case]) for case in sorted(ledger.cases)),
        "signatures": (replace(signature, sightings={}, older={}) for signature in signatures),
        "sightings": ((owner.id, str(case), item) for owner in signatures for case, item in owner.sightings.items()),
        "older": ((owner.id, str(case), item) for owner in signatures for case, item in owner.older.items()),
        "their_issues": (ledger.their_issues[number] for number in sorted(ledger.their_issues)),
        "their_comments": (ledger.their_comments[number] for number in sorted(ledger.their_comments)),
    }


def _write_parts(folder: Path, section: str, records: Iterable[object]) -> list[str]:
    names = []
    for number, data in enumerate(map(redact_json, _chunks(records))):
        name = f"{section}-{number:03}-{_hash_of(data)}.jsonl"
        write_atomically(folder / PARTS_FOLDER / name, data)
        names.append(name)
    return names


def _hash_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def _chunks(records: Iterable[object]) -> Iterator[bytes]:
    chunk = bytearray()
    for record in records:
        chunk += encode(record) + b"\n"
        if len(chunk) >= _PART_BYTES:
            yield bytes(chunk)
            chunk.clear()
    if chunk:
        yield bytes(chunk)


def _read(folder: Path, head: bytes, where: str) -> Ledger:
    version = stated_format(head, where, LEDGER_FORMAT)
    with naming_damage(where):
        if version < LEDGER_FORMAT:
            return format_1.migrate(head)
        reader = _Reader(decode(head, Ledger))
        parts = decode(head, _Parts).parts
    for section, line_type in _LINES.items():
        for name in parts.get(section, ()):
            with naming_damage(f"{where}, in its part {name},"):
                path = inside(folder / PARTS_FOLDER, name)
                if path is None:
                    raise msgspec.ValidationError("that is not a file's name")
                data = path.read_bytes().replace(b"\r\n", b"\n")  # git may check it out so
                if not name.endswith(f"-{_hash_of(data)}.jsonl"):
                    raise DamagedPartError(f"{where} has a damaged part, {name}.", reader.ledger.accounts)
                reader.add(section, decoder(line_type).decode_lines(redact_json(data)))
    return reader.ledger


class _Reader:
    """Puts the parts' lines into a ledger, with one copy of each value that they repeat."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._share = Sharer()

    def add(self, section: str, lines: list[Any]) -> None:
        ledger = self.ledger
        match section:
            case "sweeps":
                ledger.sweeps += lines
            case "builds":
                ledger.builds.update(lines)
            case "models":
                ledger.models.update((model.name, self._share.fields(model, "revision")) for model in lines)
            case "cases":
                ledger.cases.update((self._key(key), self._case(record)) for key, record in lines)
            case "signatures":
                ledger.signatures.update((signature.id, signature) for signature in lines)
            case "sightings":
                for owner, key, sighting in lines:
                    self._owner(owner).sightings[self._key(key)] = self._sighting(sighting)
            case "older":
                for owner, key, failure in lines:
                    self._owner(owner).older[self._key(key)] = self._share.fields(failure, "build")
            case "their_issues":
                ledger.their_issues.update((issue.number, issue) for issue in lines)
            case "their_comments":
                ledger.their_comments.update((comment.id, comment) for comment in lines)

    def _owner(self, name: str) -> Signature:
        if name not in self.ledger.signatures:
            raise msgspec.ValidationError(f"it names the signature {name[:20]!r}, which is not there")
        return self.ledger.signatures[name]

    def _key(self, text: str) -> CaseKey:
        try:
            key = CaseKey.parse(text)
        except ValueError as error:
            raise msgspec.ValidationError(str(error)) from error
        return CaseKey(self._name(key.model), key.variant, self._share(key.arch))

    def _name(self, name: str) -> str:
        model = self.ledger.models.get(name)
        return model.name if model else name

    def _case(self, record: CaseRecord) -> CaseRecord:
        states: dict[CaseState, CaseState] = {}

        def shared(state: CaseState) -> CaseState:
            if state not in states:
                states[state] = self._share.fields(state, "build", "digest", "inputs_digest", "title", "signature")
            return states[state]

        record.model = self._name(record.model)
        record.run = self._share(record.run)
        record.last = shared(record.last)
        record.history = list(map(shared, record.history))
        record.held = record.held and shared(record.held)
        record.last_good = record.last_good and shared(record.last_good)
        record.first_bad = record.first_bad and shared(record.first_bad)
        record.last_bad = record.last_bad and shared(record.last_bad)
        return record

    def _sighting(self, sighting: Sighting) -> Sighting:
        known = self.ledger.models.get(sighting.model.name)
        if known and known == sighting.model:
            sighting.model = known
        return self._share.fields(
            sighting, "build", "fingerprint", "digest", "inputs_digest", "inputs", "evidence", "sweep"
        )
