"""Finding what an engineer must fix in a small failing model: its trigger, and the pass at fault."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace
from onnx import inliner

from bot.core.findings import WAYS_TO_BE_WRONG
from bot.core.jobs.graph_jobs import Diagnose, Trial
from bot.core.migraphx.switches import OF_EVERY_TARGET
from bot.core.records.results import Cause
from bot.graphs.diagnose.cause.pass_at_fault import PassSearch
from bot.graphs.diagnose.cause.sizes import needed_sizes
from bot.graphs.diagnose.cause.trigger import TriggerSearch
from bot.graphs.diagnose.reduce.isolation import Isolation
from bot.graphs.diagnose.trials import TrialRunner
from bot.graphs.model.editing import fixed_value_info
from bot.graphs.model.graph import STANDARD_DOMAINS, operator_name
from bot.graphs.references.agreement import TrustedReferences
from bot.graphs.references.specimen import Specimen

_TRIES = 3  # A memory bug does not show every time.
_MOST_EXPANSIONS = 2
_PADDING = "a padded result"


class CauseFinding(NamedTuple):
    specimen: Specimen
    cause: Cause


def find_cause(job: Diagnose, specimen: Specimen, trials: TrialRunner, *, by_padding: bool) -> Iterator[CauseFinding]:
    """Yield ever better findings of the cause. `by_padding` says that padding has changed a value."""
    failure = _failure_of(specimen, trials)
    if failure is None:
        return
    found = CauseFinding(specimen, Cause())
    if job.symptom != "error":
        found, failure = _with_trigger(job, specimen, trials, failure, by_padding=by_padding)
        if len(specimen.nodes) == 1 or not job.switches:  # what a few nodes do together is most often a pass's doing
            yield found
    elif needs := _needed_sizes_and_modes(job, specimen, trials, failure, features=()):
        found = CauseFinding(specimen, Cause(trigger=needs))
        yield found
    if job.switches:
        yield found._replace(cause=_with_pass(job, found, trials, failure))


def _failure_of(specimen: Specimen, trials: TrialRunner) -> Trial | None:
    return next(filter(trials.shows_failure, (trials.run(specimen) for _ in range(_TRIES))), None)


def _with_trigger(
    job: Diagnose, specimen: Specimen, trials: TrialRunner, failure: Trial, *, by_padding: bool
) -> tuple[CauseFinding, Trial]:
    outer: list[str] = []
    if len(specimen.nodes) > 1:
        before = [f"{name} before it" for name in dict.fromkeys(_pattern(specimen)[:-1])]
        features = (_PADDING,) if by_padding else tuple(before)
    else:
        specimen, features, failure = TriggerSearch(specimen, trials, failure).run()
    while len(specimen.nodes) == 1 and len(outer) < _MOST_EXPANSIONS:
        part = _failing_part(specimen, trials)
        its_failure = _failure_of(part, trials) if part else None
        if part is None or its_failure is None:
            break
        outer.append(operator_name(specimen.nodes[0]))
        specimen, features, failure = TriggerSearch(part, trials, its_failure).run()
    features += _needed_sizes_and_modes(job, specimen, trials, failure, features)
    cause = Cause(trigger=features, how=_how(failure, features), outer_operators=tuple(outer))
    return CauseFinding(specimen, cause), failure


def _needed_sizes_and_modes(
    job: Diagnose, specimen: Specimen, trials: TrialRunner, failure: Trial, features: tuple[str, ...]
) -> tuple[str, ...]:
    modes = _needed_modes(job, specimen, trials, failure)
    if trials.free_axes:  # their sizes are in their ranges
        return modes
    has_other_trigger = bool(features or modes) or len(specimen.nodes) > 1
    return needed_sizes(specimen, trials, failure, has_other_trigger=has_other_trigger) + modes


def _needed_modes(job: Diagnose, specimen: Specimen, trials: TrialRunner, failure: Trial) -> tuple[str, ...]:
    modes = []
    if job.precision != "fp32" and trials.run(specimen, like=failure, in_fp32=True).passed:
        modes.append(f"{job.precision} precision")
    if trials.free_axes and trials.run(specimen, like=failure, static=True).passed:
        modes.append("dynamic shapes")
    return tuple(modes)


def _how(failure: Trial, features: tuple[str, ...]) -> str:
    if not failure.wrong:
        return failure.symptom
    is_only_passed_on = failure.wrong[0].kind == "non-finite" and not {"NaN", "infinity"}.isdisjoint(features)
    return WAYS_TO_BE_WRONG["drift"] if is_only_passed_on else failure.wrong[0].headline


def _with_pass(job: Diagnose, found: CauseFinding, trials: TrialRunner, failure: Trial) -> Cause:
    cause = found.cause
    switches = job.switches
    if job.tries_ref:
        on_ref = trials.run(found.specimen, like=failure, on_ref=True)
        if trials.shows_failure(on_ref):
            cause = replace(cause, on_ref="fails", part="parser")
            switches = [switch for switch in switches if switch in OF_EVERY_TARGET or switch.part is None]
        elif on_ref.passed:
            cause = replace(cause, on_ref="passes")
    search = PassSearch(found.specimen, trials, failure)
    cure = search.first_cure(switches)
    if cure is None:
        return cause
    return replace(
        cause,
        pass_at_fault=cure.name,
        pattern=_pattern(search.least_broken(cure, on_ref=cause.on_ref == "fails")),
        workaround=cure.env,
        part=cure.part,
    )


def _pattern(specimen: Specimen) -> tuple[str, ...]:
    """The operators, each after those that it reads from, in an order that does not depend on the file's."""
    depths: dict[str, int] = {}
    placed = []
    for node in specimen.nodes:
        if node.op_type == "Constant" and len(specimen.nodes) > 1:
            continue
        depth = max((depths.get(name, 0) for name in node.input), default=0) + 1
        depths.update(dict.fromkeys(filter(None, node.output), depth))
        placed.append((depth, operator_name(node)))
    return tuple(name for _, name in sorted(placed))


def _failing_part(specimen: Specimen, trials: TrialRunner) -> Specimen | None:
    """Expand the specimen's one node into ONNX's definition of it, and find the first part that fails alone."""
    (node,) = specimen.nodes
    if node.domain not in STANDARD_DOMAINS:
        return None
    typed = specimen.self_contained()  # A definition may depend on types, and the inliner looks at no weight's.
    typed.graph.value_info.extend(fixed_value_info(name, specimen.value(name)) for name in specimen.weights)
    try:
        model = inliner.inline_selected_functions(typed, [(node.domain, node.op_type)], inline_schema_functions=True)
    except Exception:  # The inliner raises whatever its C++ does.
        return None
    if any(part.op_type == node.op_type for part in model.graph.node):
        return None
    expanded = TrustedReferences(specimen).evaluate(model, specimen.data.inputs)
    if expanded is None:
        return None
    return Isolation(expanded, trials, outputs=[]).first_failing_node()
