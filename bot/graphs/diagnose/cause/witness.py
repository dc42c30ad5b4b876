"""Finding something other than the emulator that shows a failure of an emulated run to be the compiler's."""

from bot.core.jobs.graph_jobs import Trial
from bot.core.migraphx.variables import KERNEL_CHECKS
from bot.core.records.results import Cause
from bot.core.terms import Witness
from bot.graphs.diagnose.trials import TrialRunner
from bot.graphs.references.specimen import Specimen


def witness_of(specimen: Specimen, cause: Cause, trials: TrialRunner, failure: Trial) -> Witness:
    """Return the first witness that there is, taking those first that cost no further run."""
    if cause.on_ref == "fails":
        return "reference target"
    if cause.pass_at_fault:
        return "pass"
    if failure.wrong and failure.is_plain and len(specimen.nodes) == 1:
        return "plain kernel"
    optimized = trials.run(specimen, like=failure, on_optimizer=True)
    if trials.shows_failure(optimized) and not trials.is_rounding(specimen, optimized):
        return "optimizer"
    checked = trials.run(specimen, like=failure, environment=KERNEL_CHECKS)
    return "assert" if checked.kernel_aborted else ""
