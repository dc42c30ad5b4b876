"""A case that is ready to run."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from bot.core.cases import CaseKey, Variant
from bot.core.jobs.prepared import Prepared
from bot.core.migraphx.variables import KERNEL_CHECKS
from bot.core.names import ModelKind
from bot.core.records.case_list import Job
from bot.core.records.results import Override
from bot.core.system.files import MB
from bot.core.terms import BUILDING_STAGES, CALIBRATED, Stage
from bot.sources.fetch import Fetched
from bot.sweep.machine.runtimes import Runtime
from bot.sweep.verdict import Verdict

_BYTES_A_VALUE = 4
_LARGEST_SHARING = 16 * MB
_LARGE_GENERATED = 160_000
_SHARE_OF_CARD = 1 / 16  # the rest is for what it computes on the way, and for the libraries' workspaces
_LARGE_FOR_ANY_CARD = 100 * MB  # where the card's size is not known


@dataclass(frozen=True, kw_only=True)
class ReadyCase:
    urgency: int
    variant: Variant
    runtime: Runtime
    fetched: Fetched
    prepared: Prepared
    data: Path  # the folder of its inputs and right outputs
    override: Override
    job: Job
    fp16_tolerance: float | None = None  # in place of the settings', for a closer look
    environment: dict[str, str] = field(default_factory=dict)  # further variables, of a workaround
    asks_for_checks: bool = False  # the setting `gpu-checks`
    inner_outputs: tuple[str, ...] = ()  # of a part, that only our cut has made outputs
    needs_places: bool = False  # even of a known defect, since the model is being tested past it
    suspects: tuple[tuple[str, ...], ...] = ()  # see `Diagnose`

    @property
    def key(self) -> CaseKey:
        return CaseKey(self.fetched.model.name, self.variant, self.runtime.build.arch)

    @property
    def size(self) -> int:
        """About how many bytes its weights and its inputs take."""
        values = sum(math.prod(item.shape) for item in self.prepared.inputs)
        return self.fetched.model.size + values * _BYTES_A_VALUE

    @property
    def last_stage(self) -> Stage:
        """How far it can be taken. The CPU target would spend seconds on a large generated model, and show nothing."""
        traits = self.runtime.traits
        is_slow = traits.slow_by_design and not traits.is_emulated
        return "compile" if is_slow and self.kind == "generated" and self.size > _LARGE_GENERATED else traits.last_stage

    @property
    def needs_whole_gpu(self) -> bool:
        return self.runtime.traits.needs_gpu and self.size > _LARGEST_SHARING

    @property
    def checks(self) -> dict[str, str]:
        """The variables that turn on the checks in MIGraphX's kernels, which are too slow for a large case."""
        is_small_on_card = self.runtime.traits.needs_gpu and not self.needs_whole_gpu
        return KERNEL_CHECKS if self.asks_for_checks and is_small_on_card else {}

    @property
    def may_fill_card(self) -> bool:
        """Whether it is large enough to run out of the card's memory. A small model that does so shows a defect."""
        card = self.runtime.gpus[0].memory_bytes if self.runtime.gpus else 0
        return self.size >= (card * _SHARE_OF_CARD or _LARGE_FOR_ANY_CARD)

    @property
    def kind(self) -> ModelKind:
        return self.fetched.model.kind

    @property
    def is_tiny(self) -> bool:
        """Whether it is a model of our own, which takes milliseconds."""
        return self.kind != "real"

    def has_other_words(self, verdict: Verdict) -> bool:
        """Whether it is a stored reproducer whose error is none of its signature's. Only its node can tell more."""
        known = self.job.open_fingerprints.get(str(self.variant), ()) if self.kind == "reproducer" else ()
        return bool(known) and verdict.fingerprint_id not in known

    def needs_witness(self, verdict: Verdict) -> bool:
        """Whether the emulator could be the cause of the failure. MIGraphX's own errors and asserts speak for it."""
        is_silent = verdict.symptom in ("wrong", "crash") and verdict.stage not in BUILDING_STAGES
        return self.runtime.traits.is_emulated and is_silent

    def may_be_rounding(self, verdict: Verdict) -> bool:
        """Whether rounding could explain the failure. If so, it is the compiler's only once a node is shown wrong."""
        rounds = self.variant.precision != "fp32" or bool(self.prepared.grades)
        kinds = {finding.kind for finding in verdict.wrong}
        # In 8 bits, one outlier rounds all other values to zero.
        by_rounding = {"drift", "zeros", "non-finite"} if self.variant.precision in CALIBRATED else {"drift"}
        return rounds and bool(kinds) and kinds <= by_rounding
