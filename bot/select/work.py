"""What a comment's command comes to."""

from dataclasses import dataclass, field

from bot.core.records import Asked, Job, Search, Tie


@dataclass(frozen=True, kw_only=True)
class Work:
    asked: list[Asked]  # the cases that the reply is about
    jobs: list[Job] = field(default_factory=list)
    dims: dict[str, int] = field(default_factory=dict)
    shapes: dict[str, list[int]] = field(default_factory=dict)
    tie: Tie | None = None
    searches: list[Search] = field(default_factory=list)
