"""One diagnosis from start to end: the operator at fault, then the smallest model that shows it."""

import dataclasses
import itertools
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace
from onnx import NodeProto

from bot.core.jobs.graph_jobs import Diagnose, Trial, TrialRequest
from bot.core.jobs.prepared import DiagnosisState, FalseAlarm, Place
from bot.core.records.results import Cause, Diagnosis
from bot.core.system.console import human_size
from bot.graphs.diagnose.cause.cause import CauseFinding, find_cause
from bot.graphs.diagnose.cause.known import first_known
from bot.graphs.diagnose.cause.places import places_of
from bot.graphs.diagnose.cause.steadiness import measure_steadiness, set_hang_limit
from bot.graphs.diagnose.excuses.false_alarms import amplifies_rounding, first_excuse
from bot.graphs.diagnose.excuses.overflow import without_overflow
from bot.graphs.diagnose.excuses.second_opinion import last_undisputed, unless_evaluator_errs, with_second_opinion
from bot.graphs.diagnose.free_axes import FreeAxes
from bot.graphs.diagnose.output.describe import describe_node, types_of_node
from bot.graphs.diagnose.output.reproducer import LARGEST_REPRODUCER, with_short_names, write_reproducer
from bot.graphs.diagnose.reduce.bypass import bypass
from bot.graphs.diagnose.reduce.control_flow import bodies, simplify_control_flow
from bot.graphs.diagnose.reduce.drift import first_drifting_piece, measure_drift
from bot.graphs.diagnose.reduce.isolation import Isolation
from bot.graphs.diagnose.reduce.narrow import minimize, narrow
from bot.graphs.diagnose.reduce.shrink import shrink, shrink_to_the_end
from bot.graphs.diagnose.trials import OutOfTimeError, TrialRunner
from bot.graphs.model.graph import ancestors, depths_of, is_connected, operator_name, subgraphs
from bot.graphs.model.opening import open_model
from bot.graphs.references.bundles import read_bundle
from bot.graphs.references.onnx_runtime import ReferenceRefusedError
from bot.graphs.references.specimen import Specimen, evaluate
from bot.graphs.references.tolerances import padded_outputs

_MOST_NODES = 10  # If more nodes than this are needed to go wrong together, no one of them is at fault.
_SMALL_PART = 4  # The whole has at least this many times as many nodes.
_LONGEST_DESCRIPTION = 2000
_CUT_SHORT = "The diagnosis crashed, or went past the limit on time or memory."
_AMPLIFIED = "The reference itself gives another answer once a value is nudged by a millionth."
_UNRELATED = "It takes nodes that share nothing. That is a sign of damaged memory, and hides which node is at fault."
_NOT_REPRODUCED = "The failure does not come again once nodes are cut out of the model, not even with all of them."


def diagnose(
    job: Diagnose, ask: Callable[[TrialRequest], Trial], checkpoint: Callable[[DiagnosisState], None]
) -> DiagnosisState:
    """Diagnose one failure. `checkpoint` gets each better finding, so that a timeout or a crash loses none."""
    search = _FaultSearch(job, TrialRunner(job, ask), checkpoint)
    checkpoint(DiagnosisState(gave_up=_CUT_SHORT))
    try:
        search.run()
        search.finished = True
    except OutOfTimeError:
        search.give_up(
            f"The diagnosis used up its {job.seconds:.0f} s. Give it more, with --timeout or in the settings."
        )
    except ReferenceRefusedError as error:
        search.give_up(f"The reference cannot run the model, so its pieces have no inputs: {str(error)[:300]}")
        search.finished = True
    best = replace(search.best, finished=search.finished, places=search.places)
    checkpoint(best)
    return replace(_checked(job, best, search), places=search.places)


def _checked(job: Diagnose, best: DiagnosisState, search: "_FaultSearch") -> DiagnosisState:
    """Ask the second reference about the reproducer."""
    if search.failing is None or not job.second_opinion:
        return best
    if job.second_opinion != "evaluator":
        return unless_evaluator_errs(best, search.failing)
    checked = with_second_opinion(best, search.failing)
    if checked.false_alarm:
        return last_undisputed(search.earlier_forms) or checked
    if checked.diagnosis.evaluator_agrees:
        return checked
    # The last form may give nothing to agree on, such as an empty tensor.
    same_cause = [form for form in search.earlier_forms if form[0].diagnosis.cause == best.diagnosis.cause]
    agreed = last_undisputed(same_cause)
    return replace(agreed, finished=best.finished) if agreed else checked


