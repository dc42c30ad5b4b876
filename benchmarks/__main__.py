"""Runs the named benchmarks, or all of them. docs/benchmarks.md has their methods and figures."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

NAMES = (
    "operators",
    "nightly",
    "memory",
    "clustering",
    "publishing",
    "models",
    "rest",
    "families",
    "no_card",
    "emulated",
    "planted",
    "rounding",
    "tracker",
    "generated",
)


def main(names: list[str]) -> None:
    if unknown := set(names) - set(NAMES):
        sys.exit(f"No benchmark is called {', '.join(sorted(unknown))}. Choose from: {', '.join(NAMES)}.")
    for name in names or NAMES:
        benchmark = importlib.import_module(f"benchmarks.{name}")
        print(f"\n## {name}: {benchmark.__doc__}\n", flush=True)
        # In a folder of its own, where no settings file is found.
        with tempfile.TemporaryDirectory(prefix="migraphx-triage-bench-") as work:
            os.chdir(work)
            benchmark.main()
            os.chdir(Path(__file__).parent)


sys.stdout.reconfigure(line_buffering=True)
main(sys.argv[1:])
