"""The variables of an issue's templates."""

import math
import re
from collections.abc import Sequence, Set
from urllib.parse import quote

from bot.core.backends import BACKENDS
from bot.core.cases import CaseKey
from bot.core.migraphx.source_files import file_of_parser, file_of_pass, is_shared_code
from bot.core.records.results import Build, Diagnosis, Input, Model
from bot.core.settings.schema import Issues
from bot.core.system.console import human_size
from bot.core.terms import OWN_LINE, is_before
from bot.ledger.identity import joins
from bot.ledger.queries import classify, evidence
from bot.ledger.queries.passes_elsewhere import passing_places
from bot.ledger.records import FirstSeen, Ledger, Sighting, Signature
from bot.ledger.store.state import State
from bot.ledger.theirs import Likeness
from bot.reports import commands
from bot.reports.escape import shell
from bot.reports.views import View, older_builds, shape_text, summary, workaround_view

_SHOWN_SHAPES = 3
_LONGEST_COMMAND = 12_000
_REVISION = re.compile(r"\w[\w.-]{3,60}")
_MOST_RELATED = 10


def issue_view(ledger: Ledger, signature: Signature, settings: Issues, state: State, needing: Set[str]) -> View:
    """Build the variables. `needing` names the models that need the operator which this signature lacks."""
    in_order = sorted(signature.sightings.items(), key=lambda pair: _failing_and_smallest_first(*pair))
    cases = [sighting for _, sighting in in_order]
    passes = passing_places(ledger, signature)
    shown = [sighting for sighting in cases if sighting.is_failing] or cases
    cleared = [sighting for sighting in cases if sighting.cleared_on and sighting.outcome != "retired"]
    founder = signature.founder
    # A seed may give another model in another release, so a generated model is shown by its reproducer alone.
    models = [sighting for sighting in cases if sighting.model.kind != "generated"]
    example = min(models, key=lambda sighting: (not sighting.is_failing, sighting.is_hidden), default=None)
    return {
        "signature": summary(signature, settings),
        "error": founder.log,
        "message": "\n".join(_printed_lines(founder.log)),
        "missing_operator": signature.missing_operator,
        "variants": _other_wordings(signature, former=False),
        "former_wordings": _other_wordings(signature, former=True),
        "group": signature.group,
        "joined": sorted(item.issue for item in joins.joined_signatures(ledger, signature) if item.issue),
        "site": _site(ledger, signature, settings),
        "code": _code(ledger, signature, settings),
        "evidence": cases[0].evidence if cases else "",
        "builds": sorted({ledger.build(sighting.build).label for sighting in shown}),
        "methods": _methods({ledger.build(seen.build) for seen in shown if not is_before(seen.stage, "compile")}),
        "first_seen": _first_seen(signature.first_seen),
        "related": [{"issue": number, "why": likeness} for number, likeness in _shown_related(signature)],
        "needed_by": sorted(needing - {case.model for case in signature.sightings}),
        "cleared_on": sorted({ledger.build(sighting.cleared_on).label for sighting in cleared}),
        "regression": _ends(ledger, signature, [seen for seen in shown if seen.regression], settings),
        "uncovered": _ends(ledger, signature, [seen for seen in shown if seen.uncovered], settings),
        "baseline": _baseline(ledger, signature, shown),
        "cases": [_case(ledger, signature, sighting, passes.get(case, [])) for case, sighting in in_order],
        "older": older_builds(ledger, signature),
        "diagnosis": diagnosis_view(signature.diagnosis),
        "workaround": workaround_view(ledger, signature),
        "reproducer": reproducer_view(signature, state),
        "reproducer_holds": evidence.only_reproducer_holds(ledger, signature),
        "sweeps_needed": evidence.sweeps_needed(signature, settings),
        "example": _example(signature, example, ledger.build(example.build)) if example else None,
    }


def _printed_lines(log: str) -> list[str]:
    """Select what the backend itself printed. The bot's own lines, and those indented under them, are left out."""
    lines = []
    is_own = False
    for line in log.splitlines():
        is_own = line.startswith(OWN_LINE) or (is_own and line.startswith("  "))
        if not is_own:
            lines.append(line)
    return lines


def _other_wordings(signature: Signature, *, former: bool) -> list[str]:
    others = [sample for sample in signature.finest_samples.values() if sample is not signature.founder]
    titles = (sample.fingerprint.title for sample in others if sample.former == former)
    return [title for title in dict.fromkeys(titles) if title != signature.founder.fingerprint.title]


def _failing_and_smallest_first(case: CaseKey, sighting: Sighting) -> tuple[object, ...]:
    return not sighting.is_failing, sighting.expected, sighting.model.size or math.inf, case


