"""The ways to start a backend's worker on this machine."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from bot.backends import c_compiler, debian, no_card, rocm
from bot.backends.emulator import building
from bot.backends.machine import Gpu
from bot.core.backends import BACKENDS, OPTIMIZER, Traits
from bot.core.settings.schema import RuntimeSettings, Settings
from bot.process.fork_server import Launch
from bot.process.workspace import Workspace

_WORKER = "bot.backends.worker"
# MIGraphX's pattern matchers spend a third of a compile in malloc. This keeps freed memory at hand.
_QUICK_MALLOC = "glibc.malloc.tcache_count=10000:glibc.malloc.trim_threshold=268435456:glibc.malloc.top_pad=4194304"


class BuildLaunch(NamedTuple):
    launch: Launch
    commit: str  # of the build, where that is known from outside it


def launches_for(workspace: Workspace, traits: Traits, arch: str) -> Iterator[BuildLaunch]:
    """Yield each way to start each build, best first. `arch` counts only for a backend with no card."""
    ways = _ways_without_card(workspace, traits, arch) if traits.takes_arch else [{}]
    if traits.takes_arch or traits is OPTIMIZER:
        ways = [way | {"GLIBC_TUNABLES": _QUICK_MALLOC} for way in ways]
    for build in _builds(workspace, traits):
        for way in ways:
            yield build._replace(launch=replace(build.launch, env={**build.launch.env, **way}))


def _ways_without_card(workspace: Workspace, traits: Traits, arch: str) -> list[dict[str, str]]:
    """List the environments for compiling with no card: cross-compiling, which MIOpen defeats, then the stand-in."""
    env = {no_card.ARCH: arch}
    if traits.is_emulated:
        return [env | building.variables(workspace.cache) | {no_card.STAND_IN: str(building.library(workspace.cache))}]
    if workspace.settings.skip_kernels:
        env[no_card.SKIP_KERNELS] = "1"
    if not c_compiler.is_installed() and not workspace.settings.skip_kernels:
        return [env | {no_card.MAY_CROSS_COMPILE: "1"}]
    env[no_card.STAND_IN] = str(c_compiler.stand_in(workspace.cache))
    return [env | {no_card.MAY_CROSS_COMPILE: "1"}, env]


def _builds(workspace: Workspace, traits: Traits) -> Iterator[BuildLaunch]:
    """Yield the builds, best first: a named prefix alone, or else the loader's own, ROCm's, and then Debian's."""
    chosen = workspace.settings.runtimes.get(traits.name, RuntimeSettings())
    python = os.path.expanduser(chosen.python) or sys.executable  # noqa: PTH111  (a bare name is looked up on PATH)

    def under(prefix: Path | None) -> Launch:
        arguments = (traits.name, str(prefix or ""))
        return Launch(module=_WORKER, arguments=arguments, python=(python,), env=_environment(chosen, prefix))

    prefix = named_prefix(workspace, traits)
    if prefix and _launcher(prefix).exists():
        yield _through_launcher(under(prefix), prefix, chosen)
        return
    yield BuildLaunch(launch=under(prefix), commit=chosen.commit)
    if prefix or not traits.part:
        return
    for packaged in rocm.migraphx_prefixes():
        yield BuildLaunch(launch=under(packaged), commit=chosen.commit)
    installed = debian.folder_in(workspace.cache)
    if traits.in_debian_build and _launcher(installed).exists():
        yield _through_launcher(under(None), installed, chosen)


def on_gpu(launch: Launch, gpu: Gpu | None) -> Launch:
    if gpu is None:
        return launch
    return replace(launch, env={**launch.env, **gpu.environment})


def named_prefix(workspace: Workspace, traits: Traits) -> Path | None:
    prefix = workspace.settings.runtimes.get(traits.name, RuntimeSettings()).prefix
    if not prefix and traits.is_migraphx:
        prefix = os.environ.get("MIGRAPHX_TRIAGE_PREFIX", "")
    return Path(prefix).expanduser().absolute() if prefix else None


def with_build(settings: Settings, build: RuntimeSettings) -> Settings:
    """Return the settings under which every backend that runs MIGraphX uses the build's prefix and commit."""
    runtimes = dict(settings.runtimes)
    for name, traits in BACKENDS.items():
        if traits.part:
            chosen = runtimes.get(name, RuntimeSettings())
            env = {key: value for key, value in chosen.env.items() if not _leads_to(str(value), chosen.prefix)}
            runtimes[name] = msgspec.structs.replace(chosen, prefix=build.prefix, commit=build.commit, env=env)
    return msgspec.structs.replace(settings, runtimes=runtimes)


def _leads_to(value: str, prefix: str) -> bool:
    """Whether a variable names the usual build's folder, and so would load that in place of another."""
    return bool(prefix) and any(Path(entry).is_relative_to(prefix) for entry in value.split(":"))


def _environment(chosen: RuntimeSettings, prefix: Path | None) -> dict[str, str]:
    env = {name: str(value) for name, value in chosen.env.items()}
    if prefix:
        own = [prefix / "lib", prefix / "lib/migraphx/lib", *rocm.core_libraries(prefix)]
        folders = [*map(str, own), os.environ.get("LD_LIBRARY_PATH")]
        env.setdefault("LD_LIBRARY_PATH", ":".join(filter(None, folders)))
    return env


def _launcher(prefix: Path) -> Path:
    return prefix / "bin/with-migraphx"


def _through_launcher(plain: Launch, prefix: Path, chosen: RuntimeSettings) -> BuildLaunch:
    backend, _ = plain.arguments
    launch = replace(plain, arguments=(backend, str(prefix)), python=(str(_launcher(prefix)), *plain.python))
    package = debian.installed(prefix)
    tag = package.tag if package else ""
    return BuildLaunch(launch=launch, commit=chosen.commit or tag)
