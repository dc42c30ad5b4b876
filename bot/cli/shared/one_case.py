"""Running a single case in a scratch folder, for `repro` and `reduce`."""

import dataclasses
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from bot.core.errors import ModelError, TriageError, UsageError
from bot.core.names import written_source
from bot.core.records.case_list import CaseList, Job
from bot.core.records.results import Model, Result
from bot.core.settings.schema import ModelSettings, Settings
from bot.core.system.console import say
from bot.core.terms import FORMAT
from bot.process.workspace import Workspace
from bot.reports.views import shape_text
from bot.results.folder import Folder
from bot.results.wording import case_name, outcome
from bot.signatures.fingerprint import Signer
from bot.sources.catalog import Catalog
from bot.sources.fetch import Fetcher
from bot.sweep.options import Options
from bot.sweep.progress import Progress
from bot.sweep.run import sweep


def with_flags(settings: Settings, arguments: Namespace) -> Settings:
    flags = ModelSettings(
        match="*",
        dims=dict(arguments.dim),
        shapes=dict(arguments.shape),
        values=dict(arguments.value),
        tolerance=arguments.tolerance,
    )
    return replace(
        settings,
        models=[*settings.models, flags],
        exclude=[],
        jobs=1,
        archs=settings.archs[:1],
        limits=replace(settings.limits, sweep_minutes=None),
    )


@contextmanager
def one_case(arguments: Namespace, workspace: Workspace, options: Options) -> Iterator[tuple[Folder, Result]]:
    """The flags choose the case, and its folder takes the place of `options.out`."""
    catalog = Catalog(workspace)
    job = Job(model=the_model(workspace, catalog, arguments.model))
    cases = CaseList(format=FORMAT, id="", jobs=(job,))
    backends = [arguments.backend] if arguments.backend else workspace.settings.backends[:1]
    with workspace.scratch.folder() as out:
        options = dataclasses.replace(
            options,
            out=out,
            backends=backends,
            precisions=[arguments.precision or "fp32"],
            shapes="dynamic" if arguments.dynamic else "static",
            archs=arguments.arch[-1:],
            fresh=True,
            keeps_results=False,
        )
        folder = sweep(workspace, catalog, cases, options, Progress(quiet=True))
        result = next(folder.results())
        _check_flags(arguments, result)
        _show(folder, result, workspace.settings)
        yield folder, result


def refuse_occupied(folder: Path, flag: str) -> None:
    """A folder that holds an earlier model.onnx of ours may be written again. Anything else is the user's."""
    is_ours = (folder / "model.onnx").is_file() and (folder / "test_data_set_0").is_dir()
    is_empty = folder.is_dir() and not any(folder.iterdir())
    if folder.exists() and not is_ours and not is_empty:
        raise UsageError(f"{folder} is there already, and holds other things. Give {flag} a new folder.")


def the_model(workspace: Workspace, catalog: Catalog, text: str) -> Model:
    fetcher = Fetcher(workspace, catalog)
    models = []
    try:
        for listed in catalog.models([written_source(text, Path())]):
            models += fetcher.expand(listed)
    except ModelError as error:
        raise TriageError(f"Cannot get {text}: {error.title}. {error.detail}") from error
    if len(models) != 1:
        some = ", ".join(model.source for model in models[:5])
        raise UsageError(f"{text} holds {len(models)} models. Name one of them, such as: {some}")
    return models[0]


def _check_flags(arguments: Namespace, result: Result) -> None:
    """A misspelt name would test other inputs, and their pass would look like a fix."""
    names = [item.name for item in result.inputs]
    if not names:
        return
    for name, _ in (*arguments.shape, *arguments.value):
        if name not in names:
            raise UsageError(f"The model has no input {name!r}. Its inputs are: {', '.join(names[:20])}.")
    if arguments.dim and not any("settings" in item.origins for item in result.inputs):
        raise UsageError("The model has no dimension of the name that --dim gives. Check it, or use --shape.")


def _show(folder: Folder, result: Result, settings: Settings) -> None:
    log = folder.log(result)
    for item in result.inputs:
        say(f"Input {shape_text(item)}: {item.type}, {item.values}")
    if result.status == "fail":
        say(f"\n{log.rstrip()}\n")
    for name, value in result.environment.items():
        say(f"With {name}={value}")
    for note in result.notes:
        say(note)
    if result.diagnosis:
        say(result.diagnosis.node)
    say(f"{case_name(result)}: {outcome(result)}")
    if result.status == "fail":
        say(f"Fingerprint: {Signer(settings.rules)(log).id}")
