"""The ledger's stored form."""

import msgspec

from bot.core.stored import decode_stored, encode
from bot.ledger.records import Ledger


def dumps(ledger: Ledger) -> bytes:
    """JSON with one record a line, so that it reads and diffs well at any size."""
    fields = msgspec.structs.asdict(ledger)
    lines = [b" %b: %b" % (encode(name), _field(value)) for name, value in fields.items()]
    return b"{\n" + b",\n".join(lines) + b"\n}\n"


def loads(data: bytes, where: object) -> Ledger:
    return decode_stored(data, Ledger, f"The ledger in {where}")


def _field(value: object) -> bytes:
    if isinstance(value, dict) and value:
        lines = [b"  %b: %b" % (encode(str(key)), encode(value[key])) for key in sorted(value)]
        return b"{\n" + b",\n".join(lines) + b"\n }"
    if isinstance(value, list) and value:
        lines = [b"  " + encode(item) for item in value]
        return b"[\n" + b",\n".join(lines) + b"\n ]"
    return encode(value)
