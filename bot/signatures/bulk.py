"""Signing very many logs on all cores, in bounded memory."""

import multiprocessing
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from functools import cache
from itertools import chain, islice

import msgspec

from bot.core.config import UserRule
from bot.core.files import MB
from bot.signatures.fingerprint import Fingerprint, Signer

_MOST_CORES, _BATCH_CHARACTERS = 8, 4 * MB
_Batch = tuple[list[str], list[str]]  # names and logs


@cache
def _signer(rules: tuple[UserRule, ...]) -> Signer:
    return Signer(rules)


def _sign(rules: tuple[UserRule, ...], logs: list[str]) -> tuple[bytes, list[int]]:
    """The distinct fingerprints, and for each log which one it has."""
    sign, distinct = _signer(rules), dict[Fingerprint, int]()
    chosen = [distinct.setdefault(sign(log), len(distinct)) for log in logs]
    return msgspec.msgpack.encode(list(distinct)), chosen


def _batches(logs: Iterable[tuple[str, str]]) -> Iterator[_Batch]:
    names, texts, size = [], [], 0
    for name, log in logs:
        names.append(name)
        texts.append(log)
        if (size := size + len(log) + 1) > _BATCH_CHARACTERS:
            yield names, texts
            names, texts, size = [], [], 0
    yield names, texts


def sign_all(logs: Iterable[tuple[str, str]], rules: Sequence[UserRule]) -> Iterator[tuple[str, Fingerprint]]:
    """Each log's name and fingerprint, in the order given. Equal fingerprints are one object."""
    batches, known = _batches(logs), dict[Fingerprint, Fingerprint]()
    first = list(islice(batches, 2))

    def unpacked(names: list[str], signed: tuple[bytes, list[int]]) -> Iterator[tuple[str, Fingerprint]]:
        found = [known.setdefault(item, item) for item in msgspec.msgpack.decode(signed[0], type=list[Fingerprint])]
        return zip(names, map(found.__getitem__, signed[1]), strict=True)

    if len(first) == 1:
        yield from unpacked(first[0][0], _sign(tuple(rules), first[0][1]))
        return
    cores = min(len(os.sched_getaffinity(0)), _MOST_CORES)
    waiting: deque[tuple[list[str], Future[tuple[bytes, list[int]]]]] = deque()
    with ProcessPoolExecutor(cores, multiprocessing.get_context("fork")) as pool:
        for names, texts in chain(first, batches):
            waiting.append((names, pool.submit(_sign, tuple(rules), texts)))
            if len(waiting) > 2 * cores:
                names, future = waiting.popleft()
                yield from unpacked(names, future.result())
        for names, future in waiting:
            yield from unpacked(names, future.result())
