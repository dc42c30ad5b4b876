"""Adding to a kernel the `struct description` of runtime/emulator.h, which is all that its library exports."""

from bot.backends.emulator.translate.llvm import Module, Ref, Space
from bot.backends.emulator.translate.source import Source, UntranslatableError

_INTERNAL_LINKAGE = 8
_DEFAULT_VISIBILITY = 0


def make_internal(module: Module, value: Ref) -> None:
    module.api.SetVisibility(value, _DEFAULT_VISIBILITY)
    module.api.SetLinkage(value, _INTERNAL_LINKAGE)
    module.api.SetComdat(value, 0)


def describe(module: Module, kernel: Ref, source: Source, *, waits: bool) -> None:
    api = module.api
    extents = source.extents
    if len(extents) != api.CountParams(kernel):
        raise UntranslatableError("its arguments are not the tensors of its args.hpp")

    def number(value: int) -> Ref:
        return module.number(value, module.i64)

    def address(value: Ref) -> Ref:
        return api.ConstPtrToInt(value, module.i64)

    def table(name: str, values: list[Ref]) -> Ref:
        array = api.ConstArray(module.i64, values, len(values))
        variable = api.AddGlobal(module.ref, api.TypeOf(array), name)
        api.SetInitializer(variable, array)
        return variable

    variables = module.children(module.ref, "Global")
    shared = [variable for variable in variables if module.space_of(api.TypeOf(variable)) == Space.SHARED]
    places = [(address(item), number(module.bytes_of(api.GlobalGetValueType(item)))) for item in shared]
    entry = _add_entry(module, kernel)
    extent_table = table("extents", list(map(number, extents)))
    shared_table = table("shared", [field for place in places for field in place])
    for value in (kernel, entry, extent_table, shared_table):
        make_internal(module, value)
    counts = map(number, (source.wave_size, waits, len(extents)))
    table("description", [address(entry), *counts, address(extent_table), number(len(shared)), address(shared_table)])


def _add_entry(module: Module, kernel: Ref) -> Ref:
    """Add a function that calls the kernel with the pointers of an array."""
    api = module.api
    entry = api.AddFunction(module.ref, "entry", api.FunctionType(module.void, [module.pointer], 1, False))
    api.PositionBuilderAtEnd(module.builder, api.AppendBasicBlockInContext(module.context, entry, ""))
    arguments = []
    for number, parameter in enumerate(module.parameters(kernel)):
        slot = module.build("GEP2", module.pointer, api.GetParam(entry, 0), [module.number(number)], 1)
        arguments.append(module.build("Load2", api.TypeOf(parameter), slot))
    module.build("Call2", api.GlobalGetValueType(kernel), kernel, arguments, len(arguments))
    api.BuildRetVoid(module.builder)
    return entry