class _FaultSearch:
    """The search for one failure's cause. `best` holds what it has found so far."""

    def __init__(self, job: Diagnose, trials: TrialRunner, checkpoint: Callable[[DiagnosisState], None]) -> None:
        self._job = job
        self._trials = trials
        self._checkpoint = checkpoint
        self._reproducer_numbers = itertools.count()
        self._cause = Cause()
        self._at_fault: int | None = None  # the position of the node at fault, where a later one only notices
        self.best = DiagnosisState()
        self.finished = False  # more time would find no more of the cause
        self.failing: Specimen | None = None  # the piece that `best` describes
        self.earlier_forms: list[tuple[DiagnosisState, Specimen]] = []  # each reproducer that a later one replaced
        self.places: tuple[Place, ...] = ()

    def run(self) -> None:
        whole = _whole_model(self._job)
        self._trials.free_axes = FreeAxes.of_case(self._job, whole)
        whole = dataclasses.replace(whole, is_dynamic=bool(self._trials.free_axes))
        if self._shipped_outputs_are_stale(whole):
            self.best = DiagnosisState(false_alarm="stale data")
            return
        if self._job.overflows:
            whole = without_overflow(whole)
            wrong = self._trials.run(whole).wrong if whole.nodes else ()
            if not wrong:
                return
            self._job = replace(self._job, findings=wrong)
        if self._job.symptom == "hang":
            set_hang_limit(self._job, whole, self._trials)
        failing = self._failing_suspect(whole) or self._locate(whole)
        if failing is None:
            self.give_up(self.best.gave_up or _NOT_REPRODUCED)
            return
        self._note_places(failing)
        if self._job.only_locates:
            while failing := self._locate_in_subgraphs(failing):
                self._note_places(failing)
            return
        if known := first_known(failing, self._job.known, self._trials):
            self.best = DiagnosisState(looks_like=known)
            return
        may_be_memory = self._job.needs_values or self._job.symptom == "crash"
        if self._job.is_generated and may_be_memory and not is_connected(failing.nodes):
            self.give_up(_UNRELATED)
            return
        self._record(failing)
        if whole.is_dynamic and self._trials.shows_failure(self._trials.run(failing, static=True)):
            self._trials.free_axes = FreeAxes()
            self._record(failing)
        self._reduce(failing)

    def give_up(self, why: str) -> None:
        if not self.best.folder:
            self.best = replace(self.best, gave_up=why)

    def _shipped_outputs_are_stale(self, whole: Specimen) -> bool:
        """Whether the backend agrees with the reference, and differs only from the model's own test data."""
        job = self._job
        if job.symptom != "wrong" or job.made_up or job.specification:
            return False
        trial = self._trials.run(whole)
        return trial.judged and not trial.wrong

    def _failing_suspect(self, whole: Specimen) -> Specimen | None:
        """Try the groups of nodes that have failed before, which spares the search for them."""
        if self._job.tolerated:
            return None

        def piece(positions: list[int]) -> Specimen:
            return self._trials.with_rounded_inputs(whole.cut(positions))

        def fails(positions: list[int]) -> bool:
            return self._trials.fails(piece(positions))

        for outputs in map(set, self._job.suspects):
            group = [position for position, node in enumerate(whole.nodes) if outputs.intersection(node.output)]
            if group and fails(group):
                return piece(minimize(group, fails))  # a function's outputs may now be those of several nodes
        return None

    def _note_places(self, failing: Specimen) -> None:
        if self._job.wants_places:
            self.places = places_of(failing)

    def _locate(self, whole: Specimen) -> Specimen | None:
        """Find the node or the few nodes at fault. If this shows a false alarm, `best` says so."""
        job = self._job
        if job.symptom == "error":
            return narrow(whole, self._trials, job.message) or self._uncut(whole)
        if len(whole.nodes) == 1 and not job.may_be_rounding:
            return whole
        alone = Isolation(whole, self._trials, job.outputs).first_failing_node()
        if alone is not None:
            is_tolerated = job.tolerated and self._trials.run(alone).error <= job.tolerated
            return None if is_tolerated else alone
        return self._locate_drift(whole) if job.may_be_rounding else self._locate_group(whole)

    def _locate_drift(self, whole: Specimen) -> Specimen | None:
        """Find a few nodes that drift far beyond their rounding. If there are none, `best` says what is known."""
        drift = measure_drift(self._job, whole, self._trials)
        false_alarm: FalseAlarm | None = "rounding" if drift.is_rounding else None
        as_measured = DiagnosisState(false_alarm=false_alarm, drift=str(drift), is_beyond_rounding=drift.is_beyond_both)
        self._report(as_measured)
        if drift.is_surely_rounding:
            return None
        piece = first_drifting_piece(whole, self._trials) or (None if drift.is_explained else whole)
        if piece is None:
            return None
        self._report(replace(as_measured, false_alarm=None))
        return self._locate_group(piece)

    def _uncut(self, whole: Specimen) -> Specimen | None:
        """The uncut model, if it is small and fails. Any cut drops unread inputs, and the failure may need one."""
        return whole if len(whole.nodes) <= _MOST_NODES and self._trials.fails(whole) else None

    def _locate_group(self, whole: Specimen) -> Specimen | None:
        """Find a few nodes that fail together, where none fails by itself."""
        group = self._among_ancestors(whole) or narrow(whole, self._trials, message="")
        is_wrong_output = self._job.symptom == "wrong"
        if is_wrong_output:
            excuse = first_excuse(group or whole)
            if excuse:
                self.best = DiagnosisState(false_alarm="excused", excuse=excuse)
                return None
        if group is None:
            return None
        if len(group.nodes) > _MOST_NODES and not self._padding_node(group):
            self.give_up(f"It takes {len(group.nodes)} nodes together to fail, and no node fails by itself.")
            return None
        if is_wrong_output and not self._job.may_be_rounding and amplifies_rounding(group):
            self.best = DiagnosisState(false_alarm="rounding", drift=_AMPLIFIED)
            return None
        return group

    def _among_ancestors(self, whole: Specimen) -> Specimen | None:
        """Look first among the nodes that the first wrong output depends on, if they are a small part of the model."""
        positions = ancestors(whole.nodes, self._job.outputs[:1])
        if not positions or len(whole.nodes) < _SMALL_PART * max(len(positions), _MOST_NODES):
            return None
        return narrow(whole.cut(positions), self._trials, message="")

    def _padding_node(self, group: Specimen) -> NodeProto | None:
        """The first node that pads its result, which is blamed for a wrong value where no node is wrong alone."""
        if self._job.symptom != "wrong":
            return None
        return next((node for node in group.nodes if padded_outputs(node)), None)

    def _reduce(self, failing: Specimen) -> None:
        """Make the failing piece smaller and easier to read, find its cause, and record each step."""
        steadiness = measure_steadiness(failing, self._trials)
        if steadiness.is_flaky:
            self._cause = Cause(
                fails_in=(steadiness.failures, steadiness.runs), runs_for_a_pass=steadiness.runs_for_a_pass
            )
            self._record(failing)
        if not steadiness.runs_for_a_pass:  # it fails too seldom for any pass to mean something
            return
        self._trials.runs_for_a_pass = steadiness.runs_for_a_pass
        if not steadiness.is_flaky:  # a smaller form of a race hardly ever fails
            failing = self._make_smaller(failing)
        failing = self._find_cause(failing, may_shrink=not steadiness.is_flaky)
        if self._size_to_keep(failing) > LARGEST_REPRODUCER or self._trials.free_axes:  # those go by tensors' names
            return
        readable = with_short_names(failing)
        if readable is not None and self._trials.fails(readable):
            self._record(readable)

    def _make_smaller(self, failing: Specimen) -> Specimen:
        while inner := self._locate_in_subgraphs(failing):
            failing = inner
            self._note_places(failing)
            self._record(failing)
        if any(map(subgraphs, failing.nodes)) and self._job.symptom != "hang":  # all hangs look alike
            failing = simplify_control_flow(failing, self._trials)
            self._record(failing)
        for reduction in (shrink, bypass):
            for smaller in reduction(failing, self._trials):
                failing = smaller
                self._record(failing)
        return failing

    def _find_cause(self, as_cut: Specimen, *, may_shrink: bool) -> Specimen:
        """Record ever better findings of the cause, and return the piece that is to be kept."""
        by_padding = len(as_cut.nodes) > 1 and self._padding_node(as_cut) is not None
        last = CauseFinding(as_cut, self._cause)
        for found in find_cause(self._job, as_cut, self._trials, by_padding=by_padding):
            self._cause = replace(
                found.cause, fails_in=self._cause.fails_in, runs_for_a_pass=self._cause.runs_for_a_pass
            )
            self._at_fault = found.at_fault
            if found.specimen is last.specimen and found.at_fault is None:
                self._report(replace(self.best, diagnosis=replace(self.best.diagnosis, cause=self._cause)))
            else:
                self._record(found.specimen)
            last = found
        self.finished = True
        failing = last.specimen
        if may_shrink and self._job.symptom != "hang":
            failing = self._shrink_last(failing)
        if (
            last.is_in_doubt
            and _can_stand_beside(failing, as_cut)
            and self._trials.fails(both := failing.beside(as_cut))
        ):
            self._at_fault = 0
            failing = both
            self._record(failing)
        return failing

    def _shrink_last(self, failing: Specimen) -> Specimen:
        """Shrink the piece whose cause is known. ONNX's own tests are small, and keep their shapes where they can."""
        if self._job.specification:
            forms = shrink(failing, self._trials)
        else:
            forms = shrink_to_the_end(failing, partial(self._has_the_defect, like=self._trials.run(failing)))
        for smaller in forms:
            failing = smaller
            self._record(failing)
        return failing

    def _has_the_defect(self, piece: Specimen, like: Trial) -> bool:
        """Whether the piece fails in the same way as that trial, and is cured by the same workaround."""
        trial = self._trials.run(piece, like=like)
        is_alike = [finding.kind for finding in trial.wrong[:1]] == [finding.kind for finding in like.wrong[:1]]
        if not is_alike or not self._trials.shows_failure(trial) or self._trials.is_rounding(piece, trial):
            return False
        cure = self._cause.workaround
        return not cure or self._trials.run(piece, like=like, environment=cure).passed

    def _size_to_keep(self, failing: Specimen) -> int:
        """The size of its reproducer. One that fails before it runs can do without its test data."""
        is_too_large = failing.size > LARGEST_REPRODUCER
        return failing.model_size if is_too_large and not self._job.needs_values else failing.size

    def _locate_in_subgraphs(self, specimen: Specimen) -> Specimen | None:
        """Find the failure again in a subgraph's nodes, with no If or Loop around them."""
        for body in bodies(specimen):
            if not body.nodes:
                continue
            if self._job.symptom == "error":
                failing = narrow(body, self._trials, self._job.message)
            else:
                failing = Isolation(body, self._trials, outputs=[]).first_failing_node()
            if failing is not None:
                return failing
        return None

    def _record(self, failing: Specimen) -> None:
        """Make this the best finding. It is reported before the trial for its values, which may run out of time."""
        if self.failing is not None and self.best.folder:
            self.earlier_forms.append((replace(self.best, finished=self.finished), self.failing))
        self.failing = failing
        node = self._padding_node(failing) or _node_at_fault(failing, self._at_fault)
        diagnosis = Diagnosis(
            operator=operator_name(node),
            node=describe_node(failing, node)[:_LONGEST_DESCRIPTION],
            types=types_of_node(failing, node),
            cause=self._cause,
        )
        folder = ""
        if self._size_to_keep(failing) <= LARGEST_REPRODUCER:
            path = self._job.scratch / f"reproducer-{next(self._reproducer_numbers)}"
            ranges = self._trials.free_axes.of_inputs(failing)
            reproducer = write_reproducer(failing, path, ranges, with_data=failing.size <= LARGEST_REPRODUCER)
            diagnosis = replace(
                diagnosis,
                nodes=reproducer.nodes,
                empty_inputs=reproducer.empty_inputs,
                ranges=ranges,
                size=reproducer.size,
                text=reproducer.text,
                outline=reproducer.outline,
            )
            folder = str(path)
        too_large = f"The smallest failing piece has {human_size(self._size_to_keep(failing))}, and the limit is 1 MB."
        self._report(DiagnosisState(diagnosis=diagnosis, folder=folder, gave_up="" if folder else too_large))
        if self._job.symptom != "wrong":
            return
        findings = self._trials.run_unless_just_failed(failing).wrong
        if findings:
            diagnosis = replace(diagnosis, values=findings[0].description[:_LONGEST_DESCRIPTION])
            self._report(replace(self.best, diagnosis=diagnosis))

    def _report(self, state: DiagnosisState) -> None:
        self.best = state
        self._checkpoint(replace(state, places=self.places))


