"""`install-ref`: fetch Debian's MIGraphX into the user's cache."""

from dataclasses import dataclass

from bot.cli.shared.debian_build import debian_folder, install
from bot.core.backends import DEBIAN_GPU_BACKENDS
from bot.core.system.console import say
from bot.signatures.titles import listed


@dataclass(frozen=True, kw_only=True)
class InstallRefArguments:
    driver: bool
    gpu: bool
    force: bool


def main(arguments: InstallRefArguments) -> int:
    present, builds = install(driver=arguments.driver, gpu=arguments.gpu, force=arguments.force)
    folder = debian_folder()
    say(f"{builds[0].label}, Debian's package {present.package}, is in {folder} and passes the known-good model.")
    if arguments.gpu:
        say(f"{listed(DEBIAN_GPU_BACKENDS)} work too.")
    if present.driver or present.gpu:
        say(f'For migraphx-driver, add {folder / "bin"} to PATH, or run: eval "$(migraphx-triage shellenv)"')
    return 0
