"""`install-ref`: fetch Debian's MIGraphX into the user's cache."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from bot.backends import debian
from bot.core.backends import DEBIAN_BACKEND, DEBIAN_GPU_BACKENDS
from bot.core.records.results import Build
from bot.core.settings.schema import RuntimeSettings, Settings
from bot.core.system.console import say
from bot.core.system.files import cache_folder, locked
from bot.process.workspace import open_workspace
from bot.signatures.titles import listed
from bot.sweep.machine.runtimes import open_runtimes


@dataclass(frozen=True, kw_only=True)
class InstallRefArguments:
    driver: bool
    gpu: bool
    force: bool


def main(arguments: InstallRefArguments) -> int:
    folder = cache_folder() / "migraphx"
    with locked(cache_folder() / "migraphx.lock"):
        present = debian.installed(folder)
        wanted = debian.Installed(
            package="",
            driver=arguments.driver or bool(present and present.driver),
            gpu=arguments.gpu or bool(present and present.gpu),
        )
        if present is None or arguments.force or _lacks(present, wanted):
            present, builds = _install(folder, wanted)
        else:
            builds = _verify(folder, gpu=arguments.gpu)
    say(f"{builds[0].label}, Debian's package {present.package}, is in {folder} and passes the known-good model.")
    if arguments.gpu:
        say(f"{listed(DEBIAN_GPU_BACKENDS)} work too.")
    if present.driver or present.gpu:
        say(f"For migraphx-driver, add {folder / 'bin'} to PATH.")
    return 0


def _lacks(present: debian.Installed, wanted: debian.Installed) -> bool:
    """Whether a wanted part is not installed. The whole driver includes all that --gpu brings."""
    return not present.driver and (wanted.driver or (wanted.gpu and not present.gpu))


def _install(folder: Path, wanted: debian.Installed) -> tuple[debian.Installed, list[Build]]:
    """Fetch and verify a new copy. The installed one stays until its replacement is known to work."""
    say("Fetching MIGraphX from Debian sid.")
    draft = folder.with_name("migraphx.new")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        installed = debian.unpack(draft, driver=wanted.driver, gpu=wanted.gpu)
        builds = _verify(draft, gpu=wanted.gpu)
        if folder.is_symlink():  # what it points to may serve another cache
            folder.unlink()
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return installed, builds


def _verify(folder: Path, *, gpu: bool) -> list[Build]:
    backends = [DEBIAN_BACKEND, *DEBIAN_GPU_BACKENDS] if gpu else [DEBIAN_BACKEND]
    settings = Settings(runtimes=dict.fromkeys(backends, RuntimeSettings(prefix=str(folder))))
    with open_workspace(settings) as workspace:
        runtimes, _ = open_runtimes(workspace, backends)
        return [runtime.build for runtime in runtimes]
