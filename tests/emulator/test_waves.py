"""Each wave operation against its meaning in AMD's ISA guides, with lanes in both orders."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from bot.backends.emulator import building
from bot.backends.emulator.translate.builtins import parse_dpp
from bot.backends.emulator.translate.source import UntranslatableError
from tests.rigs import tools

KERNEL = Path(__file__).with_name("kernel.c")
OLD = 7
WAVES = pytest.mark.parametrize("wave", [32, 64])


@pytest.fixture
def kernel(_shared):
    """Builds an expression, and returns a function that runs it."""
    library = building.library(_shared / "emulator")

    def build(expression, *flags):
        tools.succeeds(tools.system("cc"), KERNEL, f"-DEXPRESSION={expression}", *flags, library, "-o", "kernel")

        def start(wave, values, block, is_reversed):
            words = ["./kernel", *map(str, (wave, len(values), block or len(values), is_reversed))]
            return subprocess.run(words, input=" ".join(map(str, values)), capture_output=True, text=True)

        def run(wave, values, block=0):
            forwards, backwards = (start(wave, values, block, order) for order in (0, 1))
            assert forwards.stdout == backwards.stdout
            run.log = forwards.stderr
            return list(map(int, forwards.stdout.split()))

        return run

    return build


def numbered(count):
    return list(range(1000, 1000 + count))


@WAVES
@pytest.mark.parametrize(("shift", "is_bound"), [(1, 0), (4, 1), (15, 0)])
def test_row_shr_reads_the_lane_so_many_below_in_its_row_of_16(kernel, wave, shift, is_bound):
    run = kernel(f"emulated_update_dpp_i32(1, {OLD}, value, {0x110 + shift}, 15, 15, {is_bound})")
    values = numbered(2 * wave)
    no_source = 0 if is_bound else OLD
    assert run(wave, values) == [
        value - shift if item % 16 >= shift else no_source for item, value in enumerate(values)
    ]


def test_the_masks_turn_off_rows_of_16_and_banks_of_4(kernel):
    run = kernel(f"emulated_update_dpp_i32(1, {OLD}, value, 0x111, 0b1010, 0b0110, 1)")
    written = {*range(20, 28), *range(52, 60)}
    assert run(64, numbered(64)) == [999 + lane if lane in written else OLD for lane in range(64)]


def test_row_bcast_15_gives_each_row_the_last_lane_of_the_row_before(kernel):
    run = kernel(f"emulated_update_dpp_i32(1, {OLD}, value, 0x142, 15, 15, 0)")
    assert run(64, numbered(64)) == [OLD] * 16 + [1015] * 16 + [1031] * 16 + [1047] * 16


def test_row_bcast_31_gives_the_upper_half_lane_31(kernel):
    run = kernel(f"emulated_update_dpp_i32(1, {OLD}, value, 0x143, 15, 15, 0)")
    assert run(64, numbered(64)) == [OLD] * 32 + [1031] * 32
    assert run(32, numbered(32)) == []
    assert "cannot go on: the DPP control 0x143 is not emulated" in run.log


@WAVES
@pytest.mark.parametrize(
    ("pattern", "source"),
    [(0x041F, lambda lane: lane ^ 1), (0x401F, lambda lane: lane ^ 16), (0x1E0, lambda lane: lane // 32 * 32 + 15)],
)
def test_swizzle_masks_the_lane_within_32(kernel, wave, pattern, source):
    run = kernel(f"emulated_ds_swizzle(1, value, {pattern})")
    assert run(wave, numbered(64)) == [1000 + source(lane) for lane in range(64)]


@WAVES
def test_bpermute_reads_the_lane_at_a_byte_address_and_zero_from_one_that_is_not_there(kernel, wave):
    run = kernel("emulated_ds_bpermute(1, 4 * (item + 3), value)")
    assert run(wave, numbered(wave)) == [*numbered(wave)[3:], 1000, 1001, 1002]
    assert run(wave, numbered(10)) == [*numbered(10)[3:], 0, 0, 0]


@WAVES
def test_readfirstlane_takes_the_lowest_lane_that_is_active(kernel, wave):
    run = kernel(f"item % {wave} < 5 ? 0 : emulated_readfirstlane_i32(1, value)")
    assert run(wave, numbered(2 * wave)) == [0] * 5 + [1005] * (wave - 5) + [0] * 5 + [1005 + wave] * (wave - 5)


@WAVES
def test_mbcnt_counts_the_masks_bits_below_the_lane(kernel, wave):
    run = kernel("emulated_mbcnt_hi(2, 0x55555555, emulated_mbcnt_lo(1, 0x55555555, 0))")
    assert run(wave, numbered(2 * wave)) == [(lane + 1) // 2 for lane in range(wave)] * 2


@WAVES
def test_a_barrier_holds_every_wave_of_a_block_and_the_last_block_may_be_short(kernel, wave):
    run = kernel("(shared[item] = value, emulated_s_barrier(1), shared[(item + 70) % 200])")
    first, last = numbered(200), [*numbered(300)[200:], *[0] * 100]
    assert run(wave, numbered(300), block=200) == first[70:] + first[:70] + (last[70:] + last[:70])[:100]


def test_lanes_that_wait_in_different_places_raise_a_doubt(kernel):
    run = kernel("emulated_ds_bpermute(1 + item % 2, 0, value)")
    assert run(32, numbered(4)) == [1000, 0, 1000, 0]
    assert "doubt: the lanes of a wave diverge" in run.log


def test_a_crash_in_a_kernel_is_the_emulators(kernel):
    run = kernel("*(volatile uint32_t *)8")
    assert run(32, numbered(4)) == []
    assert "cannot go on: signal 11 in the translated kernel test" in run.log


OPERATIONS = {"add": np.add, "mul": np.multiply, "max": np.fmax, "min": np.fmin}
TYPES = {"f32": np.float32, "f16": np.float16, "i32": np.int32, "u32": np.uint32}
INSTRUCTIONS = [
    *(f"v_{operation}_{kind}" for operation in OPERATIONS for kind in ("f32", "f16")),
    *("v_add_u32", "v_max_i32", "v_max_u32", "v_min_i32", "v_min_u32"),
]


@pytest.mark.parametrize("name", INSTRUCTIONS)
def test_an_instruction_combines_another_lanes_value_with_its_own(kernel, name):
    _, operation, kind = name.split("_")
    values = (np.random.default_rng(0).standard_normal(16) * 9).astype(TYPES[kind] if kind != "u32" else np.int32)
    values = values.view(TYPES[kind])
    if kind.startswith("f") and operation in ("max", "min"):
        values[5] = np.nan
    expected = np.concatenate([values[:2], OPERATIONS[operation](values[:-2], values[2:])])
    run = kernel("INSTRUCTION(1, value, 0x112, 15, 15)", f"-DINSTRUCTION=emulated_{name}")
    bits = f"u{values.itemsize}"
    assert run(32, values.view(bits).tolist()) == expected.view(bits).tolist()


def test_assembly_is_read_with_its_masks_and_anything_else_is_refused():
    assert parse_dpp("v_add_f32 $0 $0 $0 row_shr:4 bank_mask:0xe") == ("v_add_f32", (0x114, 0xF, 0xE))
    assert parse_dpp("v_max_i32 $0 $0 $0 row_bcast:31 row_mask:0xc") == ("v_max_i32", (0x143, 0xC, 0xF))
    for line in ("v_add_f32 $0 $1 $0 row_shr:1", "v_add_f32 $0 $0 $0 row_shr:16", "v_add_f32 $0 $0 $0 row_mirror"):
        with pytest.raises(UntranslatableError, match="not emulated"):
            parse_dpp(line)
