"""`publish` into a folder of issues, with a tenth of the results and with all of them."""

from datetime import datetime, timezone
from pathlib import Path

from benchmarks.harness import triage
from tests.rigs.story import PASS, build, lacks, write_results


def main() -> None:
    inputs = [{"name": "ids", "type": "int64", "shape": [2, 16], "origins": ["name", "name"], "values": "indices"}]
    for count, signatures in ((10_000, 100), (100_000, 1000)):
        outcomes = {
            f"acme/net-{index}/model.onnx": {
                **(lacks(f"Op{index // 2 % signatures}") if index % 2 else PASS),
                "inputs": inputs,
            }
            for index in range(count)
        }
        for night, minor in (("first", 14), ("next", 15)):
            folder = write_results(Path(f"{night}-{count}"), outcomes, datetime.now(timezone.utc), build(minor))
            measure = triage("publish", folder, "--issues-dir", f"issues-{count}")
            print(f"{count:,} results, half failing, {signatures:,} signatures, {night} night: {measure}")
