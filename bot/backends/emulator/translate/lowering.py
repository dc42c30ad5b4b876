"""Rewriting each instruction of a kernel that means something else on a card than on the CPU."""

from bot.backends.emulator.translate.builtins import Builtins
from bot.backends.emulator.translate.checks import Access, Checks
from bot.backends.emulator.translate.llvm import Module, Opcode, Ref, Space
from bot.backends.emulator.translate.source import UntranslatableError

_BUILTIN = "llvm.amdgcn."
_PRINTING = ("__ockl_printf_", "__ockl_fprintf_")
_ONLY_FOR_PRINTING = (*_PRINTING, "__ockl_hostcall", "__ockl_hsa")  # these lose their callers
_LIBRARY = "__oc"  # starts the names of AMD's device libraries, ocml and ockl
_COPIES = ("llvm.memcpy", "llvm.memmove")
_ATTRIBUTES_OF_FUNCTION = 2**32 - 1


class Lowering:
    def __init__(self, module: Module, kernel: Ref) -> None:
        self._module = module
        self._api = module.api
        self._checks = Checks(module, kernel)
        self.builtins = Builtins(module)

    def run(self) -> None:
        module = self._module
        for function in module.children(module.ref, "Function"):
            name = module.name_of(function)
            if name.startswith(_ONLY_FOR_PRINTING):
                continue
            for attribute in ("target-cpu", "target-features"):
                self._api.RemoveStringAttributeAtIndex(function, _ATTRIBUTES_OF_FUNCTION, attribute, len(attribute))
            for instruction in module.instructions(function):
                self._api.PositionBuilderBefore(module.builder, instruction)
                self._lower(instruction, in_library=name.startswith(_LIBRARY))

    def _lower(self, instruction: Ref, *, in_library: bool) -> None:
        api = self._api
        match opcode := api.GetInstructionOpcode(instruction):
            case Opcode.CALL:
                self._lower_call(instruction)
            case Opcode.FENCE:  # one lane runs at a time
                api.InstructionEraseFromParent(instruction)
            case Opcode.FP_TO_SI | Opcode.FP_TO_UI:
                self._checks.conversion(instruction, is_signed=opcode == Opcode.FP_TO_SI, in_library=in_library)
            case Opcode.UDIV | Opcode.SDIV | Opcode.UREM | Opcode.SREM:
                self._checks.division(instruction)
            case Opcode.INT_TO_PTR:
                self._refuse_short_pointer(api.TypeOf(instruction))
            case Opcode.LOAD:
                self._lower_access(instruction, api.GetOperand(instruction, 0), instruction, Access.READ)
            case Opcode.STORE:
                value, address = (api.GetOperand(instruction, number) for number in (0, 1))
                self._lower_access(instruction, address, value, Access.WRITE)
            case Opcode.CMPXCHG | Opcode.ATOMIC_RMW:
                self._lower_atomic(instruction)

    def _lower_call(self, call: Ref) -> None:
        api = self._api
        callee = api.GetCalledValue(call)
        if api.IsAInlineAsm(callee):
            self.builtins.replace_assembly(call, callee)
            return
        name = self._module.name_of(callee)
        if name.startswith(_BUILTIN) or name == "llvm.trap":
            self.builtins.replace_call(call, name.removeprefix(_BUILTIN).removeprefix("llvm."))
        elif name.startswith(_PRINTING):
            self.builtins.replace_call(call, "print_text" if "string" in name else "print_nothing")
        elif name.startswith((*_COPIES, "llvm.memset")):
            target, source, size = (api.GetOperand(call, number) for number in range(3))
            self._checks.access(target, size, Access.WRITE)
            if name.startswith(_COPIES):
                self._checks.access(source, size, Access.READ)

    def _lower_access(self, instruction: Ref, address: Ref, value: Ref, access: Access) -> None:
        self._refuse_short_pointer(self._api.TypeOf(value))
        if not self._api.GetOrdering(instruction):
            self._api.SetAlignment(instruction, 1)  # x86's vector moves fault where a card's do not
        self._checks.access(address, self._size_of(value), access)

    def _lower_atomic(self, instruction: Ref) -> None:
        api = self._api
        address, value = (api.GetOperand(instruction, number) for number in (0, 1))
        two_halves = api.VectorType(api.HalfTypeInContext(self._module.context), 2)
        access = Access.ATOMIC_ON_TWO_HALVES if api.TypeOf(value) == two_halves else Access.WRITE
        self._checks.access(address, self._size_of(value), access)

    def _size_of(self, value: Ref) -> Ref:
        return self._module.number(self._module.bytes_of(self._api.TypeOf(value)))

    def _refuse_short_pointer(self, kind: Ref) -> None:
        """A card's pointers to shared and private memory have 32 bits, so they cannot be stored or computed here."""
        if self._module.space_of(kind) in (Space.SHARED, Space.PRIVATE):
            raise UntranslatableError("it handles a pointer of 32 bits as a value, which is not emulated")