def _case(ledger: Ledger, signature: Signature, sighting: Sighting, passes_on: list[str]) -> View:
    sample = signature.samples.get(sighting.fingerprint)
    resolved = {other.id: other for other in map(ledger.resolve, sighting.others) if other and other is not signature}
    others = [{"title": other.title, "issue": other.issue} for other in resolved.values()]
    view = {
        "model": sighting.model.name,
        "url": _model_url(sighting.model),
        "size": human_size(sighting.model.size) if sighting.model.size else "",
        "stage": sighting.stage,
        "backend": sighting.backend,
        "precision": sighting.variant.mode,
        "arch": ledger.build(sighting.build).arch,
        "shapes": _shapes(sighting.inputs),
        "outcome": sighting.outcome,
        "how": "" if sighting.how in (signature.title, signature.founder.fingerprint.title) else sighting.how,
        "trigger": list(sighting.trigger),
        "operator": sample.operator_at_fault if sample and signature.group else "",
        "blocked": sighting.blocked,
        "behind": others[0] if sighting.is_hidden and others else None,
        "other_defects": others,
        "complete": sighting.complete,
        "is_model": sighting.model.kind == "real",
        "steered": [f"{name}={value}" for name, value in sighting.steered.items()],
        "compiles_only": BACKENDS[sighting.backend].compiles_only,
        "expected": sighting.expected,
        "detail": sighting.detail,
        "next_issue": None,
        "passes_on": passes_on,
    }
    if moved_to := ledger.resolve(sighting.detail):
        return view | {"detail": moved_to.title, "next_issue": moved_to.issue}
    return view


def _shapes(inputs: Sequence[Input]) -> str:
    text = " ".join(map(shape_text, inputs[:_SHOWN_SHAPES]))
    if len(inputs) > _SHOWN_SHAPES:
        text += f" and {len(inputs) - _SHOWN_SHAPES} more"
    return text


def _model_url(model: Model) -> str:
    source = commands.source_of_model(model)
    if source.on_hub:
        repository = f"https://huggingface.co/{quote(source.target)}"
        revision = quote(model.revision or "main")
        if source.kind == "hf" and source.file:
            return f"{repository}/blob/{revision}/{quote(source.file)}"
        return f"{repository}/tree/{revision}"
    return model.source if model.source.startswith("https:") else ""


def _is_in_repository(build: Build) -> bool:
    """Whether the build's commit can be linked in MIGraphX's repository."""
    return build.name == "MIGraphX" and _REVISION.fullmatch(build.commit) is not None


def _site(ledger: Ledger, signature: Signature, settings: Issues) -> View | None:
    """The place of the throw. A shared helper's is linked only if there is no better code to link."""
    place = classify.place_of(signature)
    if not place:
        return None
    file, line = place
    url = _source_url(ledger, signature, settings, f"{file}#L{line}")
    return {"place": f"{file}:{line}", "url": "" if _code(ledger, signature, settings) else url}


def _code(ledger: Ledger, signature: Signature, settings: Issues) -> View | None:
    """The file of the pass or the operator at fault, for a failure that no throw in that file points to."""
    diagnosis = signature.diagnosis
    place = classify.place_of(signature)
    if diagnosis is None or signature.blame != "compiler" or (place and not is_shared_code(place[0])):
        return None
    if not any(BACKENDS[sighting.backend].part for sighting in classify.cases_of(signature)):
        return None  # none of MIGraphX's code has run
    if diagnosis.cause.pass_at_fault:
        file = file_of_pass(diagnosis.cause.pass_at_fault)
    else:
        file = file_of_parser(diagnosis.operator) if classify.part_of(signature) in (None, "parser") else ""
    return {"place": file, "url": _source_url(ledger, signature, settings, file)} if file else None


def _source_url(ledger: Ledger, signature: Signature, settings: Issues, place: str) -> str:
    build = ledger.build(signature.founder.build)
    return f"{settings.source_url.rstrip('/')}/blob/{build.commit}/{place}" if _is_in_repository(build) else ""


def _methods(builds: set[Build]) -> View:
    """How the cases were compiled, where that was not in the usual way."""
    without_card = [build for build in builds if build.device not in ("", "emulated")]
    passes = max((build.passes for build in builds), default=())
    return {
        "devices": sorted({build.device for build in without_card}),
        "kernels_skipped": bool(without_card) and all(build.kernels_skipped for build in without_card),
        "lacks_mlir": any(build.lacks_mlir for build in without_card),
        "passes": list(dict.fromkeys(passes)),
        "emulated": any(build.device == "emulated" for build in builds),
    }


