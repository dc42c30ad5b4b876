"""Installing Debian's MIGraphX into the cache, and proving that it works."""

import os
import shutil
from pathlib import Path

from bot.backends import debian, rocm
from bot.core.backends import DEBIAN_BACKEND, DEBIAN_GPU_BACKENDS
from bot.core.records.results import Build
from bot.core.settings.schema import RuntimeSettings, Settings
from bot.core.system.console import say
from bot.core.system.files import cache_folder, locked
from bot.process.workspace import open_workspace
from bot.sweep.machine.runtimes import open_runtimes


def debian_folder() -> Path:
    return debian.folder_in(cache_folder())


def install(*, driver: bool = False, gpu: bool = False, force: bool = False) -> tuple[debian.Installed, list[Build]]:
    """Install what is wanted and not there yet. Returns what is installed, and the build of each backend."""
    folder = debian_folder()
    with locked(cache_folder() / "migraphx.lock"):
        present = debian.installed(folder)
        wanted = debian.Installed(
            package="", driver=driver or bool(present and present.driver), gpu=gpu or bool(present and present.gpu)
        )
        if present is None or force or _lacks(present, wanted):
            return _install(folder, wanted)
        return present, _verify(folder, gpu=gpu)


def find_program(name: str) -> str | None:
    """Find a program: under the named prefix, on PATH, where ROCm puts it, or in Debian's build."""
    prefix = os.environ.get("MIGRAPHX_TRIAGE_PREFIX")
    of_rocm = [str(folder / "bin") for folder in (*rocm.migraphx_prefixes(), rocm.named_core())]
    folders = [prefix and f"{prefix}/bin", os.environ.get("PATH"), *of_rocm, str(debian_folder() / "bin")]
    return shutil.which(name, path=os.pathsep.join(filter(None, folders)))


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
