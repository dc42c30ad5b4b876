/* Runs what MIGraphX compiles for an AMD GPU on the CPU.
 *
 * A translated kernel calls the functions whose names start with `emulated_`, and is refused if it needs one that is
 * not here. The first argument of a built-in is its site: a number that tells the kernel's calls apart. */
#pragma once
#include "../../stand_in/stand_in.h"

struct shared_variable {
    char *start;
    uint64_t size;
};

/* What translate/description.py writes into each translated kernel. */
struct description {
    void (*entry)(char **arguments);
    uint64_t wave_size;
    uint64_t waits; /* it has a barrier, or an operation across a wave */
    uint64_t argument_count;
    const uint64_t *extents; /* for each argument, the bytes from its first element to the end of its last */
    uint64_t shared_count;
    const struct shared_variable *shared;
};

#define IMAGE_MAGIC ELF_START "emu"

/* What stands in place of a code object. Each text ends with a zero. They are the name of the file of shared headers,
 * the name and the contents of each of the kernel's own files, an empty name, and hiprtc's options. */
struct image {
    char magic[sizeof IMAGE_MAGIC];
    uint64_t size;
    char texts[];
};

struct launch {
    const char *name;
    const struct description *kernel;
    char **arguments;
};

/* What a card leaves open. A right program gives the same outputs under any conditions. */
struct conditions {
    int is_reversed; /* blocks, waves and lanes run from the last to the first */
    int fill; /* the byte in memory that nothing has written */
    int watches_reads; /* the first read that gives only such bytes is reported */
};

/* Runs a grid of `total` work-items, in blocks of `block_size`. */
void emulator_run_grid(const struct launch *launch, uint32_t total, uint32_t block_size);

#pragma GCC visibility push(hidden)

/* reports.c */
#define FORMATS __attribute__((format(printf, 1, 2)))
FORMATS _Noreturn void refuse(const char *format, ...);
FORMATS _Noreturn void fault(const char *format, ...);
FORMATS _Noreturn void report_abort(const char *format, ...);
FORMATS void doubt(const char *format, ...);
FORMATS void report_unwritten(const char *format, ...);
void note_use(const char *what);

/* images.c */
char *setting(const char *name);

/* memory.c */
extern struct conditions conditions;
void check_allocated(const char *who, const char *verb, const void *start, size_t size);

/* arithmetic.c */
uint16_t to_bfloat16(float x);

/* tuning.c */
int is_tuning(void);

/* grid.c */
extern const struct launch *running; /* none between kernels */
uint32_t item_in_block(void);
uint32_t items_in_block(void);

/* fibers.c */
void run_block_on_fibers(uint32_t *current_item);
void wait_at_barrier(int site);
void offer_to_wave(int site, uint32_t value);
int take_from_lane(int lane, uint32_t *value);
uint32_t lane_in_wave(void);
int is_on_own_stack(const char *address);

#pragma GCC visibility pop
