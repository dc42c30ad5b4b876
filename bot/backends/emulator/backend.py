"""MIGraphX's GPU target over the emulator. Each program runs twice, under opposite conditions."""

import ctypes
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bot.backends import migraphx_compile, no_card
from bot.backends.emulator.translate.llvm import Api, find_library
from bot.backends.emulator.translate.source import UntranslatableError
from bot.backends.jobs import LibraryInfo
from bot.backends.migraphx_c import CProgram
from bot.backends.protocol import BackendError, HarnessError, Shapes, UnavailableError
from bot.core.terms import EMULATOR_LINE
from bot.tensors.values import Tensor, Value

_NEEDED_OF_CPU = ("avx2", "fma", "f16c")
_REORDERED_SUMS = 1e-2  # how far an order of atomic additions may move a value, as a share of the largest


class _Conditions(NamedTuple):
    """As in runtime/emulator.h."""

    is_reversed: bool
    fill: int
    watches_reads: bool = False


_USUAL = _Conditions(is_reversed=False, fill=0xFF)
_OPPOSITE = _Conditions(is_reversed=True, fill=0)
_OTHER_MEMORY = _Conditions(is_reversed=False, fill=0)
_WATCHED = _Conditions(is_reversed=False, fill=0xFB, watches_reads=True)  # a byte that real values seldom repeat


def load(target: str, prefix: str) -> "Emulated":
    features = Path("/proc/cpuinfo").read_text(encoding="utf-8").split()
    if not set(_NEEDED_OF_CPU).issubset(features):
        raise UnavailableError(f"the emulator needs an x86-64 CPU with {', '.join(_NEEDED_OF_CPU)}")
    os.environ.update(no_card.OVER_EMULATOR)
    migraphx_compile.load_stand_in()
    library = Emulated(prefix, target, has_stand_in=True)
    try:
        Api(find_library()).InitializeX86Target()
    except (UntranslatableError, OSError) as error:
        raise UnavailableError(f"{error}. Use migraphx-gpu-compile with this build") from error
    return library


class Emulated(migraphx_compile.Compiler):
    def describe(self) -> LibraryInfo:
        return replace(super().describe(), device="emulated")

    def parse(self, path: str, shapes: Shapes) -> CProgram:
        return _Program(self, self.parse_to_handle(path, shapes))


class _Program(CProgram):
    def run(self, feeds: Mapping[str, Value]) -> list[Value]:
        """Return the outputs, if neither the order of the lanes nor what fresh memory holds changes them."""
        outputs = self._run_under(_USUAL, feeds)
        opposite = self._run_under(_OPPOSITE, feeds)
        if not _differing(outputs, opposite):
            return outputs
        is_random = bool(_differing(outputs, self._run_under(_USUAL, feeds)))
        if is_random:
            return outputs
        if changed := _differing(outputs, self._run_under(_OTHER_MEMORY, feeds)):
            self._run_under(_WATCHED, feeds)
            print(
                f"{EMULATOR_LINE}unwritten: output {changed[0]} changes with what fresh memory holds", file=sys.stderr
            )
            raise BackendError
        if not all(map(_is_close, outputs, opposite)):
            raise HarnessError("Its outputs depend on the order of the lanes, and the emulator does not judge races")
        return outputs

    def _run_under(self, conditions: _Conditions, feeds: Mapping[str, Value]) -> list[Value]:
        ctypes.CDLL(os.environ[no_card.STAND_IN]).emulator_set_conditions(*conditions)
        return super().run(feeds)


def _differing(first: Sequence[Value], second: Sequence[Value]) -> list[int]:
    """The positions of the outputs whose bits differ."""
    return [position for position, pair in enumerate(zip(first, second, strict=True)) if len(set(map(_bits, pair))) > 1]


def _bits(output: Value) -> bytes:
    assert isinstance(output, Tensor)
    return output.array.tobytes()


def _is_close(first: Value, second: Value) -> bool:
    assert isinstance(first, Tensor) and isinstance(second, Tensor)
    one, other = first.numbers(), second.numbers()
    if one.dtype.kind != "f" or one.shape != other.shape:
        return np.array_equal(one, other)
    largest = np.abs(one[np.isfinite(one)]).max(initial=0)
    return np.allclose(one, other, rtol=0, atol=_REORDERED_SUMS * largest, equal_nan=True)
