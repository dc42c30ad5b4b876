/* The card's memory. What is fresh holds a known byte, and each allocation lies between two pages that fault. */
#include "emulator.h"
#include <sys/mman.h>

enum { PAGE = 4096, ALL_BITS = 0xff }; /* all bits make NaN of a float, and -1 of an integer */
static const size_t LARGEST_ALLOCATION = (size_t)4 << 30;

struct conditions conditions = {.fill = ALL_BITS};

static size_t in_whole_pages(size_t size) { return (size + PAGE - 1) / PAGE * PAGE; }

char *map_memory(size_t size) {
    if (size > LARGEST_ALLOCATION) refuse("an allocation of %zu bytes is more than the limit of 4 GB", size);
    char *guarded = mmap(NULL, in_whole_pages(size) + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (guarded == MAP_FAILED || mprotect(guarded + PAGE, size, PROT_READ | PROT_WRITE))
        refuse("the machine has no memory for an allocation of %zu bytes", size);
    return memset(guarded + PAGE, conditions.fill, size);
}

void unmap_memory(char *start, size_t size) { munmap(start - PAGE, in_whole_pages(size) + 2 * PAGE); }

static void make_fresh(struct block *block) {
    if (!block->holds_weights) memset(block->start, conditions.fill, block->size);
}

/* Sets the conditions of a program's next run, and wipes out what earlier runs have left. */
void emulator_set_conditions(int is_reversed, int fill, int watches_reads) {
    conditions = (struct conditions){is_reversed, fill, watches_reads};
    for_each_block(make_fresh);
}

/* A library gets no tensor's bounds, so its accesses are held to the allocation. The host's memory is not checked. */
void check_allocated(const char *who, const char *verb, const void *start, size_t size) {
    const struct block *block = block_at(start);
    if (!block) return;
    size_t offset = (const char *)start - block->start;
    if (size > block->size - offset)
        fault("%s %s %zu bytes at byte %zu of an allocation of %zu", who, verb, size, offset, block->size);
}

int hipMemcpyAsync(void *to, const void *from, size_t size) {
    check_allocated("hipMemcpy", "reads", from, size);
    check_allocated("hipMemcpy", "writes", to, size);
    memmove(to, from, size);
    return SUCCESS;
}

/* MIGraphX puts weights on the card with this copy, and inputs with the asynchronous one. */
int hipMemcpy(void *to, const void *from, size_t size) {
    struct block *block = block_at(to);
    if (block) block->holds_weights = 1;
    return hipMemcpyAsync(to, from, size);
}

int hipMemsetAsync(void *to, int value, size_t size) {
    check_allocated("hipMemset", "writes", to, size);
    memset(to, value, size);
    return SUCCESS;
}
