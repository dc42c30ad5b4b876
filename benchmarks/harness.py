"""Running the command line, with its wall time and its own peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from bot.core.system.files import cache_folder

FIRST_RELEASE = "beaf448"
SECOND_RELEASE = "3b1ce92"
REF = ("--backend", "migraphx-ref")
# The process reports its own peak: what `wait` returns would include its children's.
_MEASURED = """
import sys
from bot.cli.main import main
try:
    sys.exit(main(sys.argv[2:]))
finally:
    open(sys.argv[1], "w").write(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


class Measure(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:.0f} MB"


def _environment_of(release: str) -> dict[str, str]:
    """Unpack an earlier commit into the working folder, with a cache of its own that shares only MIGraphX."""
    folder = Path(release).absolute()
    if not folder.exists():
        (folder / "cache").mkdir(parents=True)
        (folder / "cache/migraphx").symlink_to(cache_folder() / "migraphx")
        archive = subprocess.check_output(["git", "-C", Path(__file__).parents[1], "archive", release])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return {"PYTHONPATH": str(folder), "MIGRAPHX_TRIAGE_CACHE": str(folder / "cache")}


def triage(*words: object, output: Path = Path(os.devnull), release: str = "") -> Measure:
    """Run the command line of this checkout, or of the commit `release`."""
    environment = os.environ | (_environment_of(release) if release else {})
    with tempfile.NamedTemporaryFile("r") as peak, output.open("w") as printed:
        started = time.perf_counter()
        command = [sys.executable, "-c", _MEASURED, peak.name, *map(str, words)]
        subprocess.run(command, stdout=printed, env=environment, check=True)
        return Measure(time.perf_counter() - started, int(peak.read()) / 1024)


def results(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
