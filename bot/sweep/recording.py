"""Recording results, confirming them with health checks, and keeping the confirmed ones for reuse."""

import threading
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from bot.core.errors import SickRunnerError
from bot.core.records.base import now
from bot.core.records.results import Result
from bot.core.records.run import Health, Run, RunState
from bot.core.system.files import Files
from bot.process.workspace import Workspace
from bot.results.folder import Folder
from bot.results.writer import Amendment, ResultsWriter
from bot.sweep.machine.health import check_health
from bot.sweep.machine.runtimes import Runtime
from bot.sweep.machine.slots import Slot
from bot.sweep.plan.reuse import Reusable, keep_for_reuse
from bot.sweep.verdict import Verdict

_RUN_OF_CRASHES = 3
_LONGEST_TROUBLE = 2000


def ended(run: Run, state: RunState, trouble: str = "") -> Run:
    return replace(run, state=state, finished=now(), trouble=trouble[:_LONGEST_TROUBLE])


class Recorder:
    """Writes a run's results and its state. Make it right after the first health check has passed."""

    def __init__(self, workspace: Workspace, writer: ResultsWriter, run: Run, show: Callable[[Result], None]) -> None:
        self.run = run
        self.left_out: set[str] = set()  # the generated models that there was no time for
        self._workspace = workspace
        self._writer = writer
        self._show = show
        self._lock = threading.RLock()
        self._crashes_in_a_row = 0
        self._ended = False
        self._to_keep: list[tuple[Reusable, Result]] = []  # results to keep for reuse once they are confirmed
        self._amendments: dict[int, Amendment] = {}  # by position; they are written once they are confirmed
        self._to_cache: dict[str, bytes] = {}
        self.confirm()

    @property
    def unconfirmed(self) -> int:
        return self._writer.count - self.run.confirmed_results + len(self._amendments)

    def add(self, result: Result, log: str, reproducer: Files, reusable: Reusable | None = None) -> int:
        """Write a result, and return the position of its line. A generated model that was not run leaves none."""
        with self._lock:
            position = self._writer.count
            if self._ended:
                return position
            if result.kind == "generated" and result.reason == "not-run":
                self.left_out.add(result.model)
                return position
            written = self._writer.add(result, log, reproducer)
            if reusable:
                self._to_keep.append((reusable, written))
            self._show(written)
            return position

    def amend(self, position: int, amendment: Amendment, to_cache: Mapping[str, bytes]) -> None:
        """Add to a written result, and to the result cache, once the runner has passed its next health check."""
        with self._lock:
            self._amendments[position] = amendment
            self._to_cache.update(to_cache)

    def after_attempt(self, runtime: Runtime, slot: Slot, verdict: Verdict) -> None:
        """Check the runner after a GPU fault, a run of crashes, or an error that sounds like the machine's."""
        with self._lock:
            self._crashes_in_a_row = self._crashes_in_a_row + 1 if verdict.died else 0
            many_crashes = self._crashes_in_a_row >= _RUN_OF_CRASHES
        failed_on_gpu = runtime.traits.needs_gpu and verdict.status == "fail" and verdict.stage != "parse"
        if failed_on_gpu or many_crashes or verdict.blame == "infrastructure":
            self.check(runtime, slot)
            self.confirm()

    def check(self, runtime: Runtime, slot: Slot) -> None:
        server = slot.servers[runtime.lane]
        try:
            check_health(self._workspace, runtime.backend, server, runtime.checked_until, runtime.kernel_cache)
        except SickRunnerError as error:
            raise SickRunnerError(
                f"The sweep stopped: {error}\nThe results since the last passed check count for nothing. "
                f"Run `migraphx-triage doctor`. {runtime.traits.install_hint}"
            ) from error

    def confirm(self) -> None:
        """Mark the results so far as valid, and keep them for reuse. Call it right after a passed health check."""
        with self._lock:
            if self._ended:
                return
            folder = Folder(path=self._writer.path, run=self.run)
            keep_for_reuse(self._workspace.result_cache, folder, self._to_keep)
            self._to_keep = []
            if self._amendments:
                self._writer.amend(self._amendments)
                self._workspace.result_cache.put_all(self._to_cache.items())
            self._amendments = {}
            self._to_cache = {}
            self._crashes_in_a_row = 0
            self.run = replace(self.run, health=Health(time=now(), results=self._writer.count))
            self._writer.describe(self.run)

    def end(self, state: RunState, trouble: str = "") -> None:
        with self._lock:
            self._ended = True
            self.run = ended(self.run, state, trouble)
            self._writer.describe(self.run)
