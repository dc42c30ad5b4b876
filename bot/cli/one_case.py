"""Running a single case in a scratch folder, for `repro` and `reduce`."""

import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace as with_fields
from pathlib import Path

from msgspec.structs import replace

from bot.core.config import ModelSettings, Settings
from bot.core.console import say
from bot.core.errors import ModelError, TriageError, UsageError
from bot.core.names import parse_source
from bot.core.records import CaseList, Job, Model, Result
from bot.core.terms import FORMAT
from bot.process.workspace import Workshop
from bot.reports.views import shape_text
from bot.results.folder import Folder
from bot.signatures.fingerprint import Signer
from bot.sources.catalog import Catalog
from bot.sources.fetch import Fetcher
from bot.sweep.model import Options
from bot.sweep.progress import Progress, outcome
from bot.sweep.schedule import sweep


def with_flags(settings: Settings, arguments: Namespace) -> Settings:
    flags = ModelSettings("*", dict(arguments.dim), dict(arguments.shape), dict(arguments.value), arguments.tolerance)
    return replace(
        settings,
        models=[*settings.models, flags],
        exclude=[],
        jobs=1,
        limits=replace(settings.limits, sweep_minutes=None),
    )


def _source(text: str) -> str:
    """A model's name, as an issue's table shows it, stands for its source."""
    if parse_source(text).kind != "path" or Path(text).exists() or Path(text.split("/")[0] or "/").exists():
        return text
    for pattern, source in (
        (r"onnx-ops/(.+)", "onnx-ops:"),
        (r"export/(.+/.+)", "hf-export:"),
        (r"(\w[\w.-]*/[\w.-]+/.+)", "hf:"),
    ):
        if found := re.fullmatch(pattern, text):
            return source + found[1]
    return text


def _the_model(workshop: Workshop, catalog: Catalog, text: str) -> Model:
    try:
        models = [
            found for model in catalog.models([_source(text)]) for found in Fetcher(workshop, catalog).expand(model)
        ]
    except ModelError as error:
        raise TriageError(f"Cannot get {text}: {error.title}. {error.detail}") from error
    if len(models) != 1:
        some = ", ".join(model.source for model in models[:5])
        raise UsageError(f"{text} holds {len(models)} models. Name one of them, such as: {some}")
    return models[0]


@contextmanager
def one_case(arguments: Namespace, workshop: Workshop, options: Options) -> Iterator[tuple[Folder, Result]]:
    catalog = Catalog(workshop)
    cases = CaseList(FORMAT, "", (Job(_the_model(workshop, catalog, arguments.model)),))
    backends = [arguments.backend] if arguments.backend else workshop.settings.backends[:1]
    with workshop.folder() as out:
        options = with_fields(options, out=out, backends=backends, precisions=[arguments.precision], fresh=True)
        folder = sweep(workshop, catalog, cases, options, Progress(quiet=True))
        result = next(folder.results())
        _check_flags(arguments, result)
        _show(folder, result, workshop.settings)
        yield folder, result


def _check_flags(arguments: Namespace, result: Result) -> None:
    """A misspelt name would test other inputs, and their pass would look like a fix."""
    names = [item.name for item in result.inputs]
    for name, _ in (*arguments.shape, *arguments.value) if names else ():
        if name not in names:
            raise UsageError(f"The model has no input {name!r}. Its inputs are: {', '.join(names[:20])}.")
    if arguments.dim and names and not any("settings" in item.origins for item in result.inputs):
        raise UsageError("The model has no dimension of the name that --dim gives. Check it, or use --shape.")


def _show(folder: Folder, result: Result, settings: Settings) -> None:
    log = folder.log(result)
    for item in result.inputs:
        say(f"Input {shape_text(item)}: {item.type}, {item.values}")
    if result.status == "fail":
        say(f"\n{log.rstrip()}\n")
    for note in (*result.notes, *([result.diagnosis.node] if result.diagnosis else ())):
        say(note)
    say(f"{result.model} {result.backend} {result.precision}: {outcome(result)}")
    if result.status == "fail":
        say(f"Fingerprint: {Signer(settings.rules)(log).id}")


def refuse_occupied(folder: Path, flag: str) -> None:
    """A folder that holds an earlier model.onnx of ours may be written again. Anything else is the user's."""
    ours = (folder / "model.onnx").is_file() and (folder / "test_data_set_0").is_dir()
    if folder.exists() and not (folder.is_dir() and (ours or not any(folder.iterdir()))):
        raise UsageError(f"{folder} is there already, and holds other things. Give {flag} a new folder.")
