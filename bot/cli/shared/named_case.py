"""The one case that a command's flags name: finding its model, running it and printing its result."""

import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bot.cli.shared.flag_groups import CaseFlags
from bot.core.errors import ModelError, TriageError, UsageError
from bot.core.names import written_source
from bot.core.records.case_list import Job
from bot.core.records.results import Model, Result
from bot.core.settings.schema import Settings
from bot.core.system.console import say
from bot.process.workspace import Workspace, open_workspace
from bot.reports.views import shape_text
from bot.results.wording import case_name, node_at_fault, on_baseline, outcome
from bot.signatures.fingerprint import Signer
from bot.sources.catalog import Catalog
from bot.sources.fetch import Fetched, Fetcher
from bot.sweep.options import CaseOptions
from bot.sweep.scratch_run import CaseOutput, ScratchRun, scratch_settings


def run_named_case(
    flags: CaseFlags,
    settings: Settings,
    options: CaseOptions,
    on_prepared: Callable[[Workspace, Fetched, Path], None] | None = None,
) -> CaseOutput:
    """Run the case that the flags name. They take the place of whatever `options` says of the case itself."""
    with open_workspace(scratch_settings(settings)) as workspace:
        catalog = Catalog(workspace)
        scratch = dataclasses.replace(
            ScratchRun(jobs=[Job(model=find_model(workspace, catalog, flags.model))], **vars(options)),
            backends=[flags.backend] if flags.backend else settings.backends[:1],
            precisions=[flags.precision or "fp32"],
            shapes="dynamic" if flags.dynamic else "static",
            archs=flags.arch[-1:],
            strict_archs=True,
            on_prepared=partial(on_prepared, workspace) if on_prepared else None,
        )
        output, *_ = scratch.run_in(workspace, catalog)
    _check_input_names(flags, output.result)
    return output


def refuse_occupied(folder: Path, flag: str) -> None:
    """Refuse to write into a folder of the user's. One that holds an earlier model.onnx of ours may be reused."""
    is_ours = (folder / "model.onnx").is_file() and (folder / "test_data_set_0").is_dir()
    is_empty = folder.is_dir() and not any(folder.iterdir())
    if folder.exists() and not is_ours and not is_empty:
        raise UsageError(f"{folder} is there already, and holds other things. Give {flag} a new folder.")


def find_model(workspace: Workspace, catalog: Catalog, text: str) -> Model:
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


def _check_input_names(flags: CaseFlags, result: Result) -> None:
    """Refuse a flag that names no input or dimension: other inputs would be tested, and a pass would look fixed."""
    names = [item.name for item in result.inputs]
    if not names:
        return
    for name, _ in (*flags.shape, *flags.value):
        if name not in names:
            raise UsageError(f"The model has no input {name!r}. Its inputs are: {', '.join(names[:20])}.")
    if flags.dim and not any("settings" in item.origins for item in result.inputs):
        raise UsageError("The model has no dimension of the name that --dim gives. Check it, or use --shape.")


def show_case(output: CaseOutput, settings: Settings) -> None:
    result = output.result
    log = output.log
    for item in result.inputs:
        say(f"Input {shape_text(item)}: {item.type}, {item.values}")
    if result.status == "fail":
        say(f"\n{log.rstrip()}\n")
    for name, value in result.environment.items():
        say(f"With {name}={value}")
    for note in result.notes:
        say(note)
    if result.diagnosis:
        say(node_at_fault(result.diagnosis.node))
    say(f"{case_name(result)}: {outcome(result)}")
    if result.status == "fail":
        say(f"Fingerprint: {Signer(settings.rules)(log).id}")
    if result.baseline:
        say(on_baseline(result.baseline))
