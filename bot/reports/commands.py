"""The commands that reproduce a case, as lists of words."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from bot.core.backends import BACKENDS, DEFAULT_ARCH, GPU_TARGET_VARIABLES, REFERENCE_TARGET
from bot.core.cases import Variant
from bot.core.errors import UsageError
from bot.core.migraphx.variables import portable
from bot.core.names import Source, is_archive, parse_source
from bot.core.records.results import Build, Input, Model, Result
from bot.core.settings.schema import Tolerances
from bot.core.terms import BUILDING_STAGES, CALIBRATED, Ranges
from bot.ledger.records import Reproducer, Sighting, Signature
from bot.ledger.store.state import State
from bot.reports.escape import Verbatim, shell

Words = list[str]
Failure = Sighting | Result

_NOT_THROUGH_PYTHON = re.compile(r"bfloat16|float[48]_\w+|u?int[24]|sequence")  # types that the Python module lacks
_FP16_TOLERANCE = f"{Tolerances().fp16:g}"
_SET_PATH: Words = [Verbatim('eval "$(migraphx-triage shellenv)"')]


class _Setup(NamedTuple):
    variant: Variant
    arch: str
    passes: Sequence[str]
    environment: dict[str, str]

    @property
    def suits_driver(self) -> bool:
        """Whether migraphx-driver can run this setup. It runs named passes before quantizing, and we run them after."""
        has_flags = bool(BACKENDS[self.variant.backend].driver_flags)
        # It calibrates on the target itself, which takes a card.
        cannot_calibrate = self.variant.precision in CALIBRATED and BACKENDS[self.variant.backend].compiles_only
        return has_flags and not cannot_calibrate and not (self.passes and self.variant.precision != "fp32")


def script(commands: Sequence[Words]) -> str:
    """Write commands to paste. If they need MIGraphX's driver, a first line puts that on PATH."""
    needs_driver = any("migraphx-driver" in words for words in commands)
    return shell([_SET_PATH, *commands] if needs_driver else commands)


def fetch_stored(state: State, home: str) -> list[Words]:
    """Build the commands that fetch a stored reproducer, unless an earlier paste has done so."""
    return [["test", "-d", state.reproducer_path(home), Verbatim("||"), *words] for words in state.fetch_command(home)]


def of_signature(signature: Signature, stored: Reproducer, state: State) -> list[Words]:
    """Build the commands that run a signature's reproducer, and say whether this build has that very defect."""
    if flags := state.flags():
        return [_under(stored.environment, ["migraphx-triage", "repro", signature.id, *flags])]
    home = signature.reproducer_home
    run = _repro(state.reproducer_path(home), stored.variant, stored.arch)
    return [*fetch_stored(state, home), _under(stored.environment, run)]


def source_of_model(model: Model) -> Source:
    try:
        return parse_source(model.source or model.name)
    except UsageError:
        return Source(kind="path", target=model.name)


def repro(failure: Failure, build: Build) -> Words:
    return _on_same_inputs("repro", failure, build)


def explain(failure: Failure, build: Build) -> Words:
    """Build the command that lists all of a model's defects, and saves the rewritten model that passes."""
    return [*_on_same_inputs("explain", failure, build), "--out", "workaround"]


def showing_defect(failure: Failure, build: Build, *, is_hidden: bool) -> Words:
    """Build the command that shows one of a model's defects. Only `explain` reaches one that lies behind another."""
    return explain(failure, build) if is_hidden else repro(failure, build)


def _on_same_inputs(command: str, failure: Failure, build: Build) -> Words:
    words = _repro(_pinned(_model(failure)), failure.variant, build.arch, command)
    for item in failure.inputs:
        is_free = set(item.origins) - {"model", "test data"}
        if is_free and not item.ranges:  # a whole shape would leave it no range
            words.append(f"--shape={item.name}={','.join(map(str, item.shape))}")
    if override := failure.override:
        if failure.dynamic:
            words += [f"--dim={name}={size}" for name, size in override.dims.items()]
        for name, value in override.values.items():
            words.append(f"--value={name}={json.dumps(value, separators=(',', ':'))}")
        if override.tolerance:
            words.append(f"--tolerance={override.tolerance:g}")
    return _under(failure.environment, words)


