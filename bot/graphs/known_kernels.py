"""A known-good model that needs each of the emulator's wave operations and library loops."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from bot.graphs.inputs.prepare import package
from bot.graphs.model.editing import fixed_value_info, outputs_of
from bot.graphs.model.graph import all_reads
from bot.graphs.references.specimen import evaluate

# Each value that no node reads is an output. MIGraphX reduces a short row within a wave and a long one across a block,
# in inline assembly for floats and through built-ins for integers of 64 bits.
_MODEL = """
<ir_version: 9, opset_import: ["" : 18]>
known_kernels (
    float[5,300] long_rows, float[40,24] short_rows, float16[6,50] halves, int64[3,70] integers,
    float[2,5,7] left, float[2,3,7] right, float[7,3] matrix, float[5,3] bias,
    float[2,4,7,6] image, float[6,2,3,2] filters, float[4,3,2,2] spread, float[3,5] few, float[5,5] square,
    float[3,1001] many
) => () <int64[1] last = {-1}, int64[1] first = {0}, int64[1] before_first = {-99}, int64 along = {1}> {
    softmax_in_block = Softmax(long_rows)
    least_in_wave = ReduceMin(short_rows, last)
    largest_half = ReduceMax(halves, last)
    sum_of_integers = ReduceSum(integers, last)

    turned = Transpose<perm = [0, 2, 1]>(right)
    batched_product = MatMul(left, turned)
    product = MatMul(left, matrix)
    scaled_product = Gemm<alpha = 0.5, beta = 2.0, transA = 1, transB = 1>(few, bias, square)

    convolved = Conv<group = 2, strides = [2, 1], pads = [1, 1, 1, 1], dilations = [1, 2]>(image, filters)
    upsampled = ConvTranspose<strides = [2, 2]>(image, spread)
    largest_pooled = MaxPool<kernel_shape = [3, 2], strides = [2, 2]>(image)
    mean_pooled = AveragePool<kernel_shape = [2, 3]>(image)
    normalized = LRN<size = 3, alpha = 0.9>(image)

    best = ArgMax<axis = 1>(few)
    worst = ArgMin<axis = 0>(few)
    log_shares = LogSoftmax(few)
    running_sum = CumSum<reverse = 1>(few, along)
    backwards = Slice(few, last, before_first, first, last)

    size = Abs(many)
    root = Sqrt(size)
    bounded = Tanh(many)
    logarithm = Log(size)
    curve = Erf(many)
    wave = Sin(many)
    step = Sigmoid(many)
    angle = Asin(step)
    above_one = Exp(many)
    its_root = Sqrt(above_one)
    inverse_root = Reciprocal(its_root)
    maths_in_several_blocks = Sum(root, bounded, logarithm, curve, wave, angle, inverse_root)
    in_bfloat16 = Cast<to = 16>(few)
}
"""


def write(folder: Path) -> None:
    model = onnx.parser.parse_model(_MODEL)
    graph = model.graph
    random = np.random.default_rng(0)
    feeds = {}
    for item in graph.input:
        tensor = item.type.tensor_type
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        values = random.standard_normal([dim.dim_value for dim in tensor.shape.dim])
        feeds[item.name] = (values if dtype.kind == "f" else values * 1000).astype(dtype)
    specimen = evaluate(model, feeds, folder)
    read = set(all_reads(graph.node))
    graph.output.extend(
        fixed_value_info(name, specimen.values[name]) for name in outputs_of(graph.node) if name not in read
    )
    package(model, folder, sets=[specimen.data], inputs=[], basis="shipped")
    onnx.save(model, folder / "model.onnx")
