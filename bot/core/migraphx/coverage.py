"""What a compile has reached, as MIGraphX itself tells it: the rewrite rules that fired, and the kinds of kernel."""

import itertools
import re
from typing import NamedTuple

from bot.core.backends import Traits
from bot.core.migraphx.variables import RULE_FIRED, TRACE_MATCHES

_TRACE_FINALIZE = "MIGRAPHX_TRACE_FINALIZE"  # prints each instruction of the compiled program
RULE_NAME = r"(?:[^<\n]*::)?(\w{1,100})"  # without its namespaces and its template arguments
# The instruction that a rule has matched follows on a line of its own.
_RULE = re.compile(rf"(?m)^{RULE_FIRED}{RULE_NAME}.*\n(?:\S+ = .* -> .*\n)?")
_FINAL = re.compile(r"(?m)^Finalize: (.*)\n")
_CODE_OBJECT = re.compile(r"symbol_name=(\w+),global=\d+,local=(\d+)")
_LIBRARY_CALL = re.compile(r" = (gpu::\w{1,60})")


class Reached(NamedTuple):
    rules: tuple[str, ...] = ()  # in the order in which they fired
    kernels: frozenset[str] = frozenset()

    @property
    def features(self) -> set[str]:
        """Name each rule, each pair of rules of which one fired right after the other, and each kind of kernel."""
        pairs = (f"pair {first} {second}" for first, second in itertools.pairwise(self.rules) if first != second)
        return {*(f"rule {name}" for name in self.rules), *pairs, *(f"kernel {kind}" for kind in self.kernels)}


def tracing(traits: Traits) -> dict[str, str]:
    """The variables that make this backend tell what it reaches."""
    if traits.part is None:
        return {}
    return {TRACE_MATCHES: "1"} | ({_TRACE_FINALIZE: "1"} if traits.compiles_for_gpu else {})


def reached_in(log: str) -> Reached:
    return Reached(tuple(_RULE.findall(log)), frozenset(filter(None, map(_kind_of_kernel, _FINAL.findall(log)))))


def without_tracing(log: str) -> str:
    return _FINAL.sub("", _RULE.sub("", log))


def _kind_of_kernel(instruction: str) -> str:
    """Name a generated kernel by its main operator and its block, and any other by its operator."""
    if code := _CODE_OBJECT.search(instruction):
        words = code[1].split("_")
        main = next((word for word in ("reduce", "concat") if word in words), words[0])
        return f"{main} {2 ** (int(code[2]).bit_length() - 1)}"
    call = _LIBRARY_CALL.search(instruction)
    return call[1] if call else ""
