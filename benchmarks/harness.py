"""Running the command line, with its wall time and its own peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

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


def triage(*words: object, output: Path = Path(os.devnull)) -> Measure:
    with tempfile.NamedTemporaryFile("r") as peak, output.open("w") as printed:
        started = time.perf_counter()
        command = [sys.executable, "-c", _MEASURED, peak.name, *map(str, words)]
        subprocess.run(command, stdout=printed, check=True)
        return Measure(time.perf_counter() - started, int(peak.read()) / 1024)


def results(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
