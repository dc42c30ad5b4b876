"""ONNX Runtime's own operators in NumPy, from its documentation, so that they too have a second reference.

Each function takes the node's inputs and attributes. One that it does not name is a TypeError, and so no opinion.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bot.core.migraphx.namesakes import MICROSOFT
from bot.tensors.values import Array

_erf = np.vectorize(math.erf, otypes=[np.float64])
_MASKED = -10000.0
_EPSILON = 1e-12  # of the normalizations that skip
_NIBBLE = 4
_MIDDLE_OF_A_NIBBLE = 8


def _supports(condition: object) -> None:
    if not condition:
        raise NotImplementedError("This form of the operator is not implemented.")


def _plus(x: Array, bias: Array | None) -> Array:
    return x if bias is None else x + bias


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _gelu(x: Array, bias: Array | None = None) -> Any:
    x = _plus(x, bias)
    return x * (1 + _erf(x / math.sqrt(2))) / 2


def _fast_gelu(x: Array, bias: Array | None = None) -> Any:
    x = _plus(x, bias)
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def _quick_gelu(x: Array, *, alpha: float = 1.702) -> Any:
    return x * _sigmoid(alpha * x)


def _rms_normalization(x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Any:
    axes = tuple(range(axis % x.ndim, x.ndim))
    return x / np.sqrt(np.mean(x * x, axis=axes, keepdims=True) + epsilon) * scale


def _skip_rms_normalization(
    x: Array, skip: Array, scale: Array, bias: Array | None = None, *, epsilon: float = _EPSILON
) -> Any:
    return _rms_normalization(_plus(x + skip, bias), scale, epsilon=epsilon)


def _skip_normalization(
    x: Array,
    skip: Array,
    scale: Array,
    shift: Array | None = None,
    bias: Array | None = None,
    *,
    epsilon: float = _EPSILON,
) -> Any:
    total = _plus(x + skip, bias)
    return _plus(_rms_normalization(total - total.mean(axis=-1, keepdims=True), scale, epsilon=epsilon), shift)


def _split_heads(x: Array, heads: int) -> Array:
    """From batch, length and width to batch, heads, length and depth."""
    return x.reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3)


def _join_heads(x: Array) -> Array:
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], -1)


def _rotated(x: Array, positions: Array, cosines: Array, sines: Array, interleaved: int) -> Array:
    half = cosines.shape[-1]
    cosine, sine = (table[positions][:, None] for table in (cosines, sines))
    first = np.s_[..., 0 : 2 * half : 2] if interleaved else np.s_[..., :half]
    second = np.s_[..., 1 : 2 * half : 2] if interleaved else np.s_[..., half : 2 * half]
    result = x.copy()
    result[first] = x[first] * cosine - x[second] * sine
    result[second] = x[second] * cosine + x[first] * sine
    return result


def _rotary_embedding(
    x: Array,
    positions: Array,
    cosines: Array,
    sines: Array,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Array:
    _supports(rotary_embedding_dim in (0, 2 * cosines.shape[-1]))
    heads = x if x.ndim == 4 else _split_heads(x, num_heads or x.shape[-1] // (2 * cosines.shape[-1]))
    if positions.ndim < 2:  # the position of the first token
        positions = positions.reshape(1, 1) + np.arange(heads.shape[2])
    result = _rotated(heads, positions, cosines, sines, interleaved)
    return result if x.ndim == 4 else _join_heads(result)


def _attend(query: Array, key: Array, value: Array, *, scale: float, added: Any) -> Array:
    scores = query @ key.swapaxes(-1, -2) * (scale or 1 / math.sqrt(query.shape[-1])) + added
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return _join_heads(weights / weights.sum(axis=-1, keepdims=True) @ value)


def _multi_head_attention(
    query: Array,
    key: Array,
    value: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    added: Array | None = None,
    *,
    num_heads: int,
    scale: float = 0,
    unidirectional: int = 0,
) -> Array:
    _supports(np.ndim(query) == np.ndim(key) == np.ndim(value) == 3)
    if bias is not None:
        width = query.shape[-1]
        query, key, value = query + bias[:width], key + bias[width : 2 * width], value + bias[2 * width :]
    length, keys = query.shape[1], key.shape[1]
    offsets = _plus(np.zeros((length, keys)), added)
    if mask is not None:
        _supports(mask.shape == key.shape[:2])
        offsets = offsets + np.where(mask[:, None, None] > 0, 0, _MASKED)
    if unidirectional:
        _supports(length == keys)
        offsets = np.where(np.tri(length, dtype=bool), offsets, -np.inf)
    return _attend(*(_split_heads(part, num_heads) for part in (query, key, value)), scale=scale, added=offsets)


def _attention(
    x: Array, weights: Array, bias: Array | None = None, mask: Array | None = None, **attributes: Any
) -> Array:
    query, key, value = np.split(_plus(x @ weights, bias), 3, axis=-1)
    return _multi_head_attention(query, key, value, None, mask, **attributes)


def _group_query_attention(
    query: Array,
    key: Array | None,
    value: Array | None,
    past_keys: Array,
    past_values: Array,
    last_indices: Array,
    total: Array,
    cosines: Any = None,
    sines: Any = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0,
) -> tuple[Array, ...]:
    """Attend with caches that have room for the new tokens, in a batch whose rows are equally long."""
    end = int(total.item())
    _supports(np.ndim(past_keys) == 4 and end <= past_keys.shape[2] and np.all(last_indices == end - 1))
    depth = past_keys.shape[-1]
    if key is None or value is None:
        query, key, value = np.split(query, [num_heads * depth, (num_heads + kv_num_heads) * depth], axis=-1)
    query, key, value = (_split_heads(part, part.shape[-1] // depth) for part in (query, key, value))
    start = end - query.shape[2]
    positions = np.arange(start, end)
    if do_rotary:
        query, key = (_rotated(part, positions[None], cosines, sines, rotary_interleaved) for part in (query, key))
    keys, values = past_keys.copy(), past_values.copy()
    keys[:, :, start:end] = key
    values[:, :, start:end] = value
    causal = np.where(np.arange(end) <= positions[:, None], 0, -np.inf)
    shared = (np.repeat(cache[:, :, :end], num_heads // kv_num_heads, axis=1) for cache in (keys, values))
    return _attend(query, *shared, scale=scale, added=causal), keys, values


def _nibbles(packed: Array) -> Array:
    """Unpack the last axis, whose bytes each hold two numbers, the lower half first."""
    halves = np.stack([packed % 2**_NIBBLE, packed >> _NIBBLE], axis=-1)
    return halves.reshape(*packed.shape[:-1], -1).astype(np.float64)


def _matmul_n_bits(
    x: Array,
    packed: Array,
    scales: Array,
    zero_points: Array | None = None,
    groups: None = None,
    bias: Array | None = None,
    *,
    K: int,
    N: int,
    bits: int = _NIBBLE,
    block_size: int,
) -> Array:
    _supports(bits == _NIBBLE and groups is None and (zero_points is None or zero_points.dtype == np.uint8))
    numbers = _nibbles(packed).reshape(N, -1, block_size)
    blocks = numbers.shape[1]
    zeros: Any = _MIDDLE_OF_A_NIBBLE
    if zero_points is not None:
        zeros = _nibbles(zero_points.reshape(N, -1))[:, :blocks, None]
    weights = ((numbers - zeros) * scales.reshape(N, blocks, 1)).reshape(N, -1)[:, :K]
    return _plus(x @ weights.T, bias)


def _real(x: Array, scale: Array, zero_point: Array | None = None) -> Any:
    return (x.astype(np.float64) - (0 if zero_point is None else zero_point)) * scale


def _quantized(x: Array, scale: Array, zero_point: Array) -> Any:
    limits = np.iinfo(zero_point.dtype)
    return np.clip(np.rint(x / scale) + zero_point, limits.min, limits.max).astype(zero_point.dtype)


def _linear(function: Callable[..., Any], operands: int = 1) -> Callable[..., Any]:
    """Make the quantized form of a function. Each operand has a scale and a zero point, and then the result has."""

    def quantized_form(*inputs: Array, **attributes: Any) -> Any:
        reals = [_real(*inputs[3 * place : 3 * place + 3]) for place in range(operands)]
        return _quantized(function(*reals, **attributes), *inputs[3 * operands :])

    return quantized_form


def _linear_concat(scale: Array, zero_point: Array, *parts: Array, axis: int) -> Any:
    reals = [_real(*parts[start : start + 3]) for start in range(0, len(parts), 3)]
    return _quantized(np.concatenate(reals, axis), scale, zero_point)


def _global_average(x: Array, *, channels_last: int = 0) -> Any:
    axes = range(1, x.ndim - 1) if channels_last else range(2, x.ndim)
    return x.mean(axis=tuple(axes), keepdims=True)


def _average_pool(x: Array, *, kernel_shape: list[int], strides: Sequence[int] = ()) -> Any:
    windows = sliding_window_view(x, (1, 1, *kernel_shape))
    strided = windows[(slice(None), slice(None), *(slice(None, None, stride) for stride in strides))]
    return strided.mean(axis=tuple(range(x.ndim, 2 * x.ndim)))


def _matmul_to_float(
    a: Array, b: Array, a_scale: Array, b_scale: Array, a_zero: Any = None, b_zero: Any = None, bias: Any = None
) -> Array:
    _supports(a_scale.size == 1 and b_scale.ndim <= 1)
    return _plus(_real(a, a_scale, a_zero) @ _real(b, b_scale, b_zero), bias)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Attention": _attention,
    "BiasGelu": _gelu,
    "FastGelu": _fast_gelu,
    "Gelu": _gelu,
    "GroupQueryAttention": _group_query_attention,
    "MatMulIntegerToFloat": _matmul_to_float,
    "MatMulNBits": _matmul_n_bits,
    "MultiHeadAttention": _multi_head_attention,
    "QLinearAdd": _linear(np.add, operands=2),
    "QLinearAveragePool": _linear(_average_pool),
    "QLinearConcat": _linear_concat,
    "QLinearGlobalAveragePool": _linear(_global_average),
    "QLinearLeakyRelu": _linear(lambda x, *, alpha=0.01: np.where(x < 0, alpha * x, x)),
    "QLinearMul": _linear(np.multiply, operands=2),
    "QLinearSigmoid": _linear(_sigmoid),
    "QuickGelu": _quick_gelu,
    "RotaryEmbedding": _rotary_embedding,
    "SkipLayerNormalization": _skip_normalization,
    "SkipSimplifiedLayerNormalization": _skip_rms_normalization,
}
DEFINITIONS = {(MICROSOFT, name): function for name, function in _FUNCTIONS.items()}
DEFINITIONS["", "SimplifiedLayerNormalization"] = _rms_normalization


@cache
def evaluator_classes() -> list[Any]:
    """Wrap each definition as onnx's evaluator wants it. Floats are computed in float64."""
    from onnx.reference.op_run import OpRun

    def run(self: Any, *inputs: Array | None, **attributes: Any) -> tuple[Array, ...]:
        float_type = next(data.dtype for data in inputs if data is not None and "float" in data.dtype.name)
        wide = [data.astype(np.float64) if data is not None and data.dtype == float_type else data for data in inputs]
        results = DEFINITIONS[self.op_domain, type(self).__name__](*wide, **attributes)
        results = results if isinstance(results, tuple) else (results,)
        _supports(len(self.output) <= len(results))
        return tuple(np.asarray(data, float_type if data.dtype.kind == "f" else None) for data in results)

    return [type(name, (OpRun,), {"op_domain": domain, "op_schema": None, "_run": run}) for domain, name in DEFINITIONS]
