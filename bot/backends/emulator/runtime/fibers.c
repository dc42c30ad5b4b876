/* Runs a block whose work-items wait for each other, with one fiber for each. A work-item is a lane of its wave. */
#include "emulator.h"
#include <sys/mman.h>

enum { MOST_LANES = 1024, STACK_BYTES = 256 << 10, PAGE = 4096, CACHE_LINE = 64, SAVED_REGISTERS = 6 };
enum state { READY, WAITS_FOR_WAVE, WAITS_AT_BARRIER, DONE };

static struct lane {
    void *stack_pointer;
    enum state state;
    int site; /* where it waits */
    int is_active; /* it takes part in its wave's latest operation */
    uint32_t offered; /* what it brings to the next operation */
    uint32_t shown; /* what it brought to the latest one */
} lanes[MOST_LANES];
static char *stacks;
static void *scheduler;

/* Saves the registers that a call must keep and the stack pointer, and goes on from another such stack. */
__attribute__((visibility("hidden"))) void switch_stack(void **saved, void *next);
__asm__(".pushsection .text\n.globl switch_stack\n.hidden switch_stack\nswitch_stack:\n"
        "push %rbp\npush %rbx\npush %r12\npush %r13\npush %r14\npush %r15\n"
        "mov %rsp, (%rdi)\nmov %rsi, %rsp\n"
        "pop %r15\npop %r14\npop %r13\npop %r12\npop %rbx\npop %rbp\nret\n.popsection\n");

static uint32_t wave_size(void) { return running->kernel->wave_size; }
uint32_t lane_in_wave(void) { return item_in_block() % wave_size(); }

static void pause_lane(enum state state, int site) {
    struct lane *lane = &lanes[item_in_block()];
    lane->state = state;
    lane->site = site;
    switch_stack(&lane->stack_pointer, scheduler);
}

void wait_at_barrier(int site) { pause_lane(WAITS_AT_BARRIER, site); }

/* Shows a value to the wave's other lanes, and returns once they have shown theirs. */
void offer_to_wave(int site, uint32_t value) {
    lanes[item_in_block()].offered = value;
    pause_lane(WAITS_FOR_WAVE, site);
}

/* Reads what a lane of this wave has offered. Returns 0, and leaves `value` alone, if that lane takes no part. */
int take_from_lane(int lane, uint32_t *value) {
    uint32_t item = item_in_block() - lane_in_wave() + lane;
    if (lane < 0 || item >= items_in_block() || !lanes[item].is_active) return 0;
    *value = lanes[item].shown;
    return 1;
}

/* The stack holds a work-item's private memory, whether or not it runs on a fiber. */
int is_on_own_stack(const char *address) { return labs(address - (char *)__builtin_frame_address(0)) < STACK_BYTES; }

static void run_lane(void) {
    running->kernel->entry(running->arguments);
    pause_lane(DONE, 0);
}

static void make_stacks(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    stacks = mmap(NULL, (size_t)MOST_LANES * STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (stacks == MAP_FAILED) refuse("the machine has no memory for the lanes' stacks");
}

/* Lays out a stack from which `switch_stack` returns into `run_lane`. Stacks are staggered, to share the cache. */
static void start_lane(uint32_t item) {
    char *bottom = stacks + (size_t)item * STACK_BYTES;
    if (!lanes[item].stack_pointer) mprotect(bottom, PAGE, PROT_NONE);
    void **top = (void **)(bottom + STACK_BYTES - item % (PAGE / CACHE_LINE) * CACHE_LINE);
    void **return_address = top - 2;
    *return_address = run_lane;
    lanes[item] = (struct lane){.stack_pointer = return_address - SAVED_REGISTERS};
}

/* Returns the earliest site at which a lane waits for its wave, or 0 if none does. */
static int next_operation(const struct lane *first, const struct lane *end) {
    int earliest = 0, other_site = 0;
    for (const struct lane *lane = first; lane < end; lane++) {
        if (lane->state == DONE) continue;
        if (other_site && lane->site != other_site) doubt("the lanes of a wave diverge in %s", running->name);
        other_site = lane->site;
        if (lane->state == WAITS_FOR_WAVE && (!earliest || lane->site < earliest)) earliest = lane->site;
    }
    return earliest;
}

/* Runs each lane of a wave until it waits, and lets them do their next operation together. Returns 0 if none is left.
 */
static int step_wave(uint32_t wave, uint32_t *current_item) {
    uint32_t first = wave * wave_size();
    uint32_t count = items_in_block() - first < wave_size() ? items_in_block() - first : wave_size();
    for (uint32_t at = 0; at < count; at++) {
        *current_item = first + (conditions.is_reversed ? count - 1 - at : at);
        if (lanes[*current_item].state == READY) switch_stack(&scheduler, lanes[*current_item].stack_pointer);
    }
    int site = next_operation(lanes + first, lanes + first + count);
    if (!site) return 0;
    for (struct lane *lane = lanes + first; lane < lanes + first + count; lane++) {
        lane->is_active = lane->state == WAITS_FOR_WAVE && lane->site == site;
        if (!lane->is_active) continue;
        lane->state = READY;
        lane->shown = lane->offered;
    }
    return 1;
}

/* In the usual order the waves keep in step. In reverse, each runs as far ahead of the others as it may. */
static void run_to_barrier(uint32_t *current_item) {
    uint32_t waves = (items_in_block() - 1) / wave_size() + 1;
    for (int has_stepped = !conditions.is_reversed; has_stepped;) {
        has_stepped = 0;
        for (uint32_t wave = 0; wave < waves; wave++)
            has_stepped |= step_wave(wave, current_item);
    }
    for (uint32_t wave = waves; conditions.is_reversed && wave--;)
        while (step_wave(wave, current_item))
            continue;
}

static int pass_barrier(void) {
    int has_passed = 0;
    for (uint32_t item = 0; item < items_in_block(); item++) {
        if (lanes[item].state != WAITS_AT_BARRIER) continue;
        lanes[item].state = READY;
        has_passed = 1;
    }
    return has_passed;
}

void run_block_on_fibers(uint32_t *current_item) {
    if (!stacks) make_stacks();
    for (uint32_t item = 0; item < items_in_block(); item++)
        start_lane(item);
    do
        run_to_barrier(current_item);
    while (pass_barrier());
}
