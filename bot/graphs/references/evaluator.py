"""The second reference: onnx's own evaluator. It is plain Python, so it gets small models only, and a time limit."""

import math
import signal
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from onnx import ModelProto, NodeProto, version_converter

from bot.graphs.model.graph import (
    all_nodes,
    all_tensors,
    attribute,
    input_name,
    main_opset,
    tensor_type,
    with_own_weights,
)
from bot.graphs.references.contrib import evaluator_classes
from bot.graphs.references.onnx_runtime import ReferenceRefusedError

_MOST_WEIGHTS = 16_000_000
_MOST_SECONDS = 30
# Before this opset, it gives Softmax and others their present meaning, and runs BatchNormalization as in training.
_OLDEST_OPSET = 14
_OLDEST_DEQUANTIZE = 19  # It has no earlier DequantizeLinear.
# It ignores these attributes of the recurrent operators, and their sequence lengths.
_RECURRENT = {"LSTM", "GRU", "RNN"}
_IGNORED_ATTRIBUTES = {"activations", "activation_alpha", "activation_beta", "clip", "input_forget"}
_SEQUENCE_LENGTHS = 4
_LOOP_CONTROL_INPUTS = 2
# These come from what the evaluator lacks, or from its own bugs. Other errors are its verdict on the model.
_EVALUATOR_FAULTS = (NotImplementedError, ImportError, TypeError, AttributeError, LookupError, MemoryError)
_NO_IMPLEMENTATION = (
    "No implementation", "not implemented", "not supported", "Unable to find", "No registered", "Domain ",
)  # fmt: skip


class NoOpinionError(ReferenceRefusedError):
    """The evaluator cannot run this model, which says nothing about the model."""


class _TimeIsUp(BaseException):
    """The time limit has passed. This is not an `Exception`, so that nothing inside the evaluator catches it."""


class Evaluator:
    """onnx's evaluator, as a `Runner`. `extra` names intermediate tensors to return beside the outputs."""

    def __init__(self, model: ModelProto, folder: Path, extra: Sequence[str] = ()) -> None:
        from onnx.reference import ReferenceEvaluator

        if sum(math.prod(tensor.dims) for tensor in all_tensors(model)) > _MOST_WEIGHTS:
            raise NoOpinionError("It is too large for onnx's evaluator.")
        if flawed := next(filter(_is_known_to_be_wrong, all_nodes(model)), None):
            raise NoOpinionError(f"onnx's evaluator gets this {flawed.op_type} wrong.")
        self._names = [*(item.name for item in model.graph.output), *extra]
        with _guarded(_MOST_SECONDS):
            self._evaluator = ReferenceEvaluator(upgraded(with_own_weights(model, folder)), new_ops=evaluator_classes())

    def run(self, feeds: Mapping[str, Any], seconds: float = _MOST_SECONDS) -> dict[str, Any]:
        with _guarded(min(seconds, _MOST_SECONDS)):
            results = self._evaluator.run(None, dict(feeds), intermediate=True)
        assert isinstance(results, dict)
        return {name: _as_data(results[name]) for name in self._names if name in results}

    def failed_at(self, error: str) -> int:
        """Always -1, since the evaluator's errors name no node."""
        return -1

    def widths_at(self, position: int, feeds: Mapping[str, Any]) -> list[int]:
        return []


@cache
def load_operators() -> None:
    from onnx.reference.ops import load_op

    load_op("", "Abs")  # its first call builds the table of all operators


def _is_known_to_be_wrong(node: NodeProto) -> bool:
    if node.op_type == "Loop":  # it joins the rows of a scan output, which stacks them only if they are vectors
        scanned = attribute(node, "body").output[1 + max(len(node.input) - _LOOP_CONTROL_INPUTS, 0) :]
        return any(len(tensor_type(item).shape.dim) != 1 for item in scanned)
    if node.op_type not in _RECURRENT:
        return False
    return bool(input_name(node, _SEQUENCE_LENGTHS)) or any(item.name in _IGNORED_ATTRIBUTES for item in node.attribute)


def upgraded(model: ModelProto) -> ModelProto:
    """Convert an old model to an opset that the evaluator gets right. Raises NotImplementedError if that fails."""
    dequantizes = any(node.op_type == "DequantizeLinear" for node in all_nodes(model))
    oldest = _OLDEST_DEQUANTIZE if dequantizes else _OLDEST_OPSET
    if not 0 < main_opset(model) < oldest:
        return model
    try:
        return version_converter.convert_version(model, oldest)
    except Exception as error:  # The converter raises whatever its C++ does.
        raise NotImplementedError(f"Its opset cannot be converted: {error}") from error


def _as_data(result: Any) -> Any:
    return result if result is None or isinstance(result, list) else np.asarray(result)


@contextmanager
def _guarded(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> NoReturn:
        raise _TimeIsUp

    previous = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            yield
    except _TimeIsUp:
        raise NoOpinionError("onnx's evaluator ran out of time.") from None
    except Exception as error:  # The evaluator raises whatever NumPy does.
        lacks_it = isinstance(error, _EVALUATOR_FAULTS) or any(words in str(error) for words in _NO_IMPLEMENTATION)
        raise (NoOpinionError if lacks_it else ReferenceRefusedError)(str(error)) from error
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
