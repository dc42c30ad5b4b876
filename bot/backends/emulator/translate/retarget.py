"""Turning a kernel's AMDGPU bitcode into an object file for x86-64."""

from ctypes import byref, c_void_p
from pathlib import Path

from bot.backends.emulator.translate.description import describe, make_internal
from bot.backends.emulator.translate.llvm import Api, Module, Ref, text_at
from bot.backends.emulator.translate.lowering import Lowering
from bot.backends.emulator.translate.source import Source, UntranslatableError

_TRIPLE = "x86_64-pc-linux-gnu"
_CPU = "x86-64-v3"  # it has fused multiply-add and conversions of halves, as a card does
# Values of the C API's enums.
_DEFAULT_OPTIMIZATION = 2
_POSITION_INDEPENDENT = 2
_SMALL_CODE_MODEL = 3
_OBJECT_FILE = 1
_RETURN_STATUS = 2
_C_CALLING_CONVENTION = 0


def retarget(module: Module, name: str, source: Source, target: Path) -> None:
    api = module.api
    kernel = api.GetNamedFunction(module.ref, name)
    if not kernel:
        raise UntranslatableError("its source has no kernel of that name")
    _keep_only(module, kernel)
    module.run_passes("function(scalarizer)")  # so that each conversion and division has one value to check
    machine = _x86_machine(api)
    api.SetTarget(module.ref, _TRIPLE)
    api.SetModuleDataLayout(module.ref, api.CreateTargetDataLayout(machine))
    api.SetFunctionCallConv(kernel, _C_CALLING_CONVENTION)
    lowering = Lowering(module, kernel)
    lowering.run()
    describe(module, kernel, source, waits=lowering.builtins.waits)
    module.run_passes("globaldce")
    problem = c_void_p()
    is_invalid = api.VerifyModule(module.ref, _RETURN_STATUS, byref(problem))
    if is_invalid or api.TargetMachineEmitToFile(machine, module.ref, bytes(target), _OBJECT_FILE, byref(problem)):
        raise UntranslatableError(text_at(problem.value or 0))


def _keep_only(module: Module, kernel: Ref) -> None:
    """Drop all that the kernel does not need, which is most of AMD's libraries."""
    api = module.api
    if kept := api.GetNamedGlobal(module.ref, "llvm.compiler.used"):
        api.DeleteGlobal(kept)
    for value in (*module.children(module.ref, "Function"), *module.children(module.ref, "Global")):
        if value != kernel and not api.IsDeclaration(value):
            make_internal(module, value)
    module.run_passes("globaldce")


def _x86_machine(api: Api) -> Ref:
    for part in ("TargetInfo", "Target", "TargetMC", "AsmPrinter"):
        getattr(api, f"InitializeX86{part}")()
    target = c_void_p()
    api.GetTargetFromTriple(_TRIPLE, byref(target), byref(c_void_p()))
    options = (_DEFAULT_OPTIMIZATION, _POSITION_INDEPENDENT, _SMALL_CODE_MODEL)
    return api.CreateTargetMachine(target, _TRIPLE, _CPU, "", *options)
