"""LLVM's C API, from the library that the build's own kernel compiler uses."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from ctypes import byref, c_int, c_size_t, c_void_p
from enum import IntEnum
from pathlib import Path
from typing import Any

from bot.backends.emulator.translate.source import UntranslatableError
from bot.backends.loaded import loaded_files

Ref = int  # the address of a module, a type or a value; 0 is none

# These return an int or an enum, which fills only half of a register.
_NARROW_RESULTS = (
    "CountParams", "GetInstructionOpcode", "GetIntTypeWidth", "GetNumArgOperands", "GetOrdering",
    "GetPointerAddressSpace", "GetTargetFromTriple", "GetTypeKind", "IsDeclaration", "ParseBitcodeInContext2",
    "TargetMachineEmitToFile", "VerifyModule",
)  # fmt: skip
_BESIDE_COMGR = ("llvm/lib/libLLVM*.so*", "../llvm/lib/libLLVM*.so*")
_POINTER_KIND = 12


class Opcode(IntEnum):
    UDIV = 14
    SDIV = 15
    UREM = 17
    SREM = 18
    LOAD = 27
    STORE = 28
    FP_TO_UI = 33
    FP_TO_SI = 34
    INT_TO_PTR = 40
    CALL = 45
    FENCE = 55
    CMPXCHG = 56
    ATOMIC_RMW = 57


class Space(IntEnum):
    """AMDGPU's address spaces. On x86-64 they are all one."""

    FLAT = 0
    GLOBAL = 1
    SHARED = 3
    CONSTANT = 4
    PRIVATE = 5


def find_library() -> str:
    """Name the LLVM that comgr has loaded, or else one that was installed with it."""
    loaded = list(map(Path, loaded_files()))
    candidates = [path for path in loaded if path.name.startswith("libLLVM")]
    for comgr in (path for path in loaded if path.name.startswith("libamd_comgr")):
        candidates += [path for pattern in _BESIDE_COMGR for path in sorted(comgr.parent.glob(pattern))]
    if not candidates:
        raise UntranslatableError("this build's kernel compiler comes with no shared libLLVM, which the emulator needs")
    return str(candidates[0])


class Api:
    """Each attribute is the function LLVM<name>. It takes numbers, addresses and texts, and a list for an array."""

    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)

    def __getattr__(self, name: str) -> Callable[..., int]:
        if not hasattr(self._library, f"LLVM{name}"):
            raise UntranslatableError(f"this build's libLLVM has no LLVM{name}")
        function = self._library[f"LLVM{name}"]
        function.restype = c_int if name in _NARROW_RESULTS else c_size_t

        def call(*arguments: Any) -> int:
            return int(function(*map(_to_c, arguments)))

        setattr(self, name, call)
        return call


def _to_c(argument: Any) -> Any:
    if isinstance(argument, int):
        return c_void_p(argument)
    if isinstance(argument, list):
        return (c_void_p * len(argument))(*argument)
    return argument.encode() if isinstance(argument, str) else argument


def text_at(address: int) -> str:
    return ctypes.string_at(address).decode(errors="replace")


class Module:
    """A module of LLVM's IR, with a builder that adds instructions to it."""

    def __init__(self, api: Api, bitcode: bytes) -> None:
        self.api = api
        self.context = api.ContextCreate()
        parsed = c_void_p()
        buffer = api.CreateMemoryBufferWithMemoryRangeCopy(bitcode, len(bitcode), "")
        if api.ParseBitcodeInContext2(self.context, buffer, byref(parsed)) or not parsed.value:
            raise UntranslatableError("this libLLVM cannot read hiprtc's bitcode")
        self.ref = parsed.value
        self.builder = api.CreateBuilderInContext(self.context)
        self.void = api.VoidTypeInContext(self.context)
        self.pointer = api.PointerTypeInContext(self.context, Space.FLAT)
        self.i32 = self.integer_type(32)
        self.i64 = self.integer_type(64)

    def integer_type(self, bits: int) -> Ref:
        return self.api.IntTypeInContext(self.context, bits)

    def number(self, value: int, kind: Ref = 0) -> Ref:
        return self.api.ConstInt(kind or self.i32, value, False)

    def name_of(self, value: Ref) -> str:
        return self.text("GetValueName2", value)

    def text(self, getter: str, value: Ref) -> str:
        size = c_size_t()
        start = getattr(self.api, getter)(value, byref(size))
        return ctypes.string_at(start, size.value).decode()

    def bytes_of(self, kind: Ref) -> int:
        return self.api.StoreSizeOfType(self.api.GetModuleDataLayout(self.ref), kind)

    def space_of(self, kind: Ref) -> int:
        return self.api.GetPointerAddressSpace(kind) if self.api.GetTypeKind(kind) == _POINTER_KIND else Space.FLAT

    def children(self, parent: Ref, what: str) -> list[Ref]:
        """List the `Function`s or `Global`s of the module, a function's `BasicBlock`s, or a block's `Instruction`s."""
        found = []
        child = getattr(self.api, f"GetFirst{what}")(parent)
        while child:
            found.append(child)
            child = getattr(self.api, f"GetNext{what}")(child)
        return found

    def instructions(self, function: Ref) -> Iterator[Ref]:
        for block in self.children(function, "BasicBlock"):
            yield from self.children(block, "Instruction")

    def parameters(self, function: Ref) -> list[Ref]:
        return [self.api.GetParam(function, number) for number in range(self.api.CountParams(function))]

    def build(self, what: str, *operands: object) -> Ref:
        """Add an instruction at the builder's position."""
        return int(getattr(self.api, f"Build{what}")(self.builder, *operands, ""))

    def call(self, name: str, result: Ref, arguments: Sequence[Ref]) -> Ref:
        """Add a call to a function that is defined elsewhere."""
        kind = self.api.FunctionType(result, list(map(self.api.TypeOf, arguments)), len(arguments), False)
        function = self.api.GetNamedFunction(self.ref, name) or self.api.AddFunction(self.ref, name, kind)
        return self.build("Call2", kind, function, list(arguments), len(arguments))

    def replace(self, instruction: Ref, value: Ref) -> None:
        if self.api.GetFirstUse(instruction):
            self.api.ReplaceAllUsesWith(instruction, value)
        self.api.InstructionEraseFromParent(instruction)

    def run_passes(self, passes: str) -> None:
        if error := self.api.RunPasses(self.ref, passes, 0, self.api.CreatePassBuilderOptions()):
            raise UntranslatableError(text_at(self.api.GetErrorMessage(error)))
