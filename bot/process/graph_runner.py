"""Running the jobs that open a model, in fork servers that are kept for the next job."""

import math
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import cast

from bot.core.errors import ModelError, disk_full
from bot.core.jobs.graph_jobs import DiskFull, Done, GraphJob, GraphReport, Refused, Reply, Trial, TrialRequest
from bot.core.settings.schema import Limits
from bot.process.fork_server import ForkServer, Launch
from bot.process.messages import Json, Outcome
from bot.process.pool import ProcessPool
from bot.process.typed import from_json, to_json

_SERVER = Launch(module="bot.graphs.server")
_LEAST_SECONDS = 120
_LOG_TAIL = 3000
_WORTH_WAITING = 0.5  # seconds, for the first server. Starting another takes a second of a core.


class GraphRunner:
    def __init__(self, pool: ProcessPool, limits: Limits, cache: Path) -> None:
        self._pool = pool
        self._cache = cache
        self._idle: list[ForkServer] = []
        self._changed = threading.Condition()
        self._more_from: float | None = None  # when servers after the first may start; None until that has
        self.usual_seconds = max(limits.timeout, _LEAST_SECONDS)

    def run(
        self,
        job: GraphJob[Reply],
        *,
        seconds: float | None = None,
        memory_bytes: int | None = None,
        try_on_backend: Callable[[TrialRequest], Trial] | None = None,
    ) -> Reply:
        """Run a job and return its reply, or its last checkpoint if a signal ends it. Else raise `ModelError`."""

        def answer(question: Json) -> Json:
            assert try_on_backend is not None
            request = from_json(question, TrialRequest)
            return to_json(try_on_backend(request))

        server = self._take_server()
        seconds = seconds or self.usual_seconds
        outcome = server.run(job, GraphReport, seconds=seconds, memory_bytes=memory_bytes, answer=answer)
        with self._changed:
            self._idle.append(server)
            self._changed.notify()
        done = self._done_or_raise(job, outcome)
        return cast(Reply, from_json(done.reply, job.reply_type()))

    def _take_server(self) -> ForkServer:
        """Take an idle server, or start one. The first gets a moment alone, as a burst of short jobs needs no more."""
        with self._changed:
            while not self._idle and time.monotonic() < (self._more_from or 0):
                self._changed.wait(_WORTH_WAITING)
            if self._idle:
                return self._idle.pop()
            if self._more_from is not None:
                return self._pool.new_server(_SERVER)
            self._more_from = math.inf
        try:
            server = self._pool.new_server(_SERVER)
            server.wait_until_ready()
            return server
        finally:
            self._more_from = time.monotonic() + _WORTH_WAITING

    def _done_or_raise(self, job: GraphJob[Reply], outcome: Outcome[GraphReport]) -> Done:
        report = outcome.report
        if isinstance(report, DiskFull):
            raise disk_full(self._cache)
        if isinstance(report, Refused):
            raise ModelError(report.title, report.detail, blame=report.blame, reason=report.reason)
        if report and job.checkpoint_suffices:
            return report
        if outcome.limit == "memory":
            raise ModelError("The reference went past the memory limit", reason="too-large")
        if outcome.limit:
            raise ModelError("The reference went past the time limit", reason="too-slow")
        log = outcome.log[-_LOG_TAIL:]
        if outcome.status > 0:
            raise ModelError("The bot could not make inputs for this model", log, blame="setup")
        if report is None:
            raise ModelError("The model crashed ONNX's own parser", log, blame="model")
        return report
