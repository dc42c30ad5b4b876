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
from bot.signatures.fingerprint import Fingerprint
from bot.signatures.lookalikes import LookalikeSigner

_MOST_CORES = 8
_BATCH_CHARACTERS = 4 * MB
_PENDING_BATCHES_PER_CORE = 2  # keeps every core busy without reading all the logs into memory


class _Batch(NamedTuple):
    names: list[str]
    logs: list[str]


class _SignedBatch(NamedTuple):
    """The fingerprints of one batch, in a form that is cheap to pass between processes."""

    names: list[str]
    distinct: bytes  # a list of fingerprints, as MessagePack
    positions: list[list[int]]  # where in that list each log's fingerprints are


def sign_all(logs: Iterable[tuple[str, str]], rules: Sequence[UserRule]) -> Iterator[tuple[str, list[Fingerprint]]]:
    """Yield each log's name and its errors' fingerprints, in the order given. Equal fingerprints are one object."""
    interned: dict[Fingerprint, Fingerprint] = {}
    for batch in _sign_batches(_batches(logs), tuple(rules)):
        decoded = msgspec.msgpack.decode(batch.distinct, type=list[Fingerprint])
        distinct = [interned.setdefault(fingerprint, fingerprint) for fingerprint in decoded]
        for name, positions in zip(batch.names, batch.positions, strict=True):
            yield name, [distinct[position] for position in positions]


def _batches(logs: Iterable[tuple[str, str]]) -> Iterator[_Batch]:
    """Group the logs into batches of bounded size. There is always at least one, and the last may be empty."""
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
    """Sign the batches in order. A single one is signed in this process, as it is not worth starting others."""
    first_batches = list(islice(batches, 2))
    if len(first_batches) == 1:
        yield _sign(rules, first_batches[0])
    else:
        yield from _sign_in_parallel(chain(first_batches, batches), rules)


def _sign_in_parallel(batches: Iterable[_Batch], rules: tuple[UserRule, ...]) -> Iterator[_SignedBatch]:
    cores = min(len(os.sched_getaffinity(0)), _MOST_CORES)
    pending: deque[Future[_SignedBatch]] = deque()
    with ProcessPoolExecutor(cores, multiprocessing.get_context("fork")) as pool:
        for batch in batches:
            pending.append(pool.submit(_sign, rules, batch))
            if len(pending) > _PENDING_BATCHES_PER_CORE * cores:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _sign(rules: tuple[UserRule, ...], batch: _Batch) -> _SignedBatch:
    sign = _signer(rules)
    position_of: dict[Fingerprint, int] = {}
    positions = []
    for log in batch.logs:
        positions.append([position_of.setdefault(fingerprint, len(position_of)) for fingerprint in sign(log)])
    distinct = msgspec.msgpack.encode(list(position_of))
    return _SignedBatch(names=batch.names, distinct=distinct, positions=positions)


@cache
def _signer(rules: tuple[UserRule, ...]) -> LookalikeSigner:
    """Return this process's one signer, so that its cache lasts from batch to batch."""
    return LookalikeSigner(rules)
