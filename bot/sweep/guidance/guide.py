"""A runner's corpus during a sweep: loading it, feeding it, choosing each guided model by it, and saving it."""

import random
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from bot.core.errors import ModelError
from bot.core.jobs.graph_jobs import CutPieces, PickSeeds
from bot.core.records.case_list import LARGEST_IN_CORPUS, Job
from bot.core.records.results import KnownDefect
from bot.core.system.files import GB, Files, read_tree, tree_files
from bot.process.workspace import Workspace
from bot.sources.fetch import Fetched
from bot.sources.generated import generated_model, random_seed
from bot.sweep.guidance.corpus import Corpus

CORPUS_KEY = "corpus"  # in the result cache
_SHARE_OF_MUTANTS = 0.2
_SEEDS_AT_A_TIME = 12
_MOST_REAL_MODELS = 10  # that one sweep cuts pieces from
_LARGEST_REAL_MODEL = GB
_SECONDS_FOR_PIECES = 60
_SECONDS_OF_A_SEED = 0.3  # a guess, for a model that has not been timed


class Guide:
    """Keeps the corpus. In a sweep that has no guided model it does nothing, so that such a sweep costs no more."""

    def __init__(self, workspace: Workspace, jobs: Sequence[Job], fixed: Mapping[str, Files]) -> None:
        self._workspace = workspace
        self._is_on = any(job.guided for job in jobs)
        self._lock = threading.Lock()
        self._dice = random.Random()
        self._real_models = 0
        self._picking = threading.Lock()
        self._seeds: list[int] = []  # picked, and still to run
        self._corpus = self._load() if self._is_on else Corpus()
        for signature, files in fixed.items():
            self._seed(f"fixed {signature}", files)

    def _load(self) -> Corpus:
        corpus = self._workspace.result_cache.load(CORPUS_KEY, Corpus) or Corpus()
        corpus.fade()
        return corpus

    def save(self) -> None:
        if self._is_on:
            with self._lock:
                encoded = msgspec.msgpack.encode(self._corpus)
            self._workspace.result_cache.put(CORPUS_KEY, encoded)

    def chosen_for(self, job: Job, known: tuple[KnownDefect, ...]) -> Job:
        """Put a mutant in a guided job's place, or else the seed that promises most."""
        if not job.guided:
            return job
        with self._lock:
            parent = self._corpus.choose(self._dice) if self._dice.random() < _SHARE_OF_MUTANTS else {}
        if parent:
            return replace(job, model=generated_model(random_seed(), is_mutant=True), files=parent, avoids=known)
        with suppress(ModelError):  # the job's own seed serves too
            return replace(job, model=generated_model(self._next_seed(known)))
        return job

    def _next_seed(self, known: tuple[KnownDefect, ...]) -> int:
        with self._picking:
            if not self._seeds:
                with self._lock:
                    seen, least_seconds = dict(self._corpus.traits), dict(self._corpus.least_seconds)
                job = PickSeeds(
                    first=random_seed(), count=_SEEDS_AT_A_TIME, seen=seen, least_seconds=least_seconds, known=known
                )
                picked = dict(self._workspace.graphs.run(job))
                with self._lock:
                    self._corpus.count_traits(trait for traits in picked.values() for trait in traits)
                self._seeds = list(picked)
            return self._seeds.pop(0)

    def note(self, fetched: Fetched, features: Collection[str], *, seconds: float, passed: bool) -> None:
        """Count what a generated model has reached, and keep the model if it passed and some of that is new."""
        if not self._is_on:
            return
        with self._lock:
            self._corpus.count(features)
            if passed and fetched.prepared:
                self._corpus.time(fetched.prepared.operators, seconds)
            taken = self._corpus.would_take(features, seconds) if passed and not fetched.ranged else []
            if taken and (files := _model_with_inputs(fetched.path.parent)):
                self._corpus.add(fetched.digest, files, taken, seconds)

    def take_pieces(self, fetched: Fetched, data: Path) -> None:
        """Seed the corpus with pieces of a prepared real model, unless an earlier sweep has."""
        with self._lock:
            is_wanted = self._is_on and self._real_models < _MOST_REAL_MODELS
            if not is_wanted or fetched.model.size > _LARGEST_REAL_MODEL or fetched.digest in self._corpus.cut:
                return
            self._corpus.note_cut(fetched.digest)
            self._real_models += 1
        with self._workspace.scratch.folder() as folder, suppress(ModelError):
            job = CutPieces(model=fetched.path, data=data, folder=folder)
            for number, pattern in enumerate(self._workspace.graphs.run(job, seconds=_SECONDS_FOR_PIECES)):
                self._seed(f"piece {pattern}", read_tree(folder / str(number)))

    def _seed(self, feature: str, files: Files) -> None:
        """Add a model that has not been run here, as the one entry of a feature of its own."""
        with self._lock:
            if feature not in self._corpus.hits:
                self._corpus.count([feature])
                self._corpus.add(feature, files, self._corpus.would_take([feature], 0), _SECONDS_OF_A_SEED)


def _model_with_inputs(folder: Path) -> Files:
    """Read a generated model's files, or none if they are too large for the corpus."""
    paths = [folder / "model.onnx", *tree_files(folder / "test_data_set_0")]
    if sum(path.stat().st_size for path in paths) > LARGEST_IN_CORPUS:
        return {}
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
