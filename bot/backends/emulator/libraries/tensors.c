/* Reading and writing strided tensors of any type. */
#include "tensors.h"

size_t bytes_of_type(enum type type) {
    static const size_t sizes[] = {[BOOL] = 1,  [INT8] = 1,    [UINT8] = 1,    [INT32] = 4,   [UINT32] = 4,
                                   [INT64] = 8, [FLOAT16] = 2, [BFLOAT16] = 2, [FLOAT32] = 4, [FLOAT64] = 8};
    return sizes[type];
}

static float from_bfloat16(uint16_t upper_bits) {
    uint32_t bits = (uint32_t)upper_bits << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

double value_at(enum type type, const void *data, long offset) {
    const int64_t largest_exact = (int64_t)1 << 53;
    switch (type) {
    case BOOL:
    case UINT8: return ((const uint8_t *)data)[offset];
    case INT8: return ((const int8_t *)data)[offset];
    case INT32: return ((const int32_t *)data)[offset];
    case UINT32: return ((const uint32_t *)data)[offset];
    case FLOAT16: return ((const _Float16 *)data)[offset];
    case BFLOAT16: return from_bfloat16(((const uint16_t *)data)[offset]);
    case FLOAT32: return ((const float *)data)[offset];
    case FLOAT64: return ((const double *)data)[offset];
    case INT64: break;
    }
    int64_t whole = ((const int64_t *)data)[offset];
    if (whole > largest_exact || whole < -largest_exact) doubt("the emulator's loops round integers past 53 bits");
    return whole;
}

void store(const struct tensor *tensor, const long *index, double value) {
    char *place = tensor->data + offset_of(tensor, index) * bytes_of_type(tensor->type);
    switch (tensor->type) {
    case BOOL: *place = value != 0; break;
    case INT8:
    case UINT8: *(uint8_t *)place = (int64_t)value; break;
    case INT32:
    case UINT32: *(uint32_t *)place = (int64_t)value; break;
    case INT64: *(int64_t *)place = value; break;
    case FLOAT16: *(_Float16 *)place = value; break;
    case BFLOAT16: *(uint16_t *)place = to_bfloat16(value); break;
    case FLOAT32: *(float *)place = value; break;
    case FLOAT64: *(double *)place = value; break;
    }
}

long offset_of(const struct tensor *tensor, const long *index) {
    long offset = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        offset += index[axis] * tensor->strides[axis];
    return offset;
}

long span_of(const struct tensor *tensor) {
    long last = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->lengths[axis] < 1 || tensor->strides[axis] < 0)
            refuse("a library is called with an empty tensor or a negative stride, and only the real one can answer");
        last += (tensor->lengths[axis] - 1) * tensor->strides[axis];
    }
    return last + 1;
}

void check_span(const char *who, const char *verb, const struct tensor *tensor) {
    check_allocated(who, verb, tensor->data, span_of(tensor) * bytes_of_type(tensor->type));
}

double *read_span(const char *who, const struct tensor *tensor) {
    check_span(who, "reads", tensor);
    long count = span_of(tensor);
    double *values = malloc(count * sizeof *values);
    if (!values) refuse("the machine has no memory for an operand of %s", who);
    for (long at = 0; at < count; at++)
        values[at] = value_at(tensor->type, tensor->data, at);
    return values;
}

int advance(long *index, const long *lengths, int rank) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++index[axis] < lengths[axis]) return 1;
        index[axis] = 0;
    }
    return 0;
}
