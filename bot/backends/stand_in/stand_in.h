/* What the stand-in for the card shares with the emulator, which is built on it. */
#pragma once
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Marks a function that the emulator may define again. */
#define REPLACEABLE __attribute__((weak))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define ELF_START "\177ELF"
#define LAUNCH_KERNEL "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j"

enum { SUCCESS = 0, ELF_START_BYTES = 4 };

typedef unsigned __int128 hash_t;

struct code {
    char *start;
    size_t size;
};

struct source {
    const char *text;
    const char *name;
    int header_count;
    const char **headers;
    const char **header_names;
};

/* One allocation of the card's memory. */
struct block {
    char *start;
    size_t size;
    int holds_weights;
    struct block *next;
};

#pragma GCC visibility push(hidden)

/* device.c */
int needs_card(const char *name);
char *map_memory(size_t size);
void unmap_memory(char *start, size_t size);
struct block *block_at(const void *address);
void for_each_block(void (*visit)(struct block *));

/* kernels.c */
void *in_hiprtc(const char *name);
hash_t with_bytes(hash_t hash, const char *bytes, size_t size);
int lock_in_cache(hash_t hash, const char *ending, char *path);
/* Returns what stands in place of the source's code object, or nothing if hiprtc is to compile it now. */
struct code deferred_code(const struct source *source);
void add_options(struct code *deferred, int count, const char **options);

#pragma GCC visibility pop
