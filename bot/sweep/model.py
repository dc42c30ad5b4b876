"""One model through all its cases: reuse what stands, else fetch, prepare, run and diagnose."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from bot.core.errors import ModelError
from bot.core.names import REPRODUCER, public
from bot.core.prepared import Prepared
from bot.core.records import CaseList, Job, Model, Override, Result, digest, now
from bot.core.result_cache import ALL_CODE, code_digest
from bot.core.terms import FORMAT, GPU_BACKENDS, Backend, Pair, Precision, Stage
from bot.process.workspace import Workshop
from bot.signatures.fingerprint import Signer
from bot.sources.catalog import Catalog
from bot.sources.fetch import Fetched, Fetcher
from bot.sweep import verdict as verdicts
from bot.sweep.blockers import Blockers
from bot.sweep.case import Case, Runner, override_to_paste
from bot.sweep.diagnoser import Diagnosed, Diagnoser, is_drift
from bot.sweep.recorder import Recorder
from bot.sweep.runtimes import Runtime
from bot.sweep.slots import Slots
from bot.sweep.verdict import Verdict

Keeper = Callable[[Fetched, Path], None]


@dataclass(frozen=True)
class Options:
    out: Path
    backends: Sequence[Backend] = ()
    precisions: Sequence[Precision] = ()  # empty: the settings'
    until: Stage = "verify"
    shard: tuple[int, int] = (1, 1)
    diagnose: bool = True
    reduce: bool = True  # else only failures without a message are diagnosed, for their operator
    fresh: bool = False
    keeper: Keeper | None = None  # is shown each model and its data before they go


class ModelTester:
    def __init__(
        self,
        workshop: Workshop,
        catalog: Catalog,
        runtimes: Sequence[Runtime],
        slots: Slots,
        recorder: Recorder,
        cases: CaseList,
        options: Options,
    ) -> None:
        settings = workshop.settings
        self._workshop, self._recorder, self._options, self._request = workshop, recorder, options, cases.request
        self._runtimes = {runtime.backend: runtime for runtime in runtimes}
        self.fetcher, self._blockers = Fetcher(workshop, catalog), Blockers(workshop)
        self._signer = signer = Signer(settings.rules)
        self._runner = Runner(workshop, slots, signer, recorder.after_attempt)
        self._diagnoser = Diagnoser(workshop, self._runner, signer, cases.reproduced)
        self._deadline = time.monotonic() + (settings.limits.sweep_minutes or math.inf) * 60
        limits = replace(settings.limits, disk_gb=1, sweep_minutes=None, diagnose_minutes=1)
        # Everything but the model and the build that can change a result.
        self._conditions = digest(
            code_digest(*ALL_CODE),
            version("onnx"),
            version("onnxruntime"),
            limits,
            settings.tolerances,
            settings.sizes,
            settings.rules,
            settings.runtimes,
            options.until,
        )
        self._builds = {runtime.backend: runtime.build.id for runtime in runtimes}

    def in_time(self) -> bool:
        return time.monotonic() < self._deadline

    def end_all(self, model: Model, pairs: Sequence[Pair], verdict: Verdict) -> None:
        for pair in pairs:
            self._recorder.add(self._result(model, pair, verdict), verdict.log, {}, None)

    def test(self, urgency: int, job: Job, pairs: Sequence[Pair]) -> None:
        override, model = self._override(job.model.name), job.model
        if model.revision:  # a pinned model needs no download to be known
            pairs = [
                pair
                for pair in pairs
                if not self._reuse(job, pair, self._key(model.name, model.revision, pair, override))
            ]
        if not pairs:
            return None
        if not self.in_time():
            return self.end_all(model, pairs, verdicts.skipped("fetch", "not-run"))
        with ExitStack() as held:
            started = time.monotonic()
            try:
                fetched = held.enter_context(self.fetcher.fetch(job))
            except ModelError as problem:
                return self.end_all(model, pairs, verdicts.of_problem(problem, "fetch"))
            seconds = {"fetch": time.monotonic() - started}
            content = model.revision or fetched.digest + fetched.surroundings
            keys = {pair: self._key(model.name, content, pair, override) for pair in pairs}
            keys = {pair: key for pair, key in keys.items() if model.revision or not self._reuse(job, pair, key)}
            if self._options.until == "fetch":
                return self.end_all(fetched.model, list(keys), Verdict("pass", "fetch"))
            for realistic in (False, True):
                if group := {pair: key for pair, key in keys.items() if self._realistic(pair[0]) == realistic}:
                    self._test_group(urgency, job, fetched, group, override, realistic, seconds)
        return None

    def _test_group(
        self,
        urgency: int,
        job: Job,
        fetched: Fetched,
        keys: Mapping[Pair, str],
        override: Override,
        realistic: bool,
        seconds: dict[str, float],
    ) -> None:
        """The cases that share one set of inputs, and so one run of the reference."""
        with ExitStack() as held:
            started, prepared, data = time.monotonic(), fetched.prepared, fetched.path.parent
            if prepared is None or override.dims or override.shapes or override.values:
                data = held.enter_context(self._workshop.folder())
                try:
                    prepared = self._workshop.lab(
                        "prepare",
                        Prepared,
                        model=fetched.path,
                        configs=list(map(str, fetched.configs)),
                        data=data,
                        override=msgspec.to_builtins(override),
                        realistic=realistic,
                    )
                except ModelError as problem:
                    return self.end_all(fetched.model, list(keys), verdicts.of_problem(problem, "inputs"))
            seconds = {**seconds, "inputs": time.monotonic() - started}
            if self._options.keeper:
                self._options.keeper(fetched, data)
            for (backend, precision), key in keys.items():
                self._test_case(
                    job,
                    Case(urgency, self._runtimes[backend], precision, fetched, prepared, data, override),
                    key,
                    seconds,
                )
                seconds = {}
        return None

    def _test_case(self, job: Job, case: Case, key: str, seconds: dict[str, float]) -> None:
        prepared, fetched, flaky = case.prepared, case.fetched, False
        if self._options.until == "inputs":
            advice = override_to_paste(fetched.model.name, prepared)
            verdict = verdicts.no_inputs(prepared, advice) if prepared.basis == "refused" else Verdict("pass", "inputs")
        else:
            ran = self._runner.run(case, self._options.until, self.in_time)
            verdict, seconds, flaky = ran.verdict, seconds | ran.seconds, ran.flaky
        found, fields = Diagnosed(verdict), dict[str, Any]()
        if verdict.blame == "compiler" and verdict.fingerprint:
            fields["evidence"] = "input-independent" if verdict.fingerprint.input_free else prepared.basis
            if verdict.stage == "parse":
                fields["missing_operators"] = self._blockers.missing(
                    case.runtime, prepared.operators, lambda job: self._runner.submit(case, job)
                )
            # A stored reproducer is small already, but a silent failure of it needs its operator named again.
            reduce = self._options.reduce and not job.model.name.startswith(REPRODUCER)
            if self._options.diagnose and (reduce or verdict.symptom != "error"):
                found = self._diagnoser.diagnose(case, verdict, job.diagnosed, self._deadline - time.monotonic())
            fields["unproven"] = is_drift(case, found.verdict) and found.diagnosis is None
        verdict = verdicts.of_function(found.verdict, prepared, self._signer)
        result = replace(
            self._result(fetched.model, (case.runtime.backend, case.precision), verdict),
            digest=fetched.digest,
            weights=fetched.weights[:50],
            inputs=prepared.inputs,
            inputs_digest=prepared.inputs_digest,
            override=case.override if case.override != Override() else None,
            seconds={stage: round(value, 3) for stage, value in seconds.items()},
            flaky=flaky,
            diagnosis=found.diagnosis,
            **(fields if verdict.blame == "compiler" else {}),
        )
        unstable = flaky or verdict.blame == "infrastructure" or verdict.reason == "not-run"
        if unstable and verdict.reason != "not-run":
            self._workshop.memo.forget([key])
        keep = (
            key,
            verdict.fingerprint.id if verdict.fingerprint else "",
            self._options.diagnose and not found.postponed,
        )
        self._recorder.add(result, verdict.log, found.reproducer, None if unstable else keep)

    def _result(self, model: Model, pair: Pair, verdict: Verdict) -> Result:
        return Result(
            FORMAT,
            model.name,
            *pair,
            verdict.status,
            verdict.stage,
            now(),
            public(model.source),
            model.revision,
            size=model.size,
            downloads=model.downloads,
            build=self._runtimes[pair[0]].build,
            trial=bool(self._request and (self._request.dims or self._request.shapes)),
            blame=verdict.blame,
            title=verdict.title[:300],
            reason=verdict.reason,
            notes=verdict.notes,
        )

    def _override(self, name: str) -> Override:
        if name.startswith(REPRODUCER):
            return Override()
        override = self._workshop.settings.override(name) or Override()
        if not self._request:
            return override
        shapes = {} if self._request.dims else override.shapes  # a whole shape would outrank the dimension asked for
        return replace(override, dims=override.dims | self._request.dims, shapes=shapes | self._request.shapes)

    def _realistic(self, backend: Backend) -> bool:
        sizes = self._workshop.settings.sizes
        return backend in GPU_BACKENDS if sizes == "auto" else sizes == "realistic"

    def _key(self, name: str, content: str, pair: Pair, override: Override) -> str:
        return digest("result", self._conditions, name, content, pair, self._builds[pair[0]], override)

    def _reuse(self, job: Job, pair: Pair, key: str) -> bool:
        stored = None if self._options.fresh or job.fresh or self._request else self._recorder.recall(key)
        if stored is None or (self._options.diagnose and stored.result.blame == "compiler" and not stored.diagnosed):
            return False
        # An open issue can be closed only by a fresh run, so whatever might close one is run afresh.
        awaited = job.open_fingerprints.get(" ".join(pair))
        if awaited is not None and stored.fingerprint not in awaited:
            return False
        self._diagnoser.note(stored.fingerprint, stored.result.size, stored.result.diagnosis)
        result = replace(
            stored.result, reused=True, time=now(), downloads=job.model.downloads, source=public(job.model.source)
        )
        self._recorder.add(result, stored.log, stored.reproducer, None)
        return True
