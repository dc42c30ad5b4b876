"""`install-ref`: fetch Debian's MIGraphX for the CPU into the user's cache."""

import shutil
from argparse import Namespace
from pathlib import Path

from bot.backends import debian
from bot.core.backends import DEBIAN_BACKEND
from bot.core.config import RuntimeSettings, Settings
from bot.core.console import say
from bot.core.files import cache_folder
from bot.core.locks import locked
from bot.core.records import Build
from bot.process.workspace import open_workspace
from bot.sweep.runtimes import open_runtime


def main(arguments: Namespace) -> int:
    folder = cache_folder() / "migraphx"
    with locked(cache_folder() / "migraphx.lock"):
        present = debian.installed(folder)
        has_driver = present is not None and present.driver
        if present is None or arguments.force or (arguments.driver and not has_driver):
            present = _install(folder, driver=arguments.driver or has_driver)
        build = _verify(folder)
    say(f"{build.label}, Debian's package {present.package}, is in {folder} and passes the known-good model.")
    if present.driver:
        say(f"For migraphx-driver, add {folder / 'bin'} to PATH.")
    return 0


def _install(folder: Path, *, driver: bool) -> debian.Installed:
    """What is installed stays until its replacement is known to work."""
    say("Fetching MIGraphX from Debian sid.")
    draft = folder.with_name("migraphx.new")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        installed = debian.unpack(draft, driver=driver)
        _verify(draft)
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return installed


def _verify(folder: Path) -> Build:
    settings = Settings(runtimes={DEBIAN_BACKEND: RuntimeSettings(prefix=str(folder))})
    with open_workspace(settings) as workspace:
        return open_runtime(workspace, DEBIAN_BACKEND).build
