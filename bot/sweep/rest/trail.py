"""What has been found behind one case's first defect. It is kept in the result cache, for later sweeps."""

from msgspec.structs import replace

from bot.core.cases import CaseKey
from bot.core.jobs.prepared import Coverage, Place
from bot.core.records.base import Record, digest
from bot.core.records.results import HiddenDefect, Rest, Workaround
from bot.core.result_cache import ResultCache
from bot.core.system.files import Files
from bot.core.system.own_code import all_code_digest
from bot.results.writer import Amendment, DefectWithFiles
from bot.sweep.testing.case import Examination

_OUT_OF_TIME = "The time for this ran out: limits.rest-minutes, or the sweep's own. The next sweep goes on from here."
_MOST_REASONS = 10
_LONGEST_REASON = 500


class Step(Record, frozen=True):
    """A failure that has been stepped past."""

    places: tuple[Place, ...]
    fingerprint: str  # with its cause
    message: str  # the fingerprint that it has before a diagnosis, if that tells it from others
    hidden: HiddenDefect | None = None  # None for the first defect, a repeat, or one that is not proven
    log: str = ""
    reproducer: Files = {}
    cure: dict[str, str] = {}  # the variables with which its reproducer passes

    @classmethod
    def of(cls, found: Examination) -> "Step":
        diagnosis = found.diagnosed.diagnosis
        return cls(
            places=_with_trigger_only(found),
            fingerprint=found.verdict.fingerprint_id,
            message=found.as_run.fingerprint_id if found.as_run.symptom == "error" else "",
            cure=diagnosis.cause.workaround if diagnosis else {},
        )


def _with_trigger_only(found: Examination) -> tuple[Place, ...]:
    """The failure's places. Where it is known what a single node needs in order to fail, others need only that."""
    places = found.diagnosed.places
    diagnosis = found.diagnosed.diagnosis
    if len(places) != 1 or places[0].features is None:
        return places
    if found.as_run.fingerprint and found.as_run.fingerprint.unknown_operator:
        return (replace(places[0], features=()),)
    needs = (*(diagnosis.cause.trigger or ()), *diagnosis.cause.also_needs) if diagnosis else ()
    is_telling = bool(needs) and set(needs).issubset(places[0].features)
    return (replace(places[0], features=needs),) if is_telling else places


class Trail(Record, frozen=True):
    reuse_key: str = ""  # of the result that it belongs to
    inputs_digest: str = ""
    data_set: int = 0  # with which the whole model fails
    steps: tuple[Step, ...] = ()  # the first is the case's own failure
    coverage: Coverage = Coverage()
    is_tested: bool = False  # no part is left
    is_finished: bool = False  # and the search for a workaround has ended, or was not needed
    workaround: Workaround | None = None
    suspects: tuple[tuple[str, ...], ...] = ()  # where the model failed on earlier builds

    @property
    def places(self) -> tuple[Place, ...]:
        return tuple(place for step in self.steps for place in step.places)

    @property
    def defects(self) -> list[Step]:
        """The first defect, and each proven one behind it."""
        return [*self.steps[:1], *(step for step in self.steps if step.hidden)]

    def with_untested(self, why: str) -> "Trail":
        untested = tuple(dict.fromkeys((*self.coverage.untested, why)))
        return replace(self, coverage=replace(self.coverage, untested=untested))

    def anew(self, reuse_key: str) -> "Trail":
        """Start again, with nothing but where to look first."""
        groups = [tuple(name for place in step.places for name in place.outputs) for step in self.steps]
        known = tuple(filter(None, groups))
        return Trail(
            reuse_key=reuse_key, suspects=known if self.is_tested else tuple(dict.fromkeys(known + self.suspects))
        )

    def as_amendment(self) -> Amendment:
        reasons = (*self.coverage.untested[:_MOST_REASONS], *(() if self.is_tested else (_OUT_OF_TIME,)))
        rest = Rest(complete=not reasons, untested=tuple(why[:_LONGEST_REASON] for why in reasons))
        defects = [DefectWithFiles(step.hidden, step.log, step.reproducer) for step in self.steps if step.hidden]
        return Amendment(rest, defects, self.workaround)


def cache_key(case: CaseKey) -> str:
    return digest("trail", all_code_digest(), str(case))


def load_trail(cache: ResultCache, case: CaseKey) -> Trail:
    return cache.load(cache_key(case), Trail) or Trail()
