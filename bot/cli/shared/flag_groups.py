"""The typed values of the flags that several commands share. Each command's own record extends these."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from bot.core.backends import Backend
from bot.core.settings.schema import ModelSettings, Settings
from bot.core.terms import Precision, Stage


@dataclass(frozen=True, kw_only=True)
class SettingsFlags:
    config: Path | None

    def override(self, settings: Settings) -> Settings:
        """Return the settings as these flags change them."""
        return settings


@dataclass(frozen=True, kw_only=True)
class LedgerFlags(SettingsFlags):
    repo: str | None
    issues_dir: Path | None
    state: str | None

    @property
    def names_ledger(self) -> bool:
        return bool(self.repo or self.issues_dir or self.state)


@dataclass(frozen=True, kw_only=True)
class PublishFlags(LedgerFlags):
    dry_run: bool
    fail_on_regression: bool


@dataclass(frozen=True, kw_only=True)
class TimeoutFlags(SettingsFlags):
    timeout: float | None

    def override(self, settings: Settings) -> Settings:
        return replace(settings, limits=replace(settings.limits, timeout=self.timeout or settings.limits.timeout))


@dataclass(frozen=True, kw_only=True)
class BaselineFlags(TimeoutFlags):
    baseline: str | None

    def override(self, settings: Settings) -> Settings:
        baseline = settings.baseline if self.baseline is None else self.baseline
        return replace(super().override(settings), baseline=baseline)


@dataclass(frozen=True, kw_only=True)
class LimitFlags(BaselineFlags):
    until: Stage
    no_diagnose: bool


@dataclass(frozen=True, kw_only=True)
class SweepFlags(LimitFlags):
    sources: Sequence[str]
    out: Path
    backend: Sequence[Backend] | None
    precision: Sequence[Precision] | None
    dynamic: bool
    arch: Sequence[str]
    jobs: int | None
    shard: tuple[int, int]
    fresh: bool

    def override(self, settings: Settings) -> Settings:
        return replace(super().override(settings), jobs=self.jobs or settings.jobs)


@dataclass(frozen=True, kw_only=True)
class VariantFlags:
    backend: Backend | None
    precision: Precision | None
    dynamic: bool
    arch: Sequence[str]  # only the last counts


@dataclass(frozen=True, kw_only=True)
class CaseFlags(VariantFlags, TimeoutFlags):
    model: str
    shape: Sequence[tuple[str, list[int]]]
    dim: Sequence[tuple[str, int]]
    value: Sequence[tuple[str, Any]]  # any JSON
    tolerance: float | None

    def override(self, settings: Settings) -> Settings:
        inputs = ModelSettings(
            match="*", dims=dict(self.dim), shapes=dict(self.shape), values=dict(self.value), tolerance=self.tolerance
        )
        return replace(super().override(settings), models=[*settings.models, inputs], jobs=1, archs=settings.archs[:1])
