"""Running the command line, with its wall time and its own peak memory."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

# The process reports its own peak: what `wait` returns would include its children's.
_MEASURED = """
import sys
from bot.cli.main import main
code = main(sys.argv[2:])
open(sys.argv[1], "w").write(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
sys.exit(code)
"""


class Measure(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:.0f} MB"


def triage(*words: object) -> Measure:
    with tempfile.NamedTemporaryFile("r") as peak:
        started = time.perf_counter()
        command = [sys.executable, "-c", _MEASURED, peak.name, *map(str, words)]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return Measure(time.perf_counter() - started, int(peak.read()) / 1024)


def results(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


@contextmanager
def work_folder(keep: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="migraphx-triage-bench-") as scratch:
        if keep:
            keep.mkdir(parents=True)
        yield keep or Path(scratch)
