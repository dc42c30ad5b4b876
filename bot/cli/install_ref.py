"""`install-ref`: fetch Debian's MIGraphX for the CPU into the user's cache."""

import shutil
from argparse import Namespace
from pathlib import Path

from bot.backends import debian
from bot.core.config import Runtime, Settings
from bot.core.console import say
from bot.core.files import cache_folder
from bot.core.records import Build
from bot.process.workspace import Workshop, locked
from bot.sweep.runtimes import open_runtime


def _verify(folder: Path) -> Build:
    with Workshop(Settings(runtimes={"migraphx-ref": Runtime(prefix=str(folder))})) as workshop:
        return open_runtime(workshop, "migraphx-ref").build


def main(arguments: Namespace) -> int:
    folder = cache_folder() / "migraphx"
    with locked(cache_folder() / "migraphx.lock"):
        present = debian.installed(folder)
        if present is None or arguments.force or (arguments.driver and not present.driver):
            say("Fetching MIGraphX from Debian sid.")
            draft = folder.with_name("migraphx.new")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            try:
                present = debian.unpack(draft, driver=arguments.driver or bool(present and present.driver))
                _verify(draft)  # what is installed stays until its replacement is known to work
                shutil.rmtree(folder, ignore_errors=True)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        build = _verify(folder)
    say(f"{build.label}, Debian's package {present.package}, is in {folder} and passes the known-good model.")
    if present.driver:
        say(f"For migraphx-driver, add {folder / 'bin'} to PATH.")
    return 0
