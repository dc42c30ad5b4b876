"""The passes and switches to turn off, one at a time, in the search for the pass at fault."""

from collections.abc import Callable, Iterable, Iterator

from bot.core.backends import Traits
from bot.core.migraphx.variables import DISABLED_PASSES
from bot.core.records.base import Record
from bot.core.settings.schema import UserSwitch
from bot.core.terms import Part


class Switch(Record, frozen=True):
    name: str
    env: dict[str, str]
    part: Part | None = None

    @property
    def word(self) -> str:
        """The name of its variable or its pass, which the libraries of a build that has it contain."""
        name, value = next(iter(self.env.items()))
        return value.rpartition(":")[2] if name == DISABLED_PASSES else name


def _passes(names: str, part: Part) -> list[Switch]:
    return [Switch(name=name, env={DISABLED_PASSES: name}, part=part) for name in names.split()]


# Each list runs against the order of the pipeline. If a sound pass prepares what a later one breaks, turning off either
# helps, and the later one is at fault. A pass that runs others comes after them.
_CARD_SWITCHES = [
    Switch(name="schedule", env={"MIGRAPHX_DISABLE_SCHEDULE_PASS": "1"}, part="GPU"),
    Switch(name="hipBLASLt", env={"MIGRAPHX_SET_GEMM_PROVIDER": "rocblas"}, part="GPU"),
    Switch(name="rocBLAS", env={"MIGRAPHX_SET_GEMM_PROVIDER": "hipblaslt"}, part="GPU"),
]
_GPU_TARGET_SWITCHES = [
    Switch(name="MIOpen_fusion", env={"MIGRAPHX_DISABLE_MIOPEN_FUSION": "1"}, part="GPU"),
    Switch(name="MIOpen_pooling", env={"MIGRAPHX_DISABLE_MIOPEN_POOLING": "1"}, part="GPU"),
    Switch(name="MIOpen_pooling", env={"MIGRAPHX_ENABLE_MIOPEN_POOLING": "0"}, part="GPU"),
    *_passes("gpu::fuse_ops eliminate_concat eliminate_contiguous fuse_concat", "GPU"),
    Switch(name="MLIR", env={"MIGRAPHX_DISABLE_MLIR": "1"}, part="GPU"),
    Switch(name="fuse_reduce", env={"MIGRAPHX_DISABLE_REDUCE_FUSION": "1"}, part="GPU"),
    Switch(name="fuse_pointwise", env={"MIGRAPHX_DISABLE_POINTWISE_FUSION": "1"}, part="GPU"),
    *_passes("fuse_attention propagate_precision rewrite_low_precision rewrite_topk", "optimizer"),
    Switch(name="layernorm_fusion", env={"MIGRAPHX_DISABLE_LAYERNORM_FUSION": "1"}, part="GPU"),
    Switch(name="layernorm_fusion", env={"MIGRAPHX_ENABLE_LAYERNORM_FUSION": "0"}, part="GPU"),
    *_passes("gpu::prefuse_ops layout_convolution", "GPU"),
]
_OPTIMIZER_SWITCHES = _passes(
    "rewrite_reduce fuse_horizontal propagate_constant eliminate_common_subexpression simplify_algebra "
    "eliminate_convert rewrite_gelu rewrite_pooling inline_module simplify_reshapes optimize_module "
    "rewrite_resize rewrite_quantization simplify_qdq eliminate_identity simplify_dyn_ops",
    "optimizer",
)
# Its variable leaves the pass's first half on. Turning all of it off hides much else, so that is tried last.
_WHOLE_GPU_PASSES = _passes("fuse_pointwise", "GPU")
OF_EVERY_TARGET = _passes("eliminate_pad", "optimizer")
PASSES = {"fuse_reduce"} | {
    switch.name
    for switch in (*_GPU_TARGET_SWITCHES, *_OPTIMIZER_SWITCHES, *OF_EVERY_TARGET, *_WHOLE_GPU_PASSES)
    if DISABLED_PASSES in switch.env
}


def switches_for(traits: Traits, own: Iterable[UserSwitch], build_has: Callable[[str], bool]) -> list[Switch]:
    """List the switches to try on a backend: the user's own, and then those of ours that the build has."""
    if traits.part is None:
        return []
    switches = []
    for item in own:
        if not item.backends or traits.name in item.backends:
            env = {name: str(value) for name, value in item.env.items()}
            switches.append(Switch(name=item.name, env=env or {DISABLED_PASSES: item.name}))
    return switches + [switch for switch in _built_in(traits) if build_has(switch.word)]


def _built_in(traits: Traits) -> Iterator[Switch]:
    if traits.needs_gpu:
        yield from _CARD_SWITCHES
    if traits.compiles_for_gpu:
        yield from _GPU_TARGET_SWITCHES
    if traits.part != "parser":
        yield from _OPTIMIZER_SWITCHES
    yield from OF_EVERY_TARGET
    if traits.compiles_for_gpu:
        yield from _WHOLE_GPU_PASSES
