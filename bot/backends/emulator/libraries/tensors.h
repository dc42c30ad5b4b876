/* Plain loops stand in for rocBLAS, MIOpen and the kernels that MIGraphX compiles ahead of time.
 * They test what MIGraphX passes to those, and say nothing about the real ones. */
#pragma once
#include "../runtime/emulator.h"

enum { MOST_AXES = 16 };
enum type { BOOL, INT8, UINT8, INT32, UINT32, INT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64 };

struct tensor {
    enum type type;
    char *data;
    int rank;
    long lengths[MOST_AXES];
    long strides[MOST_AXES]; /* in elements */
};

#pragma GCC visibility push(hidden)

size_t bytes_of_type(enum type type);
double value_at(enum type type, const void *data, long offset);
void store(const struct tensor *tensor, const long *index, double value);
long offset_of(const struct tensor *tensor, const long *index);
/* Counts the elements from the tensor's first to its last. */
long span_of(const struct tensor *tensor);
void check_span(const char *who, const char *verb, const struct tensor *tensor);
/* Checks the tensor's bounds, and returns its span as doubles, which the caller frees. */
double *read_span(const char *who, const struct tensor *tensor);
/* Moves to the next index, the last axis first. Returns 0 after the last one. */
int advance(long *index, const long *lengths, int rank);

#pragma GCC visibility pop
