"""ONNX Runtime's own operators, which its optimizer and its model builder put into language models."""

import numpy as np

from bot.core.migraphx.namesakes import MICROSOFT
from bot.graphs.fuzz.building.builder import Form, GraphBuilder, Recipe
from bot.graphs.fuzz.building.dice import require
from bot.graphs.fuzz.building.values import Value

_BLOCK = 16  # the least that MatMulNBits takes
_HEAD = 16  # the least that GroupQueryAttention rotates
_POSITIONS = 8


def gelu(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.rank and x.size)
    has_bias = operator.endswith("BiasGelu") or (operator.endswith("FastGelu") and graph.dice.chance(0.5))
    bias = graph.operand(x.shape[-1:], x.dtype) if has_bias else None
    alpha = graph.dice.pick(None, 1.0, 1.5) if operator.endswith("QuickGelu") else None
    return graph.declared(operator, [x, bias], Form(x.shape, x.dtype), alpha=alpha)[0]


def rms_normalization(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    require(x.rank in (2, 3) and x.size)
    axis = dice.pick(x.rank - 1, x.rank - 1, dice.axis(x.shape))
    inputs = [x, graph.operand(x.shape[axis:], x.dtype)]
    attributes = {"axis": dice.maybe_negative(axis, x.rank), "epsilon": dice.pick(1e-5, 0.25), "stash_type": 1}
    return graph.declared(operator, inputs, Form(x.shape, x.dtype), **attributes)[0]


def skip_normalization(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    require(x.rank in (2, 3) and x.size and x.shape[-1] >= 3)
    skip = dice.pick(x.shape, x.shape, x.shape[-2:], (1, *x.shape[-2:])[-x.rank :])
    most_vectors = 2 if "Simplified" in operator else 3
    vectors = [graph.weight(x.shape[-1:], x.dtype) for _ in range(dice.between(1, most_vectors))]
    inputs = [x, graph.input(skip, x.dtype), *vectors]
    return graph.declared(operator, inputs, Form(x.shape, x.dtype), epsilon=dice.pick(1e-5, 0.25))[0]


def _rotation_tables(graph: GraphBuilder, width: int, dtype: str) -> list[Value]:
    return [graph.weight((_POSITIONS, width // 2), dtype) for _ in ("cosines", "sines")]


def rotary_embedding(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    batch, length, heads, depth = dice.pick(1, 2), dice.pick(1, 2, 3), dice.pick(1, 2), dice.pick(2, 4, 6)
    shape = dice.pick((batch, length, heads * depth), (batch, heads, length, depth))
    rotated = dice.pick(depth, depth, 2)
    positions = graph.noise.integers(dice.pick((batch, length), (batch, length), (1,)), 0, _POSITIONS - length)
    inputs = [graph.input(shape, x.dtype), graph.input_from(positions), *_rotation_tables(graph, rotated, x.dtype)]
    partly = {"rotary_embedding_dim": rotated, "num_heads": heads} if rotated != depth else {}
    return graph.declared(operator, inputs, Form(shape, x.dtype), interleaved=dice.pick(0, 1), **partly)[0]


def matmul_n_bits(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    depth, columns = dice.pick(16, 32, 48, 20), dice.size()
    blocks = -(-depth // _BLOCK)
    rows = dice.shape(dice.pick(1, 2))
    packed = graph.constant(graph.noise.whole_range((columns, blocks, _BLOCK // 2), "uint8"))
    scales = graph.weight(dice.pick((columns * blocks,), (columns * blocks,), (columns, blocks)), x.dtype)
    zero_points = graph.constant(graph.noise.whole_range((columns * -(-blocks // 2),), "uint8"))
    bias = graph.weight((columns,), x.dtype) if dice.chance(0.2) else None
    inputs = [graph.input((*rows, depth), x.dtype), packed, scales, dice.pick(zero_points, None), None, bias]
    attributes = {"K": depth, "N": columns, "bits": 4, "block_size": _BLOCK}
    return graph.declared(operator, inputs, Form((*rows, columns), x.dtype), **attributes)[0]


def _key_mask(graph: GraphBuilder, batch: int, keys: int) -> Value | None:
    """Sometimes a mask of the keys. The first is never masked."""
    mask = graph.noise.integers((batch, keys), 0, 2, "int32")
    mask[:, 0] = 1
    return graph.input_from(mask) if graph.dice.chance(0.3) else None


def attention(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    require(x.rank == 3 and x.size and x.shape[1] <= _POSITIONS)
    batch, length, width = x.shape
    heads = dice.pick(1, 2)
    hidden = heads * dice.pick(2, 4)
    weights = [graph.weight(shape, x.dtype) for shape in ((width, 3 * hidden), (3 * hidden,))]
    inputs = [x, *weights, _key_mask(graph, batch, length)]
    attributes = {"num_heads": heads, "scale": dice.pick(None, 0.25), "unidirectional": dice.pick(None, None, 1)}
    return graph.declared(operator, inputs, Form((batch, length, hidden), x.dtype), **attributes)[0]


def multi_head_attention(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    require(x.rank == 3 and x.size and x.shape[1] <= _POSITIONS)
    batch, length, width = x.shape
    heads = dice.divisor(width)
    keys = dice.pick(length, dice.size())
    value_width = dice.pick(width, width, 2 * heads)
    key, value = (graph.input((batch, keys, size), x.dtype) for size in (width, value_width))
    bias = graph.weight((2 * width + value_width,), x.dtype) if dice.chance(0.3) else None
    added = graph.input((dice.pick(1, batch), heads, length, keys), x.dtype) if dice.chance(0.2) else None
    inputs = [x, key, value, bias, _key_mask(graph, batch, keys), added]
    causal = dice.pick(None, None, 1) if keys == length else None
    attributes = {"num_heads": heads, "scale": dice.pick(None, 0.25), "unidirectional": causal}
    return graph.declared(operator, inputs, Form((batch, length, value_width), x.dtype), **attributes)[0]


def group_query_attention(graph: GraphBuilder, x: Value, operator: str) -> Value:
    """Add a GroupQueryAttention for a prompt or for one new token, whose caches have room for it."""
    dice = graph.dice
    kv_heads = dice.pick(1, 2)
    heads = kv_heads * dice.pick(1, 2)
    batch = dice.pick(1, 1, 2)
    length, past = dice.pick((dice.between(2, 4), 0), (1, dice.between(1, 4)))
    widths = [count * _HEAD for count in (heads, kv_heads, kv_heads)]
    projections: list[Value | None] = [graph.input((batch, length, width), x.dtype) for width in widths]
    if dice.chance(0.6):
        projections = [graph.input((batch, length, sum(widths)), x.dtype), None, None]
    cache = Form((batch, kv_heads, _POSITIONS, _HEAD), x.dtype)
    last_indices = graph.input_from(np.full(batch, past + length - 1, np.int32))
    total = graph.input_from(np.array([past + length], np.int32))
    rotates = dice.chance(0.7)
    tables = _rotation_tables(graph, _HEAD, x.dtype) if rotates else []
    result, *caches = graph.declared(
        operator,
        [*projections, graph.input(*cache), graph.input(*cache), last_indices, total, *tables],
        Form((batch, length, widths[0]), x.dtype),
        cache,
        cache,
        num_heads=heads,
        kv_num_heads=kv_heads,
        do_rotary=int(rotates),
        rotary_interleaved=dice.pick(0, 1) if rotates else None,
        scale=dice.pick(None, 0.125),
    )
    graph.outputs += caches
    return result


RECIPES: dict[str, Recipe] = {
    **{f"{MICROSOFT}.{name}Gelu": gelu for name in ("", "Bias", "Fast", "Quick")},
    f"{MICROSOFT}.Attention": attention,
    f"{MICROSOFT}.GroupQueryAttention": group_query_attention,
    f"{MICROSOFT}.MatMulNBits": matmul_n_bits,
    f"{MICROSOFT}.MultiHeadAttention": multi_head_attention,
    f"{MICROSOFT}.RotaryEmbedding": rotary_embedding,
    f"{MICROSOFT}.SkipLayerNormalization": skip_normalization,
    f"{MICROSOFT}.SkipSimplifiedLayerNormalization": skip_normalization,
    "SimplifiedLayerNormalization": rms_normalization,  # ONNX Runtime has it in ONNX's own domain
}
