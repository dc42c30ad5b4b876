"""Replacing the card's built-ins and inline assembly by calls to the emulator."""

import itertools
import re

from bot.backends.emulator.translate.llvm import Module, Ref
from bot.backends.emulator.translate.source import UntranslatableError

_WAITS = ("s.barrier", "wave.barrier", "update.dpp", "ds.", "read")
_DPP_LINE = re.compile(
    r"(?P<name>v_\w+) \$0 \$0 \$0 (?P<control>row_shr:\d+|row_bcast:(?:15|31))"
    r"(?: row_mask:(?P<rows>0x\w))?(?: bank_mask:(?P<banks>0x\w))?"
)
_DPP_CONTROLS = {f"row_shr:{shift}": 0x110 + shift for shift in range(1, 16)} | {
    "row_bcast:15": 0x142,
    "row_bcast:31": 0x143,
}
_ONE_REGISTER_IN_AND_OUT = "=v,0"
_REGISTER_BYTES = 4


class Builtins:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._sites = itertools.count(1)
        self.waits = False  # some work-item waits for others

    def replace_call(self, call: Ref, builtin: str) -> None:
        """Call emulated_NAME, with the call's site first."""
        module = self._module
        operands = [module.api.GetOperand(call, number) for number in range(module.api.GetNumArgOperands(call))]
        module.replace(call, self._call(builtin, module.api.TypeOf(call), list(map(self._as_argument, operands))))
        self.waits |= builtin.startswith(_WAITS)

    def replace_assembly(self, call: Ref, assembly: Ref) -> None:
        """Call the emulator for each line of one of MIGraphX's reductions across a wave."""
        module = self._module
        kind = module.api.TypeOf(call)
        constraints = module.text("GetInlineAsmConstraintString", assembly)
        if constraints != _ONE_REGISTER_IN_AND_OUT or module.bytes_of(kind) > _REGISTER_BYTES:
            raise UntranslatableError(f"inline assembly with the constraints {constraints} is not emulated")
        bits = module.integer_type(8 * module.bytes_of(kind))
        value = module.build("ZExtOrBitCast", module.build("BitCast", module.api.GetOperand(call, 0), bits), module.i32)
        for line in module.text("GetInlineAsmAsmString", assembly).splitlines():
            if not line.startswith("s_nop "):
                name, modifiers = parse_dpp(line)
                value = self._call(name, module.i32, [value, *map(module.number, modifiers)])
        module.replace(call, module.build("BitCast", module.build("TruncOrBitCast", value, bits), kind))
        self.waits = True

    def _call(self, builtin: str, result: Ref, arguments: list[Ref]) -> Ref:
        site = self._module.number(next(self._sites))
        return self._module.call("emulated_" + builtin.replace(".", "_"), result, [site, *arguments])

    def _as_argument(self, value: Ref) -> Ref:
        module = self._module
        kind = module.api.TypeOf(value)
        if kind == module.integer_type(1):
            return module.build("ZExt", value, module.i32)
        if kind == module.i32 and module.api.IsAUndefValue(value):
            return module.call("emulated_undefined", module.i32, [])
        return value


def parse_dpp(line: str) -> tuple[str, tuple[int, int, int]]:
    """Split a line such as `v_add_f32 $0 $0 $0 row_shr:4 bank_mask:0xe` into its name, control word and two masks."""
    found = _DPP_LINE.fullmatch(line)
    if found is None or found["control"] not in _DPP_CONTROLS:
        raise UntranslatableError(f"the assembly {line!r} is not emulated")
    rows, banks = (int(found[mask] or "0xf", 16) for mask in ("rows", "banks"))
    return found["name"], (_DPP_CONTROLS[found["control"]], rows, banks)
