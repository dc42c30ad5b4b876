"""Putting a check before each access to memory, and before each operation that can be undefined."""

from enum import IntEnum

from bot.backends.emulator.translate.llvm import Module, Ref, Space


class Access(IntEnum):
    """As in runtime/checks.c."""

    READ = 0
    WRITE = 1
    ATOMIC_ON_TWO_HALVES = 2


class Checks:
    def __init__(self, module: Module, kernel: Ref) -> None:
        self._module = module
        self._arguments = module.parameters(kernel)

    def access(self, address: Ref, size: Ref, access: Access) -> None:
        """Check against the tensor or the shared variable from which the address was derived."""
        module = self._module
        space = module.space_of(module.api.TypeOf(address))
        if space in (Space.CONSTANT, Space.PRIVATE):
            return
        base = self._base_of(address)
        arguments = [self._flat(address), module.build("ZExtOrBitCast", size, module.i64), module.number(access)]
        if base in self._arguments:
            number = module.number(self._arguments.index(base))
            module.call("emulated_check_argument", module.void, [*arguments, number])
        elif module.api.IsAGlobalVariable(base):
            if module.space_of(module.api.TypeOf(base)) == Space.SHARED:
                extent = module.number(module.bytes_of(module.api.GlobalGetValueType(base)), module.i64)
                module.call("emulated_check_shared", module.void, [*arguments, self._flat(base), extent])
        elif space == Space.GLOBAL:
            module.call("emulated_check_any_argument", module.void, arguments)

    def conversion(self, instruction: Ref, *, is_signed: bool, in_library: bool) -> None:
        """Saturate at 32 bits or more, as a card does. AMD's maths library counts on that, and other code may not."""
        module = self._module
        kind = module.api.TypeOf(instruction)
        bits = module.api.GetIntTypeWidth(kind)
        wide = max(bits, 32)
        double = module.api.DoubleTypeInContext(module.context)
        value = module.build("FPCast", module.api.GetOperand(instruction, 0), double)
        if not in_library:
            module.call("emulated_check_conversion", module.void, [value, *map(module.number, (bits, is_signed))])
        saturating = f"llvm.fpto{'s' if is_signed else 'u'}i.sat.i{wide}.f64"
        converted = module.call(saturating, module.integer_type(wide), [value])
        module.replace(instruction, module.build("TruncOrBitCast", converted, kind))

    def division(self, instruction: Ref) -> None:
        """Divide by 1 in place of 0, since a card does not trap."""
        module = self._module
        divisor = module.api.GetOperand(instruction, 1)
        if module.api.IsAConstantInt(divisor):
            return
        kind = module.api.TypeOf(divisor)
        is_zero = module.build("IsNull", divisor)
        module.call("emulated_check_divisor", module.void, [module.build("ZExt", is_zero, module.i32)])
        module.api.SetOperand(instruction, 1, module.build("Select", is_zero, module.number(1, kind), divisor))

    def _base_of(self, address: Ref) -> Ref:
        api = self._module.api
        while api.IsAGetElementPtrInst(address) or api.IsAAddrSpaceCastInst(address) or api.IsAConstantExpr(address):
            address = api.GetOperand(address, 0)
        return address

    def _flat(self, address: Ref) -> Ref:
        return self._module.build("PointerCast", address, self._module.pointer)
