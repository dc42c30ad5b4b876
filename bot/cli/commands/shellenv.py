"""`shellenv`: print the line that puts the programs of pasted commands on PATH."""

import shlex
import shutil
import sys
import sysconfig
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from bot.backends import debian
from bot.cli.shared.debian_build import debian_folder, find_program, install
from bot.core.errors import TriageError
from bot.core.system.console import say

_DRIVER = "migraphx-driver"


@dataclass(frozen=True, kw_only=True)
class ShellenvArguments:
    pass


def main(arguments: ShellenvArguments) -> int:
    if find_program(_DRIVER) is None and debian.installed(debian_folder()):  # plain `install-ref` leaves it out
        with redirect_stdout(sys.stderr):
            say(f"Adding {_DRIVER} to the build that install-ref brought. That is about 100 MB.")
            install(gpu=True)
    driver = find_program(_DRIVER)
    if driver is None:
        raise TriageError(f"There is no {_DRIVER} here. `migraphx-triage install-ref --gpu` brings one.")
    folders = ['"$PATH"']
    if shutil.which(_DRIVER) != driver:
        folders.insert(0, shlex.quote(str(Path(driver).absolute().parent)))
    if shutil.which("hf") is None:  # it is installed beside the bot
        folders.append(shlex.quote(sysconfig.get_path("scripts")))
    print(f"export PATH={':'.join(folders)}")
    return 0
