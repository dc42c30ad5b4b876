"""Measuring what rounding can do to a model: running the reference with each tensor nudged by one of its steps."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper

from bot.core.findings import Finding
from bot.core.terms import CALIBRATED, Precision
from bot.graphs.diagnose.excuses.overflow import FP16_MAX
from bot.graphs.model.editing import copy_of, rename
from bot.graphs.model.graph import is_float, reads, to_value
from bot.graphs.references.onnx_runtime import ReferenceRefusedError
from bot.graphs.references.specimen import Specimen, evaluate
from bot.tensors.compare import Leeway, compare
from bot.tensors.values import Array

FAR_BEYOND = 4  # times what rounding explains
_RUNS = 3
_STEPS = {"float16": 2**-10, "fp16": 2**-10, "bfloat16": 2**-7, "bf16": 2**-7, "fp8": 2**-4}  # as a share of the value
_INT8_MAX = 127
_UINT8_STEPS = 255
_LARGEST_EXACT_CONSTANT = 16  # values. Scales, exponents and bounds decide shapes and signs, so they stay as they are.
_ONLY_MOVES = re.compile(r"Reshape|Transpose|Concat|Slice|Split|Gather|(?:Uns|S)queeze|Flatten|Expand|Tile|Identity")
_PRODUCT = re.compile(
    r"MatMul|Gemm|Einsum|Conv|ConvTranspose|LSTM|GRU|RNN|Attention"
)  # what a quantizer puts in 8 bits
_REQUANTIZES = re.compile(r"QLinear\w+|QGemm")


def explained_errors(specimen: Specimen, precision: Precision, names: Sequence[str]) -> dict[str, float] | None:
    """The largest RMS error that rounding gave each of these tensors, or None if that cannot be measured."""
    errors = dict.fromkeys(names, 0.0)
    for seed in range(_RUNS) if names else ():
        model = _Nudger(specimen, precision, seed).model()
        try:
            nudged = evaluate(model, specimen.data.inputs, specimen.folder, only=names)
        except ReferenceRefusedError:
            return None
        for name in names:
            errors[name] = max(errors[name], _error(specimen.values[name], nudged.values[name]))
    return errors


def times_explained(findings: Iterable[Finding], explained: dict[str, float]) -> float:
    """How many times as large as rounding's the worst of these errors is."""
    ratios = [0.0]
    for finding in findings:
        allowed = explained.get(finding.output, 0)
        error = math.inf if finding.error is None else finding.error
        ratios.append(math.inf if not allowed else 1 if error == allowed else error / allowed)
    return max(ratios)


def _error(expected: Any, nudged: Any) -> float:
    has_floats = isinstance(expected, np.ndarray) and is_float(expected.dtype)
    finding = compare(to_value(expected), to_value(nudged), Leeway(tolerance=0, made_up=True, inexact=has_floats))
    if finding.error is None:
        return math.inf if finding.wrong else 0
    return finding.error


