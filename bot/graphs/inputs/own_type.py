"""What a model itself computes in, where that is less than float32."""

import re
from collections.abc import Collection

_BY_OPERATOR = {
    "int4": re.compile(r"MatMulNBits|MatMulBnb4|GatherBlockQuantized"),
    "int8": re.compile(r"\w+Integer\w*|QLinear\w+|DynamicQuantize\w+|QGemm|QAttention"),
    "QDQ": re.compile(r"DequantizeLinear"),
}


def own_type(operators: Collection[str], grades: Collection[str]) -> str:
    names = {operator.rpartition(".")[2] for operator in operators}
    quantized = [kind for kind, form in _BY_OPERATOR.items() if any(map(form.fullmatch, names))]
    return " ".join([*quantized[:1], *(grade for grade in ("fp16", "bf16") if grade in grades)])