def of_reproducer(stored: Reproducer, folder: str) -> Words:
    setup = _Setup(stored.variant, stored.arch, stored.passes, stored.environment)
    if BACKENDS[stored.backend].is_migraphx and stored.stage in BUILDING_STAGES and setup.suits_driver:
        return _driver("compile", f"{folder}/model.onnx", setup, stored.diagnosis.empty_inputs, stored.diagnosis.ranges)
    return _under(stored.environment, _repro(folder, stored.variant, stored.arch))


def into_folder(names: Iterable[str], folder: str) -> list[Words]:
    """Build the commands that lay out a reproducer's files, which a browser has saved side by side."""
    by_place: dict[str, Words] = defaultdict(list)
    for path in map(PurePosixPath, names):
        by_place[str(folder / path.parent)].append(path.name)
    return [["mkdir", "-p", *by_place], *(["mv", *files, place] for place, files in by_place.items())]


def test_runner(stored: Reproducer, folder: str) -> Words:
    """Build the command for MIGraphX's tools/test_runner.py, or return no words if that cannot show the failure."""
    traits = BACKENDS[stored.backend]
    passes_its_types = not any(map(_NOT_THROUGH_PYTHON.fullmatch, stored.diagnosis.node_types))
    has_its_mode = stored.variant.mode in ("fp32", "fp16")
    if stored.stage in BUILDING_STAGES or traits.part is None or not passes_its_types or not has_its_mode:
        return []
    on_ref = traits is REFERENCE_TARGET or stored.diagnosis.cause.on_ref == "fails"
    words = ["python3", "tools/test_runner.py", folder, "--target", "ref" if on_ref else "gpu"]
    if stored.precision == "fp16":
        words += ["--fp16", "--atol", _FP16_TOLERANCE, "--rtol", _FP16_TOLERANCE]
    return _under(stored.environment, words)


def driver(failure: Failure, build: Build, *, thrown_by_migraphx: bool) -> list[Words]:
    """The commands that fetch the model and show the failure with MIGraphX alone. Empty where the driver cannot."""
    setup = _Setup(failure.variant, build.arch, build.passes, failure.environment)
    is_migraphx_failure = BACKENDS[failure.backend].is_migraphx or thrown_by_migraphx
    verb = _driver_verb(failure)
    if not (verb and setup.suits_driver and is_migraphx_failure):
        return []
    fetch, path = _fetch(failure, build)
    shapes = {item.name: item.shape for item in failure.inputs if _needs_input_dim(item)}
    ranges = {item.name: item.ranges for item in failure.inputs if item.ranges}
    return [*fetch, _driver(verb, path, setup, shapes, ranges)]


def _needs_input_dim(item: Input) -> bool:
    """Whether the driver must be told this input's shape. It takes a dimension of 0 for one that is not set."""
    return bool(item.shape) and (set(item.origins) != {"model"} or 0 in item.shape)


def _under(environment: dict[str, str], words: Words) -> Words:
    """Prefix a command with the steering variables. Results are untrusted, and the runner's paths mean nothing here."""
    assignments = [f"{name}={value}" for name, value in portable(environment).items()]
    return ["env", *assignments, *words] if assignments else words


def _model(failure: Failure) -> Model:
    return failure.as_model if isinstance(failure, Result) else failure.model


def _pinned(model: Model) -> str:
    """The model as an argument, at the revision that failed."""
    text = model.source or model.name
    if source_of_model(model).on_hub and model.revision:
        text += f"@{model.revision}"
    return f"./{text}" if text.startswith("-") else text


