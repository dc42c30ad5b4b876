"""Where things are in MIGraphX's source: each operator's parser, each pass, and the helpers that all of them share."""

import re

from bot.core.migraphx.namesakes import without_domain
from bot.core.migraphx.switches import PASSES

# MIGraphX's operators and core types serve the parsers and passes of many ONNX operators.
_HELPER_SITE = re.compile(
    r"(?:^|/)src/(?:include/migraphx/|(?:shape|argument|program|module|instruction|common\w*|normalize_attributes)\.cpp)"
)

# The operators whose parser's file has their name, in lower case.
_IN_OWN_FILE = (
    "Attention BiasAdd Cast CastLike Celu Clip Constant DepthToSpace DequantizeLinear Dropout "
    "DynamicQuantizeLinear Einsum Expand EyeLike GRU Gelu Gemm GreaterOrEqual GridSample GroupNorm HardSigmoid "
    "Hardmax If IsInf LSTM LessOrEqual Loop LpNormalization MatMul MatMulNBits Mean Mod Multinomial "
    "NonMaxSuppression NonZero OneHot Pad Pow QLinearConcat QLinearConv QLinearMatMul QuantizeLinear RNN Range "
    "Reshape Resize ReverseSequence RoiAlign Scan Scatter ScatterND Selu Shape Shrink Size Slice Softmax "
    "SoftmaxCrossEntropyLoss Softplus Softsign SpaceToDepth Split Squeeze ThresholdedRelu Tile TopK Transpose "
    "Trilu Unique Where "
)
# The others, by what follows `parse_` in their file's name.
_IN_OTHER_FILES = {
    "arg_op": "ArgMax ArgMin",
    "batchnorm": "BatchNormalization",
    "binary_op": "Add Div And Or Xor BitwiseAnd Mul PRelu Sub",
    "compare_op": "Equal Greater Less",
    "constant_fill": "ConstantFill",
    "constant_of_shape": "ConstantOfShape",
    "conv_transpose": "ConvTranspose",
    "convolution": "Conv ConvInteger NhwcConv",
    "gather_elements": "GatherElements",
    "gelu": "BiasGelu BiasSplitGelu FastGelu QuickGelu",
    "generic_op": (
        "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Concat Cos Cosh Elu Erf Exp Flatten Floor Gather GatherND "
        "Identity IsNaN LeakyRelu Log LRN Neg Reciprocal Relu Round Sigmoid Sign Sin Sinh Sqrt Tan Tanh Not "
    ),
    "group_query_attention": "GroupQueryAttention",
    "groupnorm": "GroupNormalization",
    "hardsigmoid": "HardSwish",
    "imagescalar": "ImageScaler",
    "instancenorm": "InstanceNormalization",
    "layernorm": "LayerNormalization",
    "matmul": "MatMulInteger MatMulIntegerToFloat",
    "mean_variance_normalization": "MeanVarianceNormalization",
    "multi_head_attention": "MultiHeadAttention",
    "pooling": "AveragePool GlobalAveragePool GlobalMaxPool MaxPool LpPool GlobalLpPool",
    "prefix_scan": "CumSum",
    "qlinearbinary": "QLinearAdd QLinearMul",
    "qlinearpooling": "QLinearGlobalAveragePool QLinearAveragePool",
    "qlinearunary": "QLinearSigmoid QLinearLeakyRelu",
    "randomnormal_ops": "RandomNormal RandomNormalLike",
    "randomuniform_ops": "RandomUniform RandomUniformLike",
    "reduce_op": (
        "ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp "
        "ReduceSumSquare "
    ),
    "resize": "Upsample",
    "rotary_embedding": "RotaryEmbedding",
    "scatter": "ScatterElements",
    "simplified_layer_normalization": "SimplifiedLayerNormalization",
    "skip_layer_normalization": "SkipLayerNormalization",
    "skip_simplified_layer_normalization": "SkipSimplifiedLayerNormalization",
    "softmax": "LogSoftmax",
    "softmaxcrossentropyloss": "NegativeLogLikelihoodLoss",
    "squeeze": "Unsqueeze",
    "variadic_op": "Sum Max Min",
}
_PARSERS = {name: name.lower() for name in _IN_OWN_FILE.split()}
_PARSERS |= {name: stem for stem, names in _IN_OTHER_FILES.items() for name in names.split()}


def is_helper(site: str) -> bool:
    """Whether this place is in code that many operators and passes share."""
    return bool(_HELPER_SITE.search(site))


def is_shared_code(site: str) -> bool:
    """Like `is_helper`, with the parsers' common checks too. Their messages do name the operator."""
    return is_helper(site) or site.endswith(("src/onnx/checks.cpp", "src/onnx/padding.cpp", "src/onnx/conv.cpp"))


def file_of_parser(operator: str) -> str:
    """The file that turns this ONNX operator into MIGraphX's own, or "" if none is known."""
    stem = _PARSERS.get(without_domain(operator))
    return f"src/onnx/parse_{stem}.cpp" if stem else ""


def file_of_pass(name: str) -> str:
    return f"src/{name.replace('gpu::', 'targets/gpu/')}.cpp" if name in PASSES else ""
