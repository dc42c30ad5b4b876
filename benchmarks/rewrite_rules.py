"""The rewrite rules that the installed build tries, and why some can never fire on the backends with no card."""

import os
import re
import subprocess
import sys

import onnx

from bot.backends.no_card import SKIP_KERNELS
from bot.core.migraphx.coverage import RULE_NAME
from bot.core.system.files import cache_folder

_OLD_OPERATORS = "it matches gpu::add, gpu::mul or gpu::relu, which no pass makes any more"
_HIPBLASLT = "it needs hipBLASLt, which needs a card"
CANNOT_FIRE = {
    "eliminate_zero_point": "without MLIR, rewrite_quantization has removed its operators",
    "find_commutative_broadcast": _OLD_OPERATORS,
    "find_contiguous_transpose_hip_gemm": _HIPBLASLT,
    "find_conv_bias": _OLD_OPERATORS,
    "find_conv_bias_relu": _OLD_OPERATORS,
    "find_conv_pointwise": "it is only for gfx900, gfx906, gfx908 and gfx1030",
    "find_gemm_softmax_gemm": "it needs Composable Kernel",
    "find_hipblas_gemm_pointwise": _HIPBLASLT,
    "find_layernorm_pointwise": "it needs MIGRAPHX_ENABLE_LAYERNORM_FUSION",
}
_MODEL = """<ir_version: 8, opset_import: ["": 17]>
any (float[2,3] x) => (float[2,1] y) { a = Relu(x)  y = ReduceMean<axes=[1]>(a) }"""


def tried_rules() -> set[str]:
    """Ask the GPU target, whose passes include all of `migraphx-opt`'s."""
    onnx.save(onnx.parser.parse_model(_MODEL), "any.onnx")
    tracing = {"MIGRAPHX_TRACE_MATCHES": "2", "MIGRAPHX_TRACE_MATCHES_FOR": "pp", SKIP_KERNELS: "1"}  # .cpp and .hpp
    driver = cache_folder() / "migraphx/bin/migraphx-driver"
    command = [sys.executable, "-m", "bot", "no-card", "--", driver, "compile", "any.onnx", "--gpu"]
    printed = subprocess.run(command, env=os.environ | tracing, capture_output=True, text=True, check=True).stdout
    return set(re.findall(f"Running matcher: {RULE_NAME}", printed))
