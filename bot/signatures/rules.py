"""What is noise in an error message: an ordered table. Each rule has its reason, and a log under tests/logs.

Raise VERSION with any change under bot/signatures that can alter a fingerprint. `publish` then signs
the ledger's samples again.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

VERSION = 1

# ONNX's TensorProto.DataType, by number.
DATA_TYPES = (
    "UNDEFINED", "FLOAT", "UINT8", "INT8", "UINT16", "INT16", "INT32", "INT64", "STRING", "BOOL", "FLOAT16", "DOUBLE",
    "UINT32", "UINT64", "COMPLEX64", "COMPLEX128", "BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2",
    "FLOAT8E5M2FNUZ", "UINT4", "INT4", "FLOAT4E2M1", "FLOAT8E8M0", "UINT2", "INT2", "FLOAT6E2M3", "FLOAT6E3M2",
)  # fmt: skip


@dataclass(frozen=True)
class Rule:
    """`needle` is text that every match holds, so that most rules cost one substring test."""

    name: str
    needle: str
    pattern: re.Pattern[str]
    replacement: str | Callable[[re.Match[str]], str]
    reason: str


def _rule(name: str, needle: str, pattern: str, replacement: str | Callable[[re.Match[str]], str], reason: str) -> Rule:
    return Rule(name, needle, re.compile(pattern), replacement, reason)


def _data_type(match: re.Match[str]) -> str:
    number = int(match[2])
    return f"{match[1]} {DATA_TYPES[number]}" if number < len(DATA_TYPES) else f"{match[1]} `{number}`"


_NAMES_A_MODE = re.compile(
    r"(?i)(?:mode|attribute|operation|identifier|operator|\bop|named|type|option|policy|target"
    r"|reduction|function|member|dialect|\bpass|layout|direction|approximate)[\s:=]*$"
)


def _quoted(match: re.Match[str]) -> str:
    before, word, after = match.string[: match.start()], match[2], match.string[match.end() :]
    identity = _NAMES_A_MODE.search(before[-30:]) or re.match(
        r" (?:mode|op|attribute|object|padding|has no attribute)\b", after
    )
    symbol = re.fullmatch(r"->|\.\.\.", word)  # of an Einsum equation
    return f"`{word}`" if symbol or (identity and re.fullmatch(r"[A-Za-z_-][\w.:+-]*", word)) else "<name>"


def _problem(match: re.Match[str]) -> str:
    problem = match[2]
    marks = (("-seq_len_q", "attention"), ("-transQ", "attention"), ("-transA", "gemm"), ("conv", "convolution"))
    return match[1] + next((f" (`{kind}`)" for mark, kind in marks if mark in problem), "")


def _kernel_error(match: re.Match[str]) -> str:
    text = re.sub(r"\(aka '[^']*'\)|\(lambda at [^)]*\)|\[-W[^\]]*\]", "", match[0])
    text = re.sub(r"'((?:[\w:]|-(?=W))+)(?:<[^']*)?'", r"`\1`", text)
    return re.sub(r"`z+\w*\d+`|'[^']*'", "<name>", text)


RULES: tuple[Rule, ...] = (
    # Wrappers around the cause.
    _rule(
        "python-wrapper",
        "RuntimeError: ",
        r"^RuntimeError: ",
        "",
        "The Python module raises every throw as RuntimeError.",
    ),
    _rule(
        "ort-nested",
        "[ONNXRuntimeError]",
        r"^.*\[ONNXRuntimeError\] : \d+ : \w+ : ",
        "",
        "Of nested statuses the innermost counts.",
    ),
    _rule(
        "ort-loading",
        "oad model",
        r"^(?:Load model from .{0,500}? failed:|Failed to load model with error: |Failed to load model because )",
        "",
        "The same error comes with and without the file's name.",
    ),
    _rule(
        "ort-session",
        "Exception during",
        r"^Exception during (?:initialization|loading): ",
        "",
        "It says when the error came, not what it is.",
    ),
    _rule(
        "ort-memory",
        "llocate",
        r"^.*(?:Failed to allocate memory for requested buffer|BFCArena::Allocate).*",
        "Failed to allocate memory",
        "Whichever node asks last runs out of memory.",
    ),
    _rule(
        "ort-node",
        "Non-zero status code",
        r"^(?:Non-zero status code returned while running (\S+) node\. Name:'.{0,500}?' Status Message: )+",
        r"\1: ",
        "The innermost node's type is identity, and its name is not.",
    ),
    _rule(
        "ort-provider-node",
        "MGXKernel_",
        r"^MGXKernel_\S+: ",
        "",
        "The provider's fused node only carries MIGraphX's error.",
    ),
    _rule(
        "ort-enforce",
        " was false. ",
        r"^(\w+: )?.*?\.(?:cc|h|cpp|cu):\d+ .* was false\. +(?=\S)",
        r"\1",
        "An enforce's place, function and condition are reworded between releases.",
    ),
    _rule(
        "ort-site",
        ":",
        r"^(\w+: )?(?:Deserialize tensor .*? failed\.)?\S*\.(?:cc|h):\d+ "
        r"(?:.*?\w::[\w~]+(?:<[^()]*>)?\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with [^\]]*\])? |[\w:~]+ )",
        r"\1",
        "A throw's place and C++ function differ between compilers and releases.",
    ),
    _rule(
        "ort-kernel",
        "Could not find an implementation",
        r"Could not find an implementation for (?:the node )?(?:.*:)??(\w+)\(-?\d+\).*",
        r"Could not find an implementation for `\1`",
        "The operator is identity, and its opset and name are not.",
    ),
    _rule(
        "ort-unregistered",
        "not a registered",
        r"^.*?([\w.]+)(?:\(-?\d+\))? is not a registered function/op",
        r"`\1` is not a registered function or operator",
        "Old releases print neither domain nor opset.",
    ),
    _rule(
        "ort-invalid-node",
        "This is an invalid model",
        r"^This is an invalid model\. (?:In Node, .* , Error )?",
        "Invalid model: ",
        "The node's whole signature is printed before the error.",
    ),
    _rule(
        "ort-input-type",
        "Unexpected input data type",
        r"(Unexpected input data type).*",
        r"\1",
        "It is one mistake in the caller, whichever types it mixed up.",
    ),
    _rule("ort-input-dims", "for input: ", r"(?i)(for input): .*", r"\1 <name>", "The input's name and sizes follow."),
    _rule(
        "ort-option",
        "EP option: ",
        r"(EP option): \S+",
        r"\1 <name>",
        "The provider refuses every option that it does not know in one place.",
    ),
    _rule(
        "ort-node-name",
        "Node (",
        r"Node \(.{0,300}?\) Op \((\w+)\)",
        r"`\1`",
        "Shape inference names the node and its operator.",
    ),
    _rule(
        "ort-call",
        " failure ",
        r"^(.*? failure) (\d+): ([^;]*?) ; GPU=.*",
        r"\1 status \2: \3",
        "A failed library call is known by its status, not by the host or the expression.",
    ),
    # MIGraphX, MLIR and clang.
    _rule(
        "generated-operator",
        "MGXKernel_",
        r"MGXKernel_(subgraph|graph)_\S+",
        r"MGXKernel_\1",
        "ONNX Runtime makes these operator names up.",
    ),
    _rule(
        "unknown-operator",
        "nknown operator",
        r"^(Unknown operator): ?(\w(?:[\w.:-]*\w)?|\S+).*",
        r"\1: `\2`",
        "The operator is identity, whatever it looks like.",
    ),
    _rule(
        "data-type",
        "type",
        r"(data type|(?:output|element) type:?) (\d{1,4})\b",
        _data_type,
        "The number is identity, and its name reads better.",
    ),
    _rule(
        "weights-file",
        " file: ",
        r"^(?:Error reading|Failure opening) file: .*",
        "Cannot read the file <path>",
        "Releases word a missing file differently.",
    ),
    _rule(
        "named-last",
        ":",
        r"(?i)\b((?:file|Invalid size for|Parameter not found|for parameter|feed input name|output name"
        r"|external initializer|for tensor|missing input)):\s?\S.*?(?= should be| offset|$)",
        r"\1: <name>",
        "What follows is a file's or a tensor's name, which can look like any word.",
    ),
    _rule(
        "if-name",
        "PARSE_IF",
        r"^(PARSE_IF:) .*?(?=\b(?:then and else|condition input|then_|else_))",
        r"\1 ",
        "The node's name comes first, and may be empty.",
    ),
    _rule(
        "module-name",
        " module ",
        r"\b((?:Invalid|in) module) \S+ (from)",
        r"\1 <name> \2",
        "Submodules are named after nodes.",
    ),
    _rule(
        "tuning-problem",
        " with ",
        r"^((?:No solutions provided|No valid tuned compilation) for \S+) with (.*)",
        _problem,
        "Of a tuning problem only its kind is identity: not the GPU, the types or the sizes.",
    ),
    _rule("mlir-note", "Note: see current", r"Note: see current.*", "", "MLIR prints the whole operation."),
    _rule(
        "mlir-wrapper",
        "MLIR",
        r"^(?:Invalid MLIR created|MLIR backend compilation failed): (?:Error: )?(?=\S)",
        "MLIR: ",
        "The pipeline that noticed says less than MLIR's own error.",
    ),
    _rule(
        "mlir-type", "<", r"(?:!migraphx\.shaped|tensor|memref|vector)<[^<>]*>", "<shape>", "MLIR types hold shapes."
    ),
    _rule(
        "kernel-name",
        "get function: ",
        r"(get function): \S+:",
        r"\1: <name>:",
        "Kernels are named after what was fused.",
    ),
    _rule(
        "kernel-error",
        "Kernel compile error",
        r"^Kernel compile error: .*",
        _kernel_error,
        "Template arguments and generated variables vary by model.",
    ),
    _rule(
        "typed-shape",
        "_type, {",
        r"\w+_type, \{[^{}]*\}, \{[^{}]*\}",
        "<shape>",
        "The element type inside a printed shape changes with the precision.",
    ),
    _rule(
        "stated-limit",
        "",
        r"\b([Oo]nly|Opset|exclude_outside|should be rank|supports axis =) (\d{1,2})\b(?= version| is |-D|, | or )",
        r"\1 `\2`",
        "These numbers are written in the source, so they never vary and the title needs them.",
    ),
    _rule("intrinsic", "llvm.", r"%?\b(llvm\.[\w.]*\w)", r"`\1`", "An intrinsic is identity, though it has dots."),
    _rule("namespace", "version_", r"version_\d\w*::", "", "MIGraphX's inline namespace holds its version."),
    # Any message.
    _rule(
        "status",
        "",
        r"(?i)\b(status|(?:error|exit|return) code|errno|signal|HTTP)([ :=]{1,3})(-?\d{1,10})\b",
        r"\1\2`\3`",
        "A status code is identity.",
    ),
    _rule("url", "://", r"\b\w+://\S+", "<url>", "Addresses vary."),
    _rule("name-list", "['", r"\['[^\]]*\]", "<names>", "Python prints lists of tensor names."),
    _rule(
        "double-quoted",
        '"',
        r'(")([^"]{0,500})"',
        _quoted,
        "Quoted text is a tensor's name, unless the words beside it say that it is a mode.",
    ),
    _rule("single-quoted", "'", r"(?<!\w)(')([^']{0,500})'(?!\w)", _quoted, "The same, in single quotes."),
    _rule(
        "shape",
        "{",
        r"\{(?:[\s\d,.?x\[\]-]|<shape>|\{(?:[\s\d,\[\]-]|\{[\s\d,]*\})*\})*\}",
        "<shape>",
        "Shapes vary by model.",
    ),
    _rule("bracketed-shape", ",", r"[\[(]\s*-?\d+\s*,[\s\d,-]*[\])]", "<shape>", "So do shapes in brackets."),
    _rule(
        "bracketed-file", "directory [", r"(?<=directory) \[.*\]", " <path>", "std::filesystem puts paths in brackets."
    ),
    _rule(
        "path",
        "/",
        r"(?<![^\s(\[=])(?![a-z_]+/[a-z_]+(?:[\s,.]|$)|I/O|`)[^\s/]*/[^\s,;)\]]+",
        "<path>",
        "Paths and scoped node names vary. Two plain words around a slash are prose.",
    ),
    _rule("windows-path", ":\\", r"\b[A-Za-z]:\\\S+", "<path>", "So do Windows paths."),
    _rule("address", "0x", r"\b0x[0-9a-fA-F]+\b", "<address>", "Addresses change with every run."),
    _rule("architecture", "gfx", r"\bgfx[0-9a-f]{3,4}[\w:+-]*", "<gpu>", "One defect shows on many GPUs."),
    _rule(
        "dotted-name",
        ".",
        r"(?<![\w`.:-])(?!e\.g|i\.e)[A-Za-z_][\w:-]*(?:\.(?![A-Z][a-z]+ )[\w:-]*\w)+(?![\w`(])",
        "<name>",
        "Dotted words are files and tensors.",
    ),
    _rule(
        "generated-name",
        "",
        r"(?<![\w`:])(?:[A-Za-z_][\w:]*[_:]\d+|[@%]\d+|(?=[a-f]*\d)[0-9a-f-]{12,})(?![\w`])",
        "<name>",
        "Exporters number their nodes and tensors, and requests have ids.",
    ),
    _rule(
        "number",
        "",
        r"(?<![\w`<])-?\d+(?:[.x]\d+)*(?:e[-+]?\d+)?(?:(?:, ?| )-?\d+\b)*(?:[KMG]i?B|ms|s)?(?![\w`])",
        "<n>",
        "Axes, sizes and indices vary. Digits inside a word, as in Log1p, stay.",
    ),
)