def _whole_model(job: Diagnose) -> Specimen:
    """ONNX's operator tests are the specification: their outputs outrank any reference's, and need none."""
    model = open_model(job.model)
    folder = job.model.parent
    data = read_bundle(job.data)[job.data_set]
    as_given = Specimen(model=model, values=data.inputs | data.outputs, folder=folder)
    node_count = len(model.graph.node)
    if job.specification and node_count == 1:
        return as_given
    try:
        evaluated = evaluate(model, data.inputs, folder)
    except ReferenceRefusedError:
        if node_count > 1 or not data.outputs:
            raise
        return as_given
    if job.specification:
        return Specimen(model=model, values=evaluated.values | data.outputs, folder=folder)
    return evaluated


def _node_at_fault(failing: Specimen, position: int | None) -> NodeProto:
    """The node at that position, or else the last one of the longest chain."""
    if position is None:
        _, position = max((depth, position) for position, depth in enumerate(depths_of(failing.nodes)))
    return failing.nodes[position]


def _can_stand_beside(plainest: Specimen, as_cut: Specimen) -> bool:
    same_opsets = plainest.model.opset_import == as_cut.model.opset_import
    return same_opsets and plainest.size + as_cut.size <= LARGEST_REPRODUCER and not subgraphs(as_cut.nodes[0])
