"""Writes NNSmith's models into a folder. It runs under a Python that has NNSmith and PyTorch, and not the bot."""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from nnsmith.graph_gen import model_gen
from nnsmith.materialize import Model
from nnsmith.narrow_spec import auto_opset
from nnsmith.util import set_seed

NODES = 5
ELEMENTS = 1500


def main(folder: Path, first: int, count: int) -> None:
    torch.onnx.export = partial(torch.onnx.export, dynamo=False)  # the exporter that NNSmith was written for
    kind = Model.init("onnx")
    kind.add_seed_setter()
    operators = auto_opset(kind)
    started = time.process_time()
    for seed in range(first, first + count):
        set_seed(seed)
        try:
            graph = model_gen(opset=operators, seed=seed, max_nodes=NODES, max_elem_per_tensor=ELEMENTS)
            model = kind.from_gir(graph.make_concrete())
            model.refine_weights()
            inputs = model.make_oracle().input
        except Exception as error:  # it raises whatever its solver and PyTorch do
            print(f"seed {seed}: {type(error).__name__}", file=sys.stderr)
            continue
        data = folder / str(seed) / "test_data_set_0"
        data.mkdir(parents=True)
        onnx.save(model.native_model, data.parent / "model.onnx")
        for number, item in enumerate(model.native_model.graph.input):
            onnx.save_tensor(onnx.numpy_helper.from_array(np.asarray(inputs[item.name])), data / f"input_{number}.pb")
    print(f"NNSmith: {count / (time.process_time() - started):.1f} models a second")


main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
