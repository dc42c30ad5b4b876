/* What a translated kernel calls before each access to memory, and before each operation that can be undefined. */
#include "emulator.h"
#include <math.h>
#include <unistd.h>

enum access { READ, WRITE, ATOMIC_ON_TWO_HALVES }; /* as in translate/checks.py */
enum { HALF_BYTES = 2 };

static const char *verb_of(enum access access) { return access == READ ? "reads" : "writes"; }

static int is_inside(const char *address, size_t size, const char *start, size_t extent) {
    return address >= start && size <= extent && (size_t)(address - start) <= extent - size;
}

/* MIGraphX adds to one half by adding 0 to its neighbour as well, which may lie outside the tensor. */
static int is_in_argument(const char *address, size_t size, enum access access, size_t number) {
    const char *start = running->arguments[number];
    size_t extent = running->kernel->extents[number];
    if (access != ATOMIC_ON_TWO_HALVES) return is_inside(address, size, start, extent);
    return is_inside(address, HALF_BYTES, start, extent) || is_inside(address + HALF_BYTES, HALF_BYTES, start, extent);
}

static int looks_unwritten(const char *address, size_t size, enum access access) {
    if (!conditions.watches_reads || access != READ) return 0;
    for (size_t at = 0; at < size; at++)
        if ((unsigned char)address[at] != conditions.fill) return 0;
    return 1;
}

/* Checks an address that was derived from the kernel's argument of this number. */
void emulated_check_argument(const char *address, size_t size, enum access access, int number) {
    long offset = address - running->arguments[number];
    if (!is_in_argument(address, size, access, number))
        fault("the kernel %s %s %zu bytes at byte %ld of its argument %d, which has %lu", running->name,
              verb_of(access), size, offset, number, running->kernel->extents[number]);
    if (looks_unwritten(address, size, access))
        report_unwritten("the kernel %s reads %zu bytes at byte %ld of its argument %d", running->name, size, offset,
                         number);
}

/* Checks an address that was derived from the shared variable at `start`. */
void emulated_check_shared(const char *address, size_t size, enum access access, const char *start, size_t extent) {
    if (!is_inside(address, size, start, extent))
        fault("the kernel %s %s %zu bytes at byte %ld of a shared variable, which has %zu", running->name,
              verb_of(access), size, address - start, extent);
    if (looks_unwritten(address, size, access))
        report_unwritten("the kernel %s reads %zu bytes at byte %ld of a shared variable", running->name, size,
                         address - start);
}

_Bool emulated_is_private(int site, const char *address) { return is_on_own_stack(address); }

_Bool emulated_is_shared(int site, const char *address) {
    const struct description *kernel = running->kernel;
    for (size_t at = 0; at < kernel->shared_count; at++)
        if (is_inside(address, 1, kernel->shared[at].start, kernel->shared[at].size)) return 1;
    return 0;
}

/* Checks an address in the card's memory whose argument is not known. */
void emulated_check_any_argument(const char *address, size_t size, enum access access) {
    for (size_t number = 0; number < running->kernel->argument_count; number++)
        if (is_in_argument(address, size, access, number))
            return emulated_check_argument(address, size, access, number);
    fault("the kernel %s %s %zu bytes outside all its arguments", running->name, verb_of(access), size);
}

void emulated_check_conversion(double x, int bits, int is_signed) {
    double limit = ldexp(1, bits - is_signed);
    int fits = trunc(x) < limit && trunc(x) >= (is_signed ? -limit : 0);
    if (!fits) doubt("%s converts %g to an integer of %d bits, which is undefined", running->name, x, bits);
}

void emulated_check_divisor(int is_zero) {
    if (is_zero) doubt("%s divides an integer by zero, which is undefined", running->name);
}

/* A kernel's printf, by which MIGraphX's own checks report. They print one text, after the format "%s". */
uint64_t emulated_print_text(int site, uint64_t handle, const char *text) {
    if (strcmp(text, "%s")) dprintf(STDERR_FILENO, "%s", text);
    return handle;
}

uint64_t emulated_print_nothing(void) { return 0; }

/* A kernel's abort, which ends each of those checks. */
void emulated_trap(void) { report_abort("the kernel %s", running->name); }
