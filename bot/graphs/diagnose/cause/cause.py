"""Finding what an engineer must fix in a small failing model: its trigger, and the pass at fault."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace
from onnx import inliner

from bot.core.findings import EMPTY_TENSOR, WAYS_TO_BE_WRONG
from bot.core.jobs.graph_jobs import Diagnose, Trial
from bot.core.migraphx.switches import OF_EVERY_TARGET
from bot.core.records.results import Cause
from bot.graphs.diagnose.cause.pass_at_fault import PassSearch
from bot.graphs.diagnose.cause.sizes import needed_size
from bot.graphs.diagnose.cause.trigger import TriggerFinding, TriggerSearch
from bot.graphs.diagnose.cause.witness import witness_of
from bot.graphs.diagnose.reduce.isolation import Isolation
from bot.graphs.diagnose.trials import TrialRunner
from bot.graphs.model.editing import fixed_value_info
from bot.graphs.model.graph import STANDARD_DOMAINS, depths_of, operator_name, subgraphs
from bot.graphs.references.agreement import TrustedReferences
from bot.graphs.references.specimen import Specimen

_TRIES = 3  # A memory bug does not show every time.
_MOST_EXPANSIONS = 2
_MOST_NODES_TO_SUSPECT = 20
_PADDING = "a padded result"


class CauseFinding(NamedTuple):
    specimen: Specimen
    cause: Cause
    at_fault: int | None = None  # the position of the node at fault, where a later one only notices
    is_in_doubt: bool = False  # the specimen is a plainer form, which may have another defect


def find_cause(job: Diagnose, specimen: Specimen, trials: TrialRunner, *, by_padding: bool) -> Iterator[CauseFinding]:
    """Yield ever better findings of the cause. `by_padding` says that padding has changed a value."""
    failure = _failure_of(specimen, trials)
    if failure is None:
        return
    if job.symptom == "error":
        found, failure = _of_error(job, specimen, trials, failure)
    else:
        found, failure = _with_trigger(job, specimen, trials, failure, by_padding=by_padding)
    # What a few nodes do together is most often a pass's doing, so their trigger waits for that search.
    if job.symptom == "error" or len(specimen.nodes) == 1 or not job.switches:
        yield found
    if job.switches:
        cause = _with_pass(job, found, trials, failure)
        found = found._replace(cause=cause, is_in_doubt=found.is_in_doubt and not cause.pass_at_fault)
        yield found
    if job.needs_witness:
        witness = witness_of(found.specimen, found.cause, trials, failure)
        yield found._replace(cause=replace(found.cause, witness=witness))
    if job.is_from_helper and not found.cause.pass_at_fault and (noticed := _only_noticed(job, found, trials)):
        yield noticed


def _failure_of(specimen: Specimen, trials: TrialRunner) -> Trial | None:
    tries = (trials.run_unless_just_failed(specimen) for _ in range(_TRIES))
    return next(filter(trials.shows_failure, tries), None)


def _of_error(job: Diagnose, specimen: Specimen, trials: TrialRunner, failure: Trial) -> tuple[CauseFinding, Trial]:
    finding = TriggerFinding(specimen, (), failure)
    is_searched = job.wants_trigger and len(specimen.nodes) == 1 and not subgraphs(specimen.nodes[0])
    if is_searched:
        finding = TriggerSearch(specimen, trials, failure).run()
    cause = _with_sizes_and_modes(job, finding, trials)
    if not is_searched and not cause.trigger:
        cause = replace(cause, trigger=None)
    return CauseFinding(finding.specimen, cause), finding.failure


def _with_trigger(
    job: Diagnose, specimen: Specimen, trials: TrialRunner, failure: Trial, *, by_padding: bool
) -> tuple[CauseFinding, Trial]:
    outer: list[str] = []
    if len(specimen.nodes) > 1:
        before = [f"{name} before it" for name in dict.fromkeys(_pattern(specimen)[:-1])]
        finding = TriggerFinding(specimen, (_PADDING,) if by_padding else tuple(before), failure)
    else:
        finding = TriggerSearch(specimen, trials, failure).run()
    while len(finding.specimen.nodes) == 1 and len(outer) < _MOST_EXPANSIONS:
        part = _failing_part(finding.specimen, trials)
        its_failure = _failure_of(part, trials) if part else None
        if part is None or its_failure is None:
            break
        outer.append(operator_name(finding.specimen.nodes[0]))
        finding = TriggerSearch(part, trials, its_failure).run()
    cause = _with_sizes_and_modes(job, finding, trials)
    cause = replace(cause, how=_how(finding.failure, cause.trigger or ()), outer_operators=tuple(outer))
    return CauseFinding(finding.specimen, cause, is_in_doubt=finding.is_in_doubt), finding.failure


def _with_sizes_and_modes(job: Diagnose, finding: TriggerFinding, trials: TrialRunner) -> Cause:
    """Complete a trigger. Many defects show only at some sizes, so most sizes identify one only by themselves."""
    specimen = finding.specimen
    modes = _needed_modes(job, specimen, trials, finding.failure)
    size = "" if trials.free_axes else needed_size(specimen, trials, finding.failure)
    is_alone = not finding.features and not modes and len(specimen.nodes) == 1
    if size and (is_alone or size == EMPTY_TENSOR):
        return Cause(trigger=(*finding.features, size, *modes), also_needs=finding.also_needs)
    return Cause(trigger=(*finding.features, *modes), also_needs=(*finding.also_needs, *filter(None, [size])))


def _needed_modes(job: Diagnose, specimen: Specimen, trials: TrialRunner, failure: Trial) -> tuple[str, ...]:
    modes = []
    if job.precision != "fp32" and trials.run(specimen, like=failure, in_fp32=True).passed:
        modes.append(f"{job.precision} precision")
    if trials.free_axes and trials.run(specimen, like=failure, static=True).passed:
        modes.append("dynamic shapes")
    return tuple(modes)


def _how(failure: Trial, features: tuple[str, ...]) -> str:
    if not failure.wrong:
        return "hang" if failure.symptom == "hang" else "crash"
    is_only_passed_on = failure.wrong[0].kind == "non-finite" and not {"NaN", "infinity"}.isdisjoint(features)
    return WAYS_TO_BE_WRONG["drift"] if is_only_passed_on else failure.wrong[0].headline


def _with_pass(job: Diagnose, found: CauseFinding, trials: TrialRunner, failure: Trial) -> Cause:
    cause = found.cause
    switches = job.switches
    if job.tries_ref:
        on_ref = trials.run(found.specimen, like=failure, on_ref=True)
        if trials.shows_failure(on_ref):
            cause = replace(cause, on_ref="fails")
            switches = [switch for switch in switches if switch in OF_EVERY_TARGET or switch.part is None]
        elif on_ref.passed:
            cause = replace(cause, on_ref="passes")
    search = PassSearch(found.specimen, trials, failure)
    cure = search.first_cure(switches)
    if cure is None:
        return cause
    broken = search.least_broken(cure, on_ref=cause.on_ref == "fails")
    return replace(
        cause,
        pass_at_fault=cure.name,
        pattern=_pattern(broken),
        rule=search.rule_at_fault(cure, broken, on_ref=cause.on_ref == "fails"),
        workaround=cure.env,
        part=cure.part,
    )


def _only_noticed(job: Diagnose, found: CauseFinding, trials: TrialRunner) -> CauseFinding | None:
    """Blame the first node whose output has the wrong type or shape, if the node that threw only noticed that."""
    specimen = found.specimen
    checker = trials.checking_forms()
    for position, node in enumerate(specimen.nodes[:-1][:_MOST_NODES_TO_SUSPECT]):
        alone = specimen.cut([position])
        if node.op_type != "Constant" and checker.shows_failure(failure := checker.run(alone)):
            its, _ = _with_trigger(replace(job, precision="fp32"), alone, checker, failure, by_padding=False)
            at_fault = operator_name(its.specimen.nodes[0])
            if at_fault == operator_name(node):
                cause = replace(its.cause, noticed_by=operator_name(specimen.nodes[-1]), on_ref=found.cause.on_ref)
                return CauseFinding(specimen, cause, at_fault=position)
    return None


def _pattern(specimen: Specimen) -> tuple[str, ...]:
    """The operators, each after those that it reads from, in an order that does not depend on the file's."""
    placed = [
        (depth, operator_name(node))
        for depth, node in zip(depths_of(specimen.nodes), specimen.nodes, strict=True)
        if node.op_type != "Constant" or len(specimen.nodes) == 1
    ]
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
