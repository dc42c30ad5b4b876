/* The functions of libmigraphx_device, which has only a card's machine code. ../building.py gives these their C++
 * names. A handle of MIGraphX's C API is a struct around the C++ object, so that API can read their arguments. */
#include "tensors.h"
#include <dlfcn.h>
#include <math.h>

typedef const void *argument; /* migraphx::argument const& */

struct axes { /* std::vector<int64_t> */
    const long *begin, *end;
};

static void *in_migraphx(const char *name) {
    static void *library;
    library = library ?: dlopen("libmigraphx_c.so.3", RTLD_LAZY);
    if (!library) refuse("MIGraphX's C library does not load: %s", dlerror());
    return dlsym(library, name);
}

static void get(const char *name, void *result, const void *handle) {
    int (*function)(void *, const void *) = in_migraphx(name);
    if (function(result, handle)) refuse("%s fails", name);
}

static int get_list(const char *name, long *to, const void *handle) {
    int (*function)(const long **, size_t *, const void *) = in_migraphx(name);
    const long *values;
    size_t count;
    if (function(&values, &count, handle) || count > MOST_AXES) refuse("%s fails, or gives too many axes", name);
    memcpy(to, values, count * sizeof *values);
    return count;
}

/* A tensor whose type is not looked at, with the size of its elements. */
struct untyped {
    struct tensor tensor;
    int type_number;
    size_t element_bytes;
};

static struct untyped untyped_of(argument object, const char *verb) {
    struct untyped view = {0};
    const void *shape;
    size_t bytes;
    get("migraphx_argument_shape", &shape, object);
    get("migraphx_argument_buffer", &view.tensor.data, object);
    get("migraphx_shape_type", &view.type_number, shape);
    get("migraphx_shape_bytes", &bytes, shape);
    get_list("migraphx_shape_strides", view.tensor.strides, shape);
    view.tensor.rank = get_list("migraphx_shape_lengths", view.tensor.lengths, shape);
    view.element_bytes = bytes / span_of(&view.tensor);
    check_allocated("a kernel of libmigraphx_device", verb, view.tensor.data, bytes);
    return view;
}

/* The numbers of migraphx_shape_datatype_t, from ROCm 7.1 on. */
static enum type type_of(int number) {
    switch (number) {
    case 2: return BOOL;
    case 3: return FLOAT16;
    case 4: return FLOAT32;
    case 5: return FLOAT64;
    case 6: return UINT8;
    case 7: return INT8;
    case 10: return INT32;
    case 11: return INT64;
    case 12: return UINT32;
    case 17: return BFLOAT16;
    }
    refuse("MIGraphX's type %d is not emulated in libmigraphx_device", number);
}

static struct tensor tensor_of(argument object, const char *verb) {
    struct untyped view = untyped_of(object, verb);
    view.tensor.type = type_of(view.type_number);
    if (bytes_of_type(view.tensor.type) != view.element_bytes) refuse("it needs the MIGraphX of ROCm 7.1 or later");
    return view.tensor;
}

static void copy(argument result, argument source, struct axes reversed) {
    struct untyped to = untyped_of(result, "writes"), from = untyped_of(source, "reads");
    const long *lengths = to.tensor.lengths;
    int is_alike =
        to.type_number == from.type_number && !memcmp(lengths, from.tensor.lengths, sizeof to.tensor.lengths);
    if (!is_alike) refuse("a copy that changes the type or the lengths is not emulated");
    long index[MOST_AXES] = {0};
    do {
        long offset = offset_of(&from.tensor, index);
        for (const long *axis = reversed.begin; axis < reversed.end; axis++)
            offset += (lengths[*axis] - 1 - 2 * index[*axis]) * from.tensor.strides[*axis];
        memcpy(to.tensor.data + to.element_bytes * offset_of(&to.tensor, index),
               from.tensor.data + from.element_bytes * offset, to.element_bytes);
    } while (advance(index, lengths, to.tensor.rank));
}

/* Nearly every program has this plain copy, and the known-good model tests it, so its use is not noted. */
void device_contiguous(void *stream, argument result, argument source) { copy(result, source, (struct axes){0}); }

/* Returns a copy of a C++ argument in the memory that the caller has set aside for it. */
static void *return_argument(void *returned, argument result) {
    static const char *const names[] = {NAMES_OF_SHARE};
    for (size_t at = 0; at < COUNT(names); at++) {
        void *(*share)(void *, argument) = in_migraphx(names[at]);
        if (share) return share(returned, result);
    }
    refuse("this build's argument::share has a name that is not known");
}

