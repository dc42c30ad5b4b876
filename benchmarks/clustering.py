"""`cluster` on made-up logs of 5,000 defects, beside Drain3 and the first release, and on one huge log."""

import itertools
import json
import random
import time
from pathlib import Path

from drain3 import TemplateMiner
from drain3.masking import MaskingInstruction
from drain3.template_miner_config import TemplateMinerConfig

from benchmarks.harness import FIRST_RELEASE, triage

FORMS = (
    "Unknown operator: {op}",
    "{op}: Dimensions do not match: {{{shape}}} and {{{shape}, {n}}}",
    'PARSE_{op}: input "/model/layer.{n}/out" has an unsupported rank {n}',
    "{op}: axis {n} is out of range for the shape float_type, {{{shape}}}, {{{shape}}}",
    "{op}: could not fold the constant at {address} of instruction @{n}",
)
FRONT_ENDS = (
    "Reading: /data/{n}/model.onnx\nterminate called after throwing an instance of 'migraphx::exception'\n"
    "  what():  {throw}\nAborted (core dumped)",
    "Loading the model ...\nmigraphx_parse_onnx: Error: {throw}\nFailed to call function",
    'Traceback (most recent call last):\n  File "/ci/{n}/try.py", line {n}, in <module>\nRuntimeError: {throw}',
)


def write_logs(path: Path, count: int, worded: bool) -> None:
    """Five forms about 1,000 operators. If `worded`, each defect also has words of its own, as most throws do."""
    chance = random.Random(0)
    syllables = [consonant + vowel for consonant in "BCDFGHKLMN" for vowel in "aeiou"]
    operators = chance.sample([first + second for first in syllables for second in syllables], 1000)
    defects = [
        f"{form.replace('{op}', operator)} {' '.join(chance.sample(operators, chance.randint(3, 9) * worded)).lower()}"
        for form in FORMS
        for operator in operators
    ]
    with path.open("w") as stream:
        for index in range(count):
            number, shape = chance.randrange(2000), ", ".join(str(chance.randrange(512)) for _ in range(3))
            message = chance.choice(defects).format(n=number, shape=shape, address=hex(chance.getrandbits(40)))
            throw = f"/build/{chance.randrange(50)}/src/onnx/onnx_parser.cpp:{chance.randrange(900)}: parse: {message}"
            log = chance.choice(FRONT_ENDS).format(throw=throw, n=number)
            stream.write(json.dumps({"id": index, "log": log}) + "\n")


def drain(path: Path) -> str:
    """Drain3 is handed the error's line, with paths and numbers masked. Finding that line is not timed."""
    logs = (json.loads(row)["log"] for row in path.read_text().splitlines())
    lines = [next(line for line in log.splitlines() if ".cpp:" in line) for log in logs]
    config = TemplateMinerConfig()
    masks = {"PATH": r"/\S+", "ADDRESS": r"0x[0-9a-f]+", "NUMBER": r"\b\d+\b"}
    config.masking_instructions = [MaskingInstruction(pattern, name) for name, pattern in masks.items()]
    miner, started = TemplateMiner(config=config), time.perf_counter()
    for line in lines:
        miner.add_log_message(line)
    return f"{time.perf_counter() - started:.1f} s, {len(miner.drain.clusters):,} groups"


def main() -> None:
    for worded, count in itertools.product((True, False), (50_000, 500_000)):
        write_logs(path := Path("logs.jsonl"), count, worded)
        measure = triage("cluster", path, output=Path("table"))
        released = triage("cluster", path, release=FIRST_RELEASE)
        print("worded:" if worded else "five forms:", end=" ")
        print(f"{Path('table').read_text().splitlines()[-1]} cluster: {measure}.", end=" ")
        print(f"{FIRST_RELEASE}: {released}. Drain3: {drain(path)}")
    with Path("huge.log").open("w") as stream:
        for index in range(1000):
            stream.write("RuntimeError: a.cpp:1: parse: Unknown operator: Det\n" * (index == 900) + "x = 1, " * 150_000)
    measure = triage("cluster", "huge.log", output=Path("table"))
    print(f"a log of 1 GB in two lines: {measure}: {Path('table').read_text().splitlines()[1]}")
