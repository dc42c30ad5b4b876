"""The coordinator's peak memory, with many cases and with one large model."""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx

from benchmarks.harness import REF, results, triage
from tests.rigs import models

ROWS, WIDTH = 600_000, 1024


def large_model() -> Path:
    model = models.parse(f"(int64[2,8] ids) => (float[2,8,{WIDTH}] y) {{ y = Gather(table, ids) }}")
    table = model.graph.initializer.add(name="table", data_type=onnx.TensorProto.FLOAT, dims=(ROWS, WIDTH))
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="weights.bin")
    Path("large").mkdir()
    Path("large/model.onnx").write_bytes(model.SerializeToString())
    random = np.random.default_rng(0)
    with Path("large/weights.bin").open("wb") as stream:
        for _ in range(ROWS // 1000):
            stream.write(random.random((1000, WIDTH), np.float32).tobytes())
    return Path("large")


def main() -> None:
    measure = triage("sweep", large_model(), *REF, "--fresh", "--out", "one")
    (result,) = results(Path("one"))
    print(f"a model of {result['size'] / 1e9:.1f} GB: {result['status']}, {measure}")
    backends = (*REF, "--backend", "ort-cpu")
    for index in range(5000):
        models.save(f"many/net-{index}.onnx", models.GOOD if index % 4 else models.UNKNOWN_OPERATOR)
    measure = triage("run", "many", *backends, "--precision", "fp32", "--precision", "fp16", "--fresh", "--out", "out")
    counts = Counter(result["status"] for result in results(Path("out")))
    print(f"run of {counts.total():,} cases: {dict(counts)}, {measure}")