void *device_reverse(void *returned, void *stream, argument result, argument source, const struct axes *axes) {
    note_use("libmigraphx_device's reverse");
    copy(result, source, *axes);
    return return_argument(returned, result);
}

void device_fill(void *stream, argument result, unsigned long value) {
    note_use("libmigraphx_device's fill");
    struct tensor output = tensor_of(result, "writes");
    long index[MOST_AXES] = {0};
    do
        store(&output, index, value);
    while (advance(index, output.lengths, output.rank));
}

/* Lists the indices of the values that are not zero, one row for each axis, and pads the rows with zeros. */
void *device_nonzero(void *returned, void *stream, argument result, argument source) {
    note_use("libmigraphx_device's nonzero");
    struct tensor output = tensor_of(result, "writes"), input = tensor_of(source, "reads");
    memset(output.data, 0, span_of(&output) * bytes_of_type(output.type));
    long index[MOST_AXES] = {0}, found = 0;
    do {
        if (value_at(input.type, input.data, offset_of(&input, index)) == 0) continue;
        for (long axis = 0; axis < input.rank; axis++)
            store(&output, (long[]){axis, found}, index[axis]);
        found++;
    } while (advance(index, input.lengths, input.rank));
    return return_argument(returned, result);
}

/* The values of a tensor along one axis, and the place for what is made of them. */
struct line {
    const double *values;
    long length;
    const struct tensor *output;
    long *index;
    int axis;
};

struct line_options {
    int sign; /* -1 looks for the least value */
    int takes_last, is_exclusive, is_backwards;
};

static void store_in_line(const struct line *line, long position, double value) {
    line->index[line->axis] = position;
    store(line->output, line->index, value);
    line->index[line->axis] = 0;
}

static void for_each_line(argument result, argument source, long axis,
                          void (*compute)(const struct line *, struct line_options), struct line_options options) {
    note_use("libmigraphx_device's argmax, logsoftmax or scan");
    struct tensor output = tensor_of(result, "writes"), input = tensor_of(source, "reads");
    if (output.rank != input.rank || axis < 0 || axis >= input.rank) refuse("an axis of %ld is not emulated", axis);
    long index[MOST_AXES] = {0}, length = input.lengths[axis];
    double *values = malloc(length * sizeof *values);
    input.lengths[axis] = 1;
    do {
        for (long at = 0; at < length; at++)
            values[at] = value_at(input.type, input.data, offset_of(&input, index) + at * input.strides[axis]);
        compute(&(struct line){values, length, &output, index, axis}, options);
    } while (advance(index, input.lengths, input.rank));
    free(values);
}

static void find_extreme(const struct line *line, struct line_options options) {
    long best = 0;
    for (long at = 0; at < line->length; at++) {
        double value = options.sign * line->values[at], best_value = options.sign * line->values[best];
        if (!isfinite(value)) doubt("what argmax makes of NaN or infinity on a card is not known");
        if (value > best_value || (options.takes_last && value == best_value)) best = at;
    }
    store_in_line(line, 0, best);
}

static void log_softmax(const struct line *line, struct line_options options) {
    double largest = -INFINITY, sum = 0;
    for (long at = 0; at < line->length; at++)
        largest = fmax(largest, line->values[at]);
    for (long at = 0; at < line->length; at++)
        sum += exp(line->values[at] - largest);
    for (long at = 0; at < line->length; at++)
        store_in_line(line, at, line->values[at] - largest - log(sum));
}

static void running_sum(const struct line *line, struct line_options options) {
    double sum = 0;
    for (long step = 0; step < line->length; step++) {
        long at = options.is_backwards ? line->length - 1 - step : step;
        store_in_line(line, at, options.is_exclusive ? sum : sum + line->values[at]);
        sum += line->values[at];
    }
}

void device_argmax(void *stream, argument result, argument source, long axis, _Bool takes_last) {
    for_each_line(result, source, axis, find_extreme, (struct line_options){.sign = 1, .takes_last = takes_last});
}

void device_argmin(void *stream, argument result, argument source, long axis, _Bool takes_last) {
    for_each_line(result, source, axis, find_extreme, (struct line_options){.sign = -1, .takes_last = takes_last});
}

void device_logsoftmax(void *stream, argument result, argument source, long axis) {
    for_each_line(result, source, axis, log_softmax, (struct line_options){0});
}

void device_prefix_scan_sum(void *stream, argument result, argument source, int axis, _Bool exclusive,
                            _Bool backwards) {
    struct line_options options = {.is_exclusive = exclusive, .is_backwards = backwards};
    for_each_line(result, source, axis, running_sum, options);
}
