"""The commands that reproduce a case, as lists of words."""

import json
import re
from pathlib import PurePosixPath

from bot.core.errors import UsageError
from bot.core.names import Source, is_archive, parse_source
from bot.core.records import Result
from bot.ledger.records import Reproducer, Sighting

Words = list[str]
Case = Sighting | Result
_BEFORE_RUNNING = ("parse", "quantize", "compile")


def _model(case: Case) -> tuple[Source, str, str]:
    model = case.as_model if isinstance(case, Result) else case.model
    try:
        source = parse_source(model.source or model.name)
    except UsageError:
        source = Source("path", model.name)
    written = model.source or model.name
    pinned = f"{written}@{model.revision}" if source.kind in ("hf", "hf-export") and model.revision else written
    return source, f"./{pinned}" if pinned.startswith("-") else pinned, model.revision


def _free_shapes(case: Case) -> list[tuple[str, tuple[int, ...]]]:
    return [(item.name, item.shape) for item in case.inputs if set(item.origins) - {"model", "test data"}]


def _repro(model: str, backend: str, precision: str) -> Words:
    return [
        "migraphx-triage",
        "repro",
        model,
        "--backend",
        backend,
        *["--precision", precision] * (precision != "fp32"),
    ]


def repro(case: Case) -> Words:
    words = _repro(_model(case)[1], case.backend, case.precision)
    words += [f"--shape={name}={','.join(map(str, shape))}" for name, shape in _free_shapes(case)]
    if case.override:
        words += [
            f"--value={name}={json.dumps(value, separators=(',', ':'))}" for name, value in case.override.values.items()
        ]
        words += [f"--tolerance={case.override.tolerance:g}"] if case.override.tolerance else []
    return words


def of_reproducer(stored: Reproducer, folder: str) -> Words:
    if stored.backend.startswith("migraphx-") and stored.stage in _BEFORE_RUNNING:
        return ["migraphx-driver", "compile", f"{folder}/model.onnx", *_driver_flags(stored.backend, stored.precision)]
    return _repro(folder, stored.backend, stored.precision)


def _driver_flags(backend: str, precision: str) -> Words:
    return ["--ref" if backend == "migraphx-ref" else "--gpu", *[f"--{precision}"] * (precision != "fp32")]


def driver(case: Case, thrown: bool) -> list[Words]:
    """Nothing where the driver cannot show it: it makes up its own inputs, and cannot see a parser's wrong answer."""
    any_values_do = all("float" in item.type and item.values in ("normal", "positive") for item in case.inputs)
    verbs = dict.fromkeys(_BEFORE_RUNNING, "compile")
    verbs |= {"run": "run"} if any_values_do else {}
    verbs |= {"verify": "verify"} if any_values_do and case.backend == "migraphx-gpu" else {}
    if case.stage not in verbs or not (
        case.backend.startswith("migraphx-") or (case.backend == "ort-migraphx" and thrown)
    ):
        return []
    fetch, path = _download(case)
    # The file goes first, because --input-dim swallows what follows it.
    words = ["migraphx-driver", verbs[case.stage], path, *_driver_flags(case.backend, case.precision)]
    for item in case.inputs:
        if item.shape and (set(item.origins) != {"model"}):
            words += ["--input-dim", f"@{item.name}", *map(str, item.shape)]
    return [*fetch, words]


def _download(case: Case) -> tuple[list[Words], str]:
    source, pinned, revision = _model(case)
    folder = re.sub(r"[^\w.]+", "-", source.name if source.kind != "path" else "model")[-60:].strip("-.") or "model"
    if source.kind == "path" and not is_archive(source.target):
        return [], pinned
    if source.kind == "hf" and not is_archive(source.file) and not source.file.startswith("-"):
        folder = source.target.partition("/")[2]
        weights = [str(PurePosixPath(source.file).parent / name) for name in case.weights if not name.startswith("-")]
        flags = [*["--revision", revision] * bool(re.fullmatch(r"\w[\w.-]*", revision)), "--local-dir", folder]
        return [["hf", "download", source.target, source.file, *weights, *flags]], f"{folder}/{source.file}"
    save = ["migraphx-triage", "repro", pinned, "--backend", case.backend, "--until", "inputs", "--save", folder]
    return [save], f"{folder}/model.onnx"