def _first_seen(first: FirstSeen | None) -> View | None:
    return {"build": first.build, "date": f"{first.time:%Y-%m-%d}"} if first else None


def _ends(ledger: Ledger, signature: Signature, cases: Sequence[Sighting], settings: Issues) -> View | None:
    """The two builds between which the first of these cases began to fail."""
    case = next(iter(cases), None)
    if case is None or case.case_ends is None:
        return None
    good, bad = map(ledger.build, case.case_ends)
    url = ""
    if _is_in_repository(good) and _is_in_repository(bad) and good.commit != bad.commit:
        url = f"{settings.source_url.rstrip('/')}/compare/{good.commit}...{bad.commit}"
    record = ledger.cases.get(CaseKey(case.model.name, case.variant, bad.arch))
    first_seen_on = signature.first_seen.build if signature.first_seen else ""
    showed_then = any(seen.since < case.since and not seen.case_ends for seen in evidence.showing(signature))
    return {
        "good": good.label,
        "bad": bad.label,
        "url": url,
        "model": case.model.name,
        "by_baseline": case.baseline is not None and case.baseline[:2] == (case.case_ends[0], "passes"),
        "steered": bool(record and record.last_good and record.last_good.steering != record.last.steering),
        "seen_before": good.label in (first_seen_on, bad.label) or (showed_then and first_seen_on != bad.label),
    }


def _baseline(ledger: Ledger, signature: Signature, cases: Sequence[Sighting]) -> View | None:
    """What a reproducer does on the baseline. A pass there counts most, and a failure only if no case regressed."""
    runs = [sighting.baseline for sighting in cases if sighting.baseline]
    run = next((run for run in runs if run.observation == "passes"), next(iter(runs), None))
    is_regression = signature.came_back or any(sighting.regression for sighting in cases)
    if run is None or (run.observation == "fails" and is_regression):
        return None
    return {"build": ledger.build(run.build).label, "outcome": run.observation, "late": run.is_late}


def diagnosis_view(diagnosis: Diagnosis | None) -> View | None:
    if diagnosis is None:
        return None
    cause = diagnosis.cause
    return {
        "operator": diagnosis.operator,
        "node": diagnosis.node,
        "values": diagnosis.values,
        "evaluator_agrees": diagnosis.evaluator_agrees,
        "trigger": [] if len(cause.pattern) > 1 else list(cause.trigger or ()),
        "outer_operators": list(cause.outer_operators),
        "how": cause.how,
        "pass_at_fault": cause.pass_at_fault,
        "pattern": list(cause.pattern),
        "workaround": " ".join(f"{name}={value}" for name, value in cause.workaround.items()),
        "on_ref": cause.on_ref,
        "witness": cause.witness,
        "also_needs": list(cause.also_needs),
        "noticed_by": cause.noticed_by,
        "rule": cause.rule,
        "fails_in": list(cause.fails_in or ()),
        "runs_for_a_pass": cause.runs_for_a_pass,
    }


def reproducer_view(signature: Signature, state: State) -> View | None:
    stored = signature.reproducer
    if stored is None:
        return None
    home = signature.reproducer_home
    fetch = commands.fetch_stored(state, home)
    run = commands.of_reproducer(stored, state.reproducer_path(home))
    test_runner = commands.test_runner(stored, state.reproducer_path(home))
    return {
        "model": stored.model,
        "url": state.link(home),
        "nodes": stored.diagnosis.nodes,
        "size": human_size(stored.diagnosis.size),
        "text": stored.diagnosis.text,
        "command": shell(commands.of_signature(signature, stored, state)),
        "commands": commands.script([*fetch, run]),
        "test_runner": shell([*fetch, test_runner]) if test_runner else "",
    }


def _example(signature: Signature, sighting: Sighting, build: Build) -> View:
    driver = commands.driver(sighting, build, thrown_by_migraphx=bool(signature.founder.site))
    repro = commands.showing_defect(sighting, build, is_hidden=sighting.is_hidden)
    return {
        "model": sighting.model.name,
        "hidden": sighting.is_hidden,
        "repro": _unless_too_long(shell([repro])),
        "driver": "" if sighting.is_hidden else _unless_too_long(commands.script(driver)),
        "inputs": list(map(_input, sighting.inputs)),
    }


def _unless_too_long(command: str) -> str:
    return command if len(command) <= _LONGEST_COMMAND else ""


def _input(item: Input) -> View:
    return {
        "name": item.name,
        "type": item.type,
        "shape": list(item.shape),
        "origins": list(item.origins),
        "values": item.values,
    }


def _shown_related(signature: Signature) -> list[tuple[int, Likeness]]:
    return [pair for pair in signature.related if pair[0] != signature.issue][:_MOST_RELATED]
