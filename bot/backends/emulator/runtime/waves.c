/* The built-ins by which work-items wait for each other and exchange values, as AMD's ISA guides define them.
 * A wave has rows of 16 lanes, and a row has banks of 4. */
#include "emulator.h"
#include <math.h>

enum { ROW = 16, BANK = 4, HALF_WAVE = 32, NO_LANE = -1 };

uint32_t emulated_wavefrontsize(void) { return running->kernel->wave_size; }

/* __syncthreads: no work-item goes on until all that are still running have come here. */
void emulated_s_barrier(int site) { wait_at_barrier(site); }
void emulated_wave_barrier(int site) { offer_to_wave(site, 0); }

/* A register that nothing has written. It changes with the order, so a result that depends on it counts as a race. */
uint32_t emulated_undefined(void) { return conditions.is_reversed ? 0 : UINT32_MAX; }

/* mbcnt adds the number of the mask's bits below this lane: `lo` for lanes 0 to 31, and `hi` for the others. */
static uint64_t lanes_below(void) { return ((uint64_t)1 << lane_in_wave()) - 1; }
uint32_t emulated_mbcnt_lo(int site, uint32_t mask, uint32_t sum) {
    return sum + __builtin_popcount(mask & lanes_below());
}
uint32_t emulated_mbcnt_hi(int site, uint32_t mask, uint32_t sum) {
    return sum + __builtin_popcount(mask & (lanes_below() >> HALF_WAVE));
}

/* readfirstlane gives the value of the lowest lane that takes part. */
uint32_t emulated_readfirstlane_i32(int site, uint32_t value) {
    offer_to_wave(site, value);
    int lane = 0;
    while (!take_from_lane(lane, &value))
        lane++;
    return value;
}

/* ds_bpermute, which is __shfl, gives the value of the lane at a byte address, or 0 if that lane takes no part. */
uint32_t emulated_ds_bpermute(int site, uint32_t address, uint32_t value) {
    offer_to_wave(site, value);
    return take_from_lane(address / sizeof value % running->kernel->wave_size, &value) ? value : 0;
}

/* ds_swizzle reads within each 32 lanes. The pattern has three masks of 5 bits, for AND, OR and XOR of the lane. */
uint32_t emulated_ds_swizzle(int site, uint32_t value, uint32_t pattern) {
    if (pattern >> 15) refuse("ds_swizzle's mode %#x is not emulated", pattern);
    offer_to_wave(site, value);
    uint32_t lane = lane_in_wave();
    uint32_t in_half = (((lane & pattern) | pattern >> 5) ^ pattern >> 10) % HALF_WAVE;
    return take_from_lane(lane / HALF_WAVE * HALF_WAVE + in_half, &value) ? value : 0;
}

/* DPP lets an instruction take its first operand from another lane, which a control word chooses. */
static int dpp_source(int control) {
    enum { ROW_SHIFT_RIGHT = 0x110, BROADCAST_15 = 0x142, BROADCAST_31 = 0x143 };
    int lane = lane_in_wave();
    int shift = control - ROW_SHIFT_RIGHT;
    int has_broadcasts = running->kernel->wave_size > HALF_WAVE;
    if (shift > 0 && shift < ROW) return lane % ROW >= shift ? lane - shift : NO_LANE;
    if (control == BROADCAST_15 && has_broadcasts) return lane >= ROW ? lane / ROW * ROW - 1 : NO_LANE;
    if (control == BROADCAST_31 && has_broadcasts) return lane >= HALF_WAVE ? HALF_WAVE - 1 : NO_LANE;
    refuse("the DPP control %#x is not emulated", control);
}

/* A lane keeps its old value unless both its row and its bank are in the masks. */
static int dpp_writes(int rows, int banks) {
    uint32_t lane = lane_in_wave();
    return (rows >> (lane / ROW)) & (banks >> (lane % ROW / BANK)) & 1;
}

/* update_dpp is a move. A lane with no source gets 0 if `is_bound`, and else keeps its old value. */
uint32_t emulated_update_dpp_i32(int site, uint32_t old, uint32_t value, int control, int rows, int banks,
                                 int is_bound) {
    offer_to_wave(site, value);
    if (!dpp_writes(rows, banks)) return old;
    if (take_from_lane(dpp_source(control), &value)) return value;
    return is_bound ? 0 : old;
}

/* The instructions in MIGraphX's inline assembly. Each combines another lane's value `a` with this lane's own `b`. */
union word {
    uint32_t u32;
    int32_t i32;
    float f32;
    _Float16 f16;
};

#define INSTRUCTION(operation, type, formula)                                                                          \
    uint32_t emulated_v_##operation##_##type(int site, uint32_t value, int control, int rows, int banks) {             \
        union word own = {value}, other, result = {0};                                                                 \
        offer_to_wave(site, value);                                                                                    \
        if (!dpp_writes(rows, banks) || !take_from_lane(dpp_source(control), &other.u32)) return value;                \
        __typeof__(own.type) a = other.type, b = own.type;                                                             \
        result.type = formula;                                                                                         \
        return result.u32;                                                                                             \
    }

INSTRUCTION(add, f32, (a + b))
INSTRUCTION(add, f16, (a + b))
INSTRUCTION(add, u32, (a + b))
INSTRUCTION(mul, f32, (a * b))
INSTRUCTION(mul, f16, (a * b))
INSTRUCTION(max, f32, fmaxf(a, b))
INSTRUCTION(max, f16, fmaxf(a, b))
INSTRUCTION(max, i32, (a > b ? a : b))
INSTRUCTION(max, u32, (a > b ? a : b))
INSTRUCTION(min, f32, fminf(a, b))
INSTRUCTION(min, f16, fminf(a, b))
INSTRUCTION(min, i32, (a < b ? a : b))
INSTRUCTION(min, u32, (a < b ? a : b))
