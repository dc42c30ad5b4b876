"""What passes between the coordinator, a fork server and its child: one JSON line each. Standard library only."""

import json
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Generic, Literal, NamedTuple, TypeVar

Report = TypeVar("Report")
Json = Any


class Topic(str, Enum):
    READY = "ready"  # the server has loaded its libraries
    UNAVAILABLE = "unavailable"  # it could not, and the body says why
    JOB = "job"  # the body is the limits and the job
    STAGE = "stage"  # the child has entered a stage
    QUESTION = "question"  # the child waits for the coordinator's answer
    ANSWER = "answer"
    REPORT = "report"  # the child's findings so far; the last one stands, even if the child then dies
    OUTCOME = "outcome"  # the child has ended


class Message(NamedTuple):
    topic: Topic
    body: Json = None

    def encode(self) -> bytes:
        return json.dumps(self, default=vars).encode() + b"\n"  # a dataclass goes as its fields

    @classmethod
    def decode(cls, line: bytes) -> "Message":
        topic, body = json.loads(line)
        return cls(Topic(topic), body)


@dataclass(frozen=True, kw_only=True)
class JobLimits:
    seconds: float
    memory_bytes: int
    log_bytes: int


@dataclass(kw_only=True)
class Outcome(Generic[Report]):
    """How a child ended."""

    stage: str = ""  # the last stage that it entered
    seconds: dict[str, float] = field(default_factory=dict)  # by stage
    report: Report | None = None
    # The limit for which the server killed it. `waiting`: the machine was too busy to give it its time.
    limit: Literal["time", "waiting", "memory"] | None = None
    status: int = 0  # its exit status, or a signal's number negated
    log: str = ""
