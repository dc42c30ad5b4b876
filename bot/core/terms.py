"""The fixed vocabulary. It imports nothing heavy, so `--help` and the workers can use it."""

from typing import Literal, get_args

Backend = Literal["migraphx-gpu", "migraphx-ref", "ort-migraphx", "ort-cpu"]
Precision = Literal["fp32", "fp16", "bf16"]
Stage = Literal["fetch", "inputs", "parse", "quantize", "compile", "run", "verify"]
Blame = Literal["compiler", "setup", "model", "infrastructure"]
Status = Literal["pass", "fail", "skip"]
Pair = tuple[Backend, Precision]

BACKENDS: tuple[Backend, ...] = get_args(Backend)
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
STAGES: tuple[Stage, ...] = get_args(Stage)
GPU_BACKENDS = ("migraphx-gpu", "ort-migraphx")

FORMAT = 1  # of cases.json, results.jsonl, run.json, the ledger and the issue marker
OWN_LINE = "migraphx-triage: "  # starts each line that the bot adds to a log
DOING = {
    "fetch": "fetching",
    "inputs": "making inputs",
    "parse": "parsing",
    "quantize": "quantizing",
    "compile": "compiling",
    "run": "running",
    "verify": "verifying",
}