class _Nudger:
    """Copies a model, with nodes that add rounding's noise wherever this case rounds."""

    def __init__(self, specimen: Specimen, precision: Precision, seed: int) -> None:
        self._specimen = specimen
        self._precision = precision
        self._seed = seed
        self._nodes: list[NodeProto] = []

    def model(self) -> ModelProto:
        model = copy_of(self._specimen.model)
        producers = {name: node.op_type for node in model.graph.node for name in node.output}
        nudged: dict[str, str] = {}
        for node in map(copy_of, model.graph.node):
            for name in reads(node):
                if name not in nudged:
                    nudged[name] = self._as_stored(name, producers.get(name, ""))
            originals = list(node.input)
            rename(node, nudged)
            self._quantize_inputs(node, originals)
            self._nodes.append(node)
        del model.graph.node[:]
        model.graph.node.extend(self._nodes)
        return model

    def _as_stored(self, name: str, producer: str) -> str:
        """Nudge a tensor as storing it does: in 16 bits, or as the result of a product that is quantized again."""
        data = self._known(name)
        if data is None or _ONLY_MOVES.fullmatch(producer):
            return name
        if _REQUANTIZES.fullmatch(producer) and data.dtype.kind in "iu":
            limits = np.iinfo(data.dtype)
            moved = self._add("Floor", self._plus(self._cast(name, np.float32), low=-0.1, high=1.1))
            clipped = self._add("Min", self._add("Max", moved, self._constant(limits.min)), self._constant(limits.max))
            return self._cast(clipped, data.dtype)
        is_converted = data.dtype == np.float32 and self._precision not in CALIBRATED
        step = _STEPS.get(self._precision if is_converted else data.dtype.name)
        is_given = not producer and not is_converted  # it is the very same on both sides
        if step is None or is_given or _is_mask(data):
            return name
        moved = self._times(self._cast(name, np.float32), step)
        if is_converted and self._precision == "fp16" and np.abs(data).max() < FP16_MAX / 2:
            moved = self._cast(moved, np.float16)  # tiny values are lost
        return self._cast(moved, data.dtype)

    def _quantize_inputs(self, node: NodeProto, originals: Sequence[str]) -> None:
        """Nudge what the node quantizes, or what a quantizer would before it."""
        is_quantized = self._precision in CALIBRATED and _PRODUCT.fullmatch(node.op_type)
        for position, name in enumerate(originals[:3] if is_quantized else originals[:1]):
            data = self._known(name)
            if data is None or not is_float(data.dtype):
                continue
            if step := self._own_step(node, originals, data):
                moved = self._plus(self._cast(node.input[position], np.float32), low=-step / 2, high=step / 2)
                node.input[position] = self._cast(moved, data.dtype)
            elif is_quantized and data.any():
                node.input[position] = self._cast(self._in_8_bits(node.input[position], data), data.dtype)

    def _own_step(self, node: NodeProto, originals: Sequence[str], data: Array) -> float:
        """The step by which the node itself quantizes its first input, or 0. Constants round alike everywhere."""
        if originals[0] in self._specimen.constants:
            return 0
        if node.op_type == "QuantizeLinear":
            step = np.abs(self._specimen.value(originals[1]).astype(np.float64)).mean()
        elif node.op_type.startswith("DynamicQuantize"):
            step = (max(float(data.max()), 0) - min(float(data.min()), 0)) / _UINT8_STEPS
        else:
            return 0
        return float(step) if math.isfinite(step) else 0

    def _in_8_bits(self, name: str, data: Array) -> str:
        wide = self._cast(name, np.float32)
        if self._precision == "fp8":
            return self._times(wide, _STEPS["fp8"])
        step = self._constant(np.abs(data[np.isfinite(data)]).max(initial=1e-30) / _INT8_MAX)
        return self._add("Mul", self._add("Floor", self._plus(self._add("Div", wide, step), low=0.3, high=0.7)), step)

    def _known(self, name: str) -> Array | None:
        """The tensor's values, unless it is empty, no tensor, or a small constant."""
        specimen = self._specimen
        data = specimen.value(name) if name in specimen.values or name in specimen.weights else None
        if not isinstance(data, np.ndarray) or not data.size:
            return None
        return None if name in specimen.constants and data.size <= _LARGEST_EXACT_CONSTANT else data

    def _times(self, name: str, step: float) -> str:
        return self._add("Mul", name, self._noise(name, low=1 - step, high=1 + step))

    def _plus(self, name: str, *, low: float, high: float) -> str:
        return self._add("Add", name, self._noise(name, low=low, high=high))

    def _noise(self, name: str, *, low: float, high: float) -> str:
        seed = float(len(self._nodes) * _RUNS + self._seed)
        return self._add("RandomUniformLike", name, low=float(low), high=float(high), seed=seed)

    def _cast(self, name: str, dtype: Any) -> str:
        return self._add("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _constant(self, number: float) -> str:
        return self._add("Constant", value=helper.make_tensor("", TensorProto.FLOAT, [], [float(number)]))

    def _add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"/nudge/{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], name=output, **attributes))
        return output


def _is_mask(data: Array) -> bool:
    """Whether it holds only 0, 1 and the values that stand for infinity. Any type holds those as they are meant."""
    magnitudes = np.abs(data.astype(np.float32))
    return bool(((magnitudes == 0) | (magnitudes == 1) | (magnitudes >= FP16_MAX)).all())
