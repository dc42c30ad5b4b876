"""Runs one case on one backend. Imports only NumPy and that backend, so any Python 3.10+ can host it."""

import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from bot.backends import protocol
from bot.backends.protocol import BackendError, HarnessError, Library, Program, UnavailableError
from bot.process.forkserver import Channel, Message, Server
from bot.tensors.compare import Finding, Leeway, compare
from bot.tensors.values import Bundle, Tensor, Value


def main(backend: str, prefix: str) -> None:
    server = Server()
    try:
        library = protocol.load(backend, prefix)
    except (UnavailableError, BackendError) as error:
        server.reply({"unavailable": str(error) or "the library does not start"})
        return
    server.serve(partial(handle, library))


def handle(library: Library, job: Message, channel: Channel) -> Message:
    report: Message
    try:
        report = _run_case(library, job, channel)
    except BackendError as error:
        if str(error):
            print(error, file=sys.stderr)
        report = {"ended": "error"}
    except UnavailableError as error:
        report = {"ended": "unavailable", "detail": str(error)}
    except HarnessError as error:
        report = {"ended": "harness", "detail": str(error)}
    if job.get("describe"):
        report |= {"library": library.describe(), "files": protocol.mapped_files()}
    return report


def _run_case(library: Library, job: Message, channel: Channel) -> Message:
    bundle, until = Bundle(Path(job["data"])), job["until"]
    program: Program | None = None
    compiled_for, findings = None, []
    for number, data_set in enumerate(bundle.index["sets"]):
        feeds: dict[str, Value] = {name: bundle.value(entry) for name, entry in data_set["inputs"].items()}
        shapes = {
            name: list(fed.array.shape) for name, fed in feeds.items() if isinstance(fed, Tensor) and fed.array.ndim
        }
        if program is None or shapes != compiled_for:
            program, compiled_for = _build(library, job, shapes, channel), shapes
        if until in ("parse", "quantize", "compile"):
            return {"ended": "done"}
        channel.send(stage="run")
        outputs = program.run(feeds)
        if until == "verify":
            channel.send(stage="verify")
            findings = [{**finding, "set": number} for finding in _verify(bundle, data_set["outputs"], outputs, job)]
            if any(finding["kind"] not in ("match", "inconclusive") for finding in findings):
                break
    return {"ended": "done", "findings": findings, "notes": program.notes() if program else []}


def _build(library: Library, job: Message, shapes: dict[str, list[int]], channel: Channel) -> Program:
    channel.send(stage="parse")
    program = library.parse(job["model"], shapes)
    if job["until"] != "parse" and job["precision"] != "fp32":
        channel.send(stage="quantize")
        program.quantize(job["precision"])
    if job["until"] not in ("parse", "quantize"):
        channel.send(stage="compile")
        program.compile()
    return program


def _verify(bundle: Bundle, expected: list[Message], outputs: list[Value], job: Message) -> list[Message]:
    if len(expected) != len(outputs):
        return [{"output": "", **asdict(Finding("count", f"expected {len(expected)} outputs, got {len(outputs)}"))}]
    return [
        {"output": entry["name"], **asdict(compare(bundle.value(entry["value"]), actual, _leeway(bundle, entry, job)))}
        for entry, actual in zip(expected, outputs, strict=True)
    ]


def _leeway(bundle: Bundle, entry: Message, job: Message) -> Leeway:
    facts: dict[str, Any] = entry["facts"]
    grades = [job["precision"], *facts.get("grades", [])]
    return Leeway(
        tolerance=max(job["tolerances"][grade] for grade in grades),
        made_up=bundle.index["made_up"],
        random=facts.get("random", False),
        padded=facts.get("padded", "") if job["pads"] else "",
        any_rank=job.get("any_rank", False),
        steps=facts.get("steps", False),
        inexact=facts.get("floats", False) and grades != ["fp32"],
        margin=facts.get("margin"),
        scores=bundle.value(entry["scores"]).numbers() if "scores" in entry else None,
        axis=facts.get("axis", 0),
        excuse=facts.get("excuse", ""),
    )
