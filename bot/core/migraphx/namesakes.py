"""Operators that ONNX and Microsoft define differently under one name. MIGraphX's parser looks at the name alone."""

MICROSOFT = "com.microsoft"

# The plainest use of each, in ONNX's text syntax.
PLAINEST = {
    "Attention": "(float[1,1,2,4] q, float[1,1,2,4] k, float[1,1,2,4] v) => (float[] y) { y = Attention(q, k, v) }",
    "com.microsoft.Attention": """(float[1,2,4] x, float[4,12] w, float[12] b) => (float[] y)
        { y = com.microsoft.Attention<num_heads = 2>(x, w, b) }""",
    "RotaryEmbedding": """(float[1,1,2,4] x, float[8,2] cos, float[8,2] sin, int64[1,2] at) => (float[] y)
        { y = RotaryEmbedding(x, cos, sin, at) }""",
    "com.microsoft.RotaryEmbedding": """(float[1,1,2,4] x, float[8,2] cos, float[8,2] sin, int32[1,2] at) => (float[] y)
        { y = com.microsoft.RotaryEmbedding(x, at, cos, sin) }""",
}


def without_domain(operator: str) -> str:
    return operator.rpartition(".")[2]


def namesake_of(operator: str) -> str:
    return without_domain(operator) if "." in operator else f"{MICROSOFT}.{operator}"
