"""What all stored records are made of: checked field types, times and hashes."""

import hashlib
from datetime import datetime, timezone
from typing import Annotated

import msgspec

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=1000)]
Text = Annotated[str, msgspec.Meta(max_length=4000)]
Time = Annotated[datetime, msgspec.Meta(tz=True)]
Commit = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{40,64}\Z")]
COMMIT_NAME = r"\w[\w./-]{0,99}"  # a hash, a tag or a branch
LONG_AGO = datetime(1970, 1, 1, tzinfo=timezone.utc)


def now() -> datetime:
    return datetime.now(timezone.utc)


def digest(*parts: object) -> str:
    """A short, stable hash of anything that JSON can hold."""
    encoded = msgspec.json.encode(parts, order="deterministic")
    return hashlib.sha256(encoded).hexdigest()[:16]


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """The base of stored records: immutable, checked on reading, and written without fields at their default."""
