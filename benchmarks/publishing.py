"""`publish` into a folder of issues: its time, its memory, and the size of what it stores."""

import hashlib
import subprocess
from datetime import datetime, timezone
from pathlib import Path

from benchmarks.harness import FIRST_RELEASE, Measure, triage
from bot.core.system.files import MB, tree_files
from tests.rigs.story import PASS, build, lacks, write_results

INPUTS = [{"name": "ids", "type": "int64", "shape": [2, 16], "origins": ["name", "name"], "values": "indices"}]


def outcomes(count: int, signatures: int) -> dict[str, dict[str, object]]:
    """Half of them fail. Each model has hashes of its own, as real ones do."""
    night = {}
    for index in range(count):
        hashed = hashlib.sha256(str(index).encode()).hexdigest()
        own = {"revision": hashed[:40], "digest": hashed[:16], "inputs_digest": hashed[-16:], "inputs": INPUTS}
        outcome = lacks(f"Op{index // 2 % signatures}") if index % 2 else PASS
        night[f"acme/net-{index}/model.onnx"] = outcome | own
    return night


def publish(name: str, night: dict[str, dict[str, object]], minor: int, *more: object, release: str = "") -> Measure:
    number = len(list(Path().glob(f"{name}-night-*")))
    folder = write_results(Path(f"{name}-night-{number}"), night, datetime.now(timezone.utc), build(minor))
    return triage("publish", folder, "--issues-dir", f"{name}-issues", *more, release=release)


def large_sweeps() -> None:
    for count, signatures in ((10_000, 100), (100_000, 1000)):
        night = outcomes(count, signatures)
        for which, minor in (("first", 14), ("next", 15)):
            measure = publish(str(count), night, minor, "--report", "report.html")
            print(f"{count:,} results, half failing, {signatures:,} signatures, {which} night: {measure}")
        sizes = [file.stat().st_size / MB for file in tree_files(Path(f"{count}-issues/.state"))]
        print(f"  the ledger: {sum(sizes):.0f} MB, of which the largest file has {max(sizes):.1f} MB")
        measure = publish(f"{count}-released", night, 14, release=FIRST_RELEASE)
        print(f"  {FIRST_RELEASE}, first night, with no report: {measure}")


def older_build() -> None:
    names = [f"net-{index}" for index in range(2000)]
    first = publish("older", dict.fromkeys(names, lacks("Foo")), 14)
    publish("older", dict.fromkeys(names, PASS), 15)
    again = publish("older", dict.fromkeys(names, lacks("Foo")), 14)
    print(f"2,000 cases fail: {first}; and again on that build, after a fix in a newer one: {again}")


def branch() -> None:
    subprocess.run(["git", "init", "--quiet", "--bare", "state.git"], check=True)
    night = outcomes(2000, 100)
    sizes = []
    for minor in range(20, 50):
        publish("branch", night, minor, "--state", "state.git")
        packed = subprocess.check_output(["git", "-C", "state.git", "bundle", "create", "-q", "-", "--all"])
        sizes.append(len(packed) / MB)
    print(f"a clone of the branch over 30 nights of 2,000 cases: at most {max(sizes):.1f} MB")


def main() -> None:
    large_sweeps()
    older_build()
    branch()
