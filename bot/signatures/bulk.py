"""Fingerprinting very many logs on all cores, in bounded memory."""

import multiprocessing
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

import msgspec

from bot.core.settings.schema import UserRule
from bot.core.system.files import MB
from bot.signatures.every_error import distinct_errors
from bot.signatures.fingerprint import Fingerprint, Signer

_MOST_CORES = 8
_BATCH_CHARACTERS = 4 * MB
_PENDING_BATCHES_PER_CORE = 2  # keeps every core busy without reading all the logs into memory


class _Batch(NamedTuple):
    names: list[str]
    logs: list[str]


class _Fingerprints(NamedTuple):
    """The fingerprints of one batch, in a form that is cheap to pass between processes."""

    distinct: bytes  # a list of fingerprints, as MessagePack
    positions: list[list[int]]  # where in that list each log's fingerprints are


class _SignedBatch(NamedTuple):
    names: list[str]
    fingerprints: _Fingerprints


class _PendingBatch(NamedTuple):
    names: list[str]
    future: Future[_Fingerprints]

    def wait(self) -> _SignedBatch:
        return _SignedBatch(names=self.names, fingerprints=self.future.result())


def sign_all(logs: Iterable[tuple[str, str]], rules: Sequence[UserRule]) -> Iterator[tuple[str, list[Fingerprint]]]:
    """Yield each log's name and its errors' fingerprints, in the order given. Equal fingerprints are one object."""
    interned: dict[Fingerprint, Fingerprint] = {}
    for batch in _sign_batches(_batches(logs), tuple(rules)):
        decoded = msgspec.msgpack.decode(batch.fingerprints.distinct, type=list[Fingerprint])
        distinct = [interned.setdefault(fingerprint, fingerprint) for fingerprint in decoded]
        for name, positions in zip(batch.names, batch.fingerprints.positions, strict=True):
            yield name, [distinct[position] for position in positions]


def _batches(logs: Iterable[tuple[str, str]]) -> Iterator[_Batch]:
    """Yield at least one batch. The last one may be empty."""
    batch = _Batch(names=[], logs=[])
    characters = 0
    for name, log in logs:
        batch.names.append(name)
        batch.logs.append(log)
        characters += len(log) + 1  # empty logs must fill a batch too
        if characters > _BATCH_CHARACTERS:
            yield batch
            batch = _Batch(names=[], logs=[])
            characters = 0
    yield batch


def _sign_batches(batches: Iterator[_Batch], rules: tuple[UserRule, ...]) -> Iterator[_SignedBatch]:
    """A single batch is signed in this process, as it is not worth starting others."""
    first_batches = list(islice(batches, 2))
    if len(first_batches) == 1:
        batch = first_batches[0]
        yield _SignedBatch(names=batch.names, fingerprints=_sign(rules, batch.logs))
    else:
        yield from _sign_in_parallel(chain(first_batches, batches), rules)


def _sign_in_parallel(batches: Iterable[_Batch], rules: tuple[UserRule, ...]) -> Iterator[_SignedBatch]:
    cores = min(len(os.sched_getaffinity(0)), _MOST_CORES)
    pending: deque[_PendingBatch] = deque()
    with ProcessPoolExecutor(cores, multiprocessing.get_context("fork")) as pool:
        for batch in batches:
            future = pool.submit(_sign, rules, batch.logs)
            pending.append(_PendingBatch(names=batch.names, future=future))
            if len(pending) > _PENDING_BATCHES_PER_CORE * cores:
                yield pending.popleft().wait()
        while pending:
            yield pending.popleft().wait()


def _sign(rules: tuple[UserRule, ...], logs: list[str]) -> _Fingerprints:
    sign = _signer(rules)
    position_of: dict[Fingerprint, int] = {}
    positions = []
    for log in logs:
        errors = distinct_errors(log, sign)
        positions.append([position_of.setdefault(error.fingerprint, len(position_of)) for error in errors])
    distinct = msgspec.msgpack.encode(list(position_of))
    return _Fingerprints(distinct=distinct, positions=positions)


@cache
def _signer(rules: tuple[UserRule, ...]) -> Signer:
    """Each process keeps one signer, so that its cache lasts from batch to batch."""
    return Signer(rules)
