"""A result in a few words, for a console or a table."""

from collections.abc import Mapping

from bot.core.backends import BACKENDS
from bot.core.records.results import BaselineRun, Rest, Result, Workaround
from bot.core.system.console import plural
from bot.core.terms import is_before


def outcome(result: Result) -> str:
    if result.status == "fail":
        return f"fail at {result.stage} ({result.blame}): {result.title}"
    if result.status == "skip":
        return f"skip: {result.reason}"
    if is_before(result.stage, "parse"):
        return f"stopped after {result.stage}, so the backend was not tested"
    if result.stage == "compile" and BACKENDS[result.backend].compiles_only:
        return "compiles, with kernels skipped" if result.build.kernels_skipped else "compiles"
    if result.stage != "verify":
        return f"pass, as far as {result.stage}"
    return "pass"


def case_name(result: Result) -> str:
    """Name a result's case, with its architecture only if one sweep can have several."""
    return str(result.case if BACKENDS[result.backend].takes_arch else result.case.on_any_gpu())


def node_at_fault(node: str) -> str:
    """Introduce a diagnosis's node, whose shapes and values may be smaller than the model's."""
    return f"Cut down to its plainest failing form, it is {node}"


def behind_the_first(count: int, rest: Rest, workaround: Workaround | None) -> str:
    """Say what testing a model past its first defect has shown. `count` is the number of further defects."""
    found = f"{plural(count, 'more defect')}, then " if count else ""
    ending = "the rest passes" if rest.complete else "not tested past this point"
    return found + ending + ("; it has a workaround" if workaround and workaround.steps else "")


def on_baseline(run: BaselineRun) -> str:
    where = f"on the baseline, {run.build.label}"
    if run.observation == "passes":
        return f"It passes {where}, so this is a regression."
    if run.observation == "fails":
        return f"It fails {where}, too, so this is an old defect."
    if run.observation == "not run":
        return f"It gives no verdict {where}."
    return f"It fails in another way {where}, which does not show whether this defect is new: {run.title}"


def variables(changed: Mapping[str, str]) -> str:
    """Word steering variables that have changed. An empty value is one that is no longer set."""
    return ", ".join(f"{name}={value}" if value else f"no {name}" for name, value in changed.items())
