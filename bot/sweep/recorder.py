"""Recording results, vouching for them with health checks, and keeping them for reuse."""

import threading
from collections.abc import Callable, Mapping

import msgspec
from msgspec.structs import replace

from bot.core.errors import SickRunnerError
from bot.core.records import Health, Record, Result, Run, now
from bot.core.terms import GPU_BACKENDS
from bot.process.workspace import Workshop
from bot.results.folder import Folder, Writer
from bot.sweep.runtimes import MENDING, Runtime, check_health
from bot.sweep.slots import Slot
from bot.sweep.verdict import Verdict

_RUN_OF_CRASHES = 3


class Stored(Record, frozen=True):
    result: Result
    log: str = ""
    reproducer: dict[str, bytes] = {}
    fingerprint: str = ""
    diagnosed: bool = False  # diagnosis was on, and had its turn


class Recorder:
    def __init__(self, workshop: Workshop, writer: Writer, run: Run, shown: Callable[[Result], None]) -> None:
        self._workshop, self._writer, self._shown, self._lock = workshop, writer, shown, threading.RLock()
        self.run, self._crashes, self._ended = run, 0, False
        self._unvouched: list[tuple[str, Stored]] = []
        self.vouch()

    def recall(self, key: str) -> Stored | None:
        data = self._workshop.memo.get(key)
        return msgspec.msgpack.decode(data, type=Stored) if data else None

    def add(
        self, result: Result, log: str, reproducer: Mapping[str, bytes], keep: tuple[str, str, bool] | None
    ) -> None:
        """`keep` is the key, the fingerprint and whether it was diagnosed, for a result that may be reused."""
        with self._lock:
            if self._ended:
                return
            written = self._writer.add(result, log, reproducer)
            if keep:
                self._unvouched.append((keep[0], Stored(written, fingerprint=keep[1], diagnosed=keep[2])))
            self._shown(written)

    @property
    def unvouched(self) -> int:
        return self._writer.count - (self.run.health.results if self.run.health else 0)

    def after_attempt(self, runtime: Runtime, slot: Slot, verdict: Verdict) -> None:
        """Check the runner after a GPU fault, a run of crashes, or an error that sounds like the machine's."""
        with self._lock:
            self._crashes = self._crashes + 1 if verdict.died else 0
            on_gpu = runtime.backend in GPU_BACKENDS and verdict.status == "fail" and verdict.stage != "parse"
            due = on_gpu or verdict.blame == "infrastructure" or self._crashes >= _RUN_OF_CRASHES
        if due:
            self.check(runtime, slot)
            self.vouch()

    def check(self, runtime: Runtime, slot: Slot) -> None:
        try:
            check_health(self._workshop, runtime.backend, slot[runtime.backend])
        except SickRunnerError as error:
            raise SickRunnerError(
                f"The sweep stopped: {error}\nThe results since the last passed check count for nothing. "
                f"Run `migraphx-triage doctor`. {MENDING[runtime.backend]}"
            ) from error

    def vouch(self) -> None:
        """A check has just passed, so what is recorded stands, and later sweeps may reuse it."""
        with self._lock:
            if self._ended:
                return
            folder = Folder(self._writer.path, self.run)
            self._workshop.memo.put_all(
                (key, msgspec.msgpack.encode(_with_files(stored, folder))) for key, stored in self._unvouched
            )
            self._unvouched, self._crashes = [], 0
            self.run = replace(self.run, health=Health(now(), self._writer.count))
            self._writer.describe(self.run)

    def end(self, state: str, trouble: str = "") -> None:
        with self._lock:
            self._ended = True
            self.run = replace(self.run, state=state, finished=now(), trouble=trouble[:2000])
            self._writer.describe(self.run)


def _with_files(stored: Stored, folder: Folder) -> Stored:
    if stored.result.status != "fail":
        return stored
    return replace(stored, log=folder.log(stored.result), reproducer=folder.reproducer(stored.result))