def _repro(model: str, variant: Variant, arch: str, command: str = "repro") -> Words:
    words = ["migraphx-triage", command, model, "--backend", variant.backend]
    if variant.precision != "fp32":
        words += ["--precision", variant.precision]
    if variant.dynamic:
        words.append("--dynamic")
    if BACKENDS[variant.backend].takes_arch and arch:
        words += ["--arch", arch]
    return words


def _driver(
    verb: str, path: str, setup: _Setup, shapes: Mapping[str, Sequence[int]], ranges: Mapping[str, Ranges]
) -> Words:
    traits = BACKENDS[setup.variant.backend]
    # The file goes first, because --input-dim swallows what follows it.
    words = ["migraphx-driver", verb, path, *traits.driver_flags]
    if setup.variant.precision != "fp32":
        words.append(f"--{setup.variant.precision}")
    words += _input_dims(shapes, ranges)
    for name in filter(str.isidentifier, setup.passes):
        words += ["-p", name]
    if traits.takes_arch:
        flags = ["--arch", setup.arch or DEFAULT_ARCH, *["--emulate"] * traits.is_emulated]
        return _under(setup.environment, ["migraphx-triage", "no-card", *flags, *words])
    return _under(GPU_TARGET_VARIABLES | setup.environment if traits.compiles_for_gpu else setup.environment, words)


def _input_dims(shapes: Mapping[str, Sequence[int]], ranges: Mapping[str, Ranges]) -> Words:
    """Build the driver's shape flags. If any is dynamic all are written so, since the parser refuses a mix."""
    words = []
    for name, shape in {**shapes, **ranges}.items():
        if ranges:
            axes = [f"{{min:{low},max:{high}}}" if low < high else str(low) for low, high in ranges.get(name, ())]
            words += ["--dyn-input-dim", f"@{name}", f"[{','.join(axes or map(str, shape))}]"]
        else:
            words += ["--input-dim", f"@{name}", *map(str, shape)]
    return words


def _driver_verb(failure: Failure) -> str:
    """Choose the driver's command that shows the failure, or "" if none does. It makes up its own inputs."""
    takes_any_values = all(map(_takes_any_values, failure.inputs))
    calibrates = failure.precision in CALIBRATED and failure.stage != "parse"
    if failure.stage in BUILDING_STAGES and (takes_any_values or not calibrates):
        return "compile"
    if not takes_any_values or failure.dynamic:
        return ""
    if failure.stage == "run":
        return "run"
    if failure.stage == "verify" and not calibrates and BACKENDS[failure.backend].driver_verifies:
        return "verify"
    return ""


def _takes_any_values(item: Input) -> bool:
    return "float" in item.type and item.values in ("normal", "positive")


def _fetch(failure: Failure, build: Build) -> tuple[list[Words], str]:
    """The commands that bring the model's files, and the path of the model then."""
    model = _model(failure)
    source = source_of_model(model)
    if source.kind == "path" and not is_archive(source.target):
        return [], _pinned(model)
    if source.kind == "hf" and not is_archive(source.file) and not source.file.startswith("-"):
        folder = source.target.partition("/")[2]
        return [_hub_download(source, model.revision, failure.weights, folder)], f"{folder}/{source.file}"
    folder = _folder_name(source)
    save = _repro(_pinned(model), Variant(failure.backend, "fp32"), build.arch)
    return [[*save, "--until", "inputs", "--save", folder]], f"{folder}/model.onnx"


def _hub_download(source: Source, revision: str, weights: tuple[str, ...], folder: str) -> Words:
    beside = PurePosixPath(source.file).parent
    words = ["hf", "download", source.target, source.file]
    words += [str(beside / name) for name in weights if not name.startswith("-")]
    if re.fullmatch(r"\w[\w.-]*", revision):
        words += ["--revision", revision]
    return [*words, "--local-dir", folder]


def _folder_name(source: Source) -> str:
    if source.kind == "path":
        return "model"
    safe_name = re.sub(r"[^\w.]+", "-", source.name)
    return safe_name[-60:].strip("-.") or "model"
