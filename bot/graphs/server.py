"""The jobs that open a model with onnx or ONNX Runtime. Each runs in a child, since models crash parsers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import onnx

from bot.core.errors import ModelError, is_disk_full
from bot.core.records import Override
from bot.graphs.diagnose import overflow
from bot.graphs.diagnose.diagnosis import diagnose
from bot.graphs.inputs import builtin, survey
from bot.graphs.inputs.bundles import read_bundle
from bot.graphs.inputs.prepare import prepare
from bot.graphs.inputs.shipped import write_set
from bot.process.forkserver import Channel, Message, Server


def main() -> None:
    Server().serve(handle)


def handle(job: Message, channel: Channel) -> Message:
    try:
        return {"value": msgspec.to_builtins(_JOBS[job["do"]](job, channel))}
    except ModelError as error:
        return {"problem": [error.title, error.detail[:3000], error.blame, error.reason]}
    except OSError as error:
        if not is_disk_full(error):
            raise
        return {"disk_full": True}


def _checkpoint(channel: Channel) -> Any:
    return lambda value: channel.send(report={"value": msgspec.to_builtins(value)})


def _weights(job: Message, channel: Channel) -> object:
    path = Path(job["model"])
    return sorted(survey.weight_files(survey.open_model(path), path.parent))


def _prepare(job: Message, channel: Channel) -> object:
    configs, override = [Path(path) for path in job["configs"]], msgspec.convert(job["override"], Override)
    return prepare(
        Path(job["model"]), configs, Path(job["data"]), override, job["realistic"], job["timeout"], _checkpoint(channel)
    )


def _operator_tests(job: Message, channel: Channel) -> None:
    folder = Path(job["folder"])
    (folder / "index.json").write_bytes(msgspec.json.encode(builtin.write_operator_tests(folder)))


def _probes(job: Message, channel: Channel) -> None:
    for index, operator in enumerate(job["operators"]):
        builtin.write_probe(Path(job["folder"], str(index)), operator)


def _test_data(job: Message, channel: Channel) -> None:
    graph = onnx.load(job["model"], format="protobuf", load_external_data=False).graph
    write_set(graph, Path(job["folder"]), read_bundle(Path(job["data"]))[0])


_JOBS: dict[str, Callable[[Message, Channel], object]] = {
    "weights": _weights,
    "prepare": _prepare,
    "operator-tests": _operator_tests,
    "known-good": lambda job, channel: builtin.write_known_good(Path(job["folder"])),
    "probes": _probes,
    "test-data": _test_data,
    "overflow": lambda job, channel: overflow.find(Path(job["model"]), Path(job["data"]), job["outputs"]),
    "diagnose": lambda job, channel: diagnose(job, channel.ask, _checkpoint(channel)),
}
