/* MIOpen's convolution, pooling and LRN. Every tensor is widened to a batch, channels and three spatial axes. */
#include "tensors.h"
#include <math.h>

enum { BATCH, CHANNEL, FIRST_SPATIAL, SPATIAL_AXES = 3, RANK = FIRST_SPATIAL + SPATIAL_AXES };
enum { TRANSPOSED_CONVOLUTION = 1, MAX_POOLING = 0, AVERAGE_POOLING = 1, ACROSS_CHANNELS = 1 };
enum { INPUT = 1, WEIGHTS, OUTPUT, TENSOR_IDS }; /* miopenTensorArgumentId_t */

struct window {
    int mode, groups;
    long lengths[SPATIAL_AXES], pads[SPATIAL_AXES], strides[SPATIAL_AXES], dilations[SPATIAL_AXES];
};

struct normalization {
    int mode, channels;
    double alpha, beta, bias;
};

/* A solution is a copy of its problem. */
struct problem {
    struct window window;
    struct tensor tensors[TENSOR_IDS];
};

struct tensor_argument {
    int id;
    void *descriptor, *data;
};

#define DESCRIPTOR(name, type)                                                                                         \
    int miopenCreate##name(type **made) {                                                                              \
        *made = calloc(1, sizeof **made);                                                                              \
        return SUCCESS;                                                                                                \
    }                                                                                                                  \
    int miopenDestroy##name(type *made) {                                                                              \
        free(made);                                                                                                    \
        return SUCCESS;                                                                                                \
    }

DESCRIPTOR(TensorDescriptor, struct tensor)
DESCRIPTOR(ConvolutionDescriptor, struct window)
DESCRIPTOR(PoolingDescriptor, struct window)
DESCRIPTOR(LRNDescriptor, struct normalization)

static enum type type_of(int miopen_data_type) {
    switch (miopen_data_type) {
    case 0: return FLOAT16;
    case 1: return FLOAT32;
    case 2: return INT32;
    case 3: return INT8;
    case 5: return BFLOAT16;
    case 6: return FLOAT64;
    }
    refuse("MIOpen's type %d is not emulated", miopen_data_type);
}

int miopenSetTensorDescriptor(struct tensor *tensor, int type, int rank, const int *lengths, const int *strides) {
    if (rank < FIRST_SPATIAL || rank > RANK) refuse("MIOpen's tensors of rank %d are not emulated", rank);
    *tensor = (struct tensor){.type = type_of(type), .rank = RANK, .lengths = {1, 1, 1, 1, 1}};
    for (int axis = 0; axis < rank; axis++) {
        int widened = axis < FIRST_SPATIAL ? axis : axis + RANK - rank;
        tensor->lengths[widened] = lengths[axis];
        tensor->strides[widened] = strides[axis];
    }
    return SUCCESS;
}

/* Takes the values for the last `rank` spatial axes, if there are any, and gives the others `usual`. */
static void widen(long *to, const int *values, int rank, long usual) {
    if (rank > SPATIAL_AXES) refuse("MIOpen's windows of rank %d are not emulated", rank);
    int first = SPATIAL_AXES - rank;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        to[axis] = values && axis >= first ? values[axis - first] : usual;
}

static int set_window(struct window *window, int mode, int rank, int *lengths, int *pads, int *strides,
                      int *dilations) {
    *window = (struct window){.mode = mode, .groups = 1};
    widen(window->lengths, lengths, rank, 1);
    widen(window->pads, pads, rank, 0);
    widen(window->strides, strides, rank, 1);
    widen(window->dilations, dilations, rank, 1);
    return SUCCESS;
}

int miopenInitConvolutionNdDescriptor(struct window *window, int rank, int *pads, int *strides, int *dilations,
                                      int mode) {
    return set_window(window, mode, rank, NULL, pads, strides, dilations);
}

int miopenSetNdPoolingDescriptor(struct window *window, int mode, int rank, int *lengths, int *pads, int *strides) {
    return set_window(window, mode, rank, lengths, pads, strides, NULL);
}

int miopenSetConvolutionGroupCount(struct window *window, int groups) {
    window->groups = groups;
    return SUCCESS;
}

int miopenSetLRNDescriptor(struct normalization *made, int mode, int channels, double alpha, double beta, double bias) {
    *made = (struct normalization){mode, channels, alpha, beta, bias};
    return SUCCESS;
}

int miopenCreateConvProblem(struct problem **made, const struct window *window) {
    *made = calloc(1, sizeof **made);
    (*made)->window = *window;
    return SUCCESS;
}

int miopenDestroyProblem(struct problem *problem) {
    free(problem);
    return SUCCESS;
}

/* The real library must not be given our descriptors. */
int miopenHiddenSetConvolutionFindMode(void) { return SUCCESS; }
int miopenCreateFusionPlan(void) { refuse("MIOpen's fusions are not emulated"); }

int miopenSetProblemTensorDescriptor(struct problem *problem, int id, const struct tensor *tensor) {
    if (id < INPUT || id > OUTPUT) refuse("MIOpen's tensor argument %d is not emulated", id);
    problem->tensors[id] = *tensor;
    return SUCCESS;
}

int miopenGetSolutionSize(void *solution, size_t *size) {
    *size = sizeof(struct problem);
    return SUCCESS;
}

int miopenSaveSolution(const struct problem *solution, void *to) {
    memcpy(to, solution, sizeof *solution);
    return SUCCESS;
}

int miopenLoadSolution(struct problem **made, const void *from) {
    *made = memcpy(malloc(sizeof **made), from, sizeof **made);
    return SUCCESS;
}

int miopenFindSolutions(void *handle, struct problem *problem, void *options, struct problem **found, size_t *count) {
    *count = 1;
    return miopenLoadSolution(found, problem);
}

/* Works out the spatial part of the input's index for one tap of an output's window. Returns 0 if it has none. */
static int find_source(const struct window *window, int is_transposed, const struct tensor *input, const long *out,
                       const long *tap, long *in) {
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        long reach = tap[axis] * window->dilations[axis] - window->pads[axis];
        long stride = window->strides[axis];
        long position = out[FIRST_SPATIAL + axis];
        if (is_transposed && (position < reach || (position - reach) % stride)) return 0;
        position = is_transposed ? (position - reach) / stride : position * stride + reach;
        if (position < 0 || position >= input->lengths[FIRST_SPATIAL + axis]) return 0;
        in[FIRST_SPATIAL + axis] = position;
    }
    return 1;
}

/* The weights' axes are output and input channels, within a group. A transposed convolution has them the other way. */
static double convolve_at(const struct problem *problem, const double *x, const double *w, const long *out) {
    const struct tensor *input = &problem->tensors[INPUT], *weights = &problem->tensors[WEIGHTS];
    int is_transposed = problem->window.mode == TRANSPOSED_CONVOLUTION;
    long inputs = input->lengths[CHANNEL] / problem->window.groups;
    long outputs = problem->tensors[OUTPUT].lengths[CHANNEL] / problem->window.groups;
    if (weights->lengths[1] != (is_transposed ? outputs : inputs)) refuse("a convolution's channels do not fit");
    long in[RANK] = {out[BATCH], out[CHANNEL] / outputs * inputs};
    long weight[RANK] = {is_transposed ? in[CHANNEL] : out[CHANNEL], is_transposed ? out[CHANNEL] % outputs : 0};
    long weight_step = weights->strides[is_transposed ? 0 : 1];
    long *tap = weight + FIRST_SPATIAL;
    double sum = 0;
    do {
        if (!find_source(&problem->window, is_transposed, input, out, tap, in)) continue;
        const double *values = x + offset_of(input, in), *factors = w + offset_of(weights, weight);
        for (long channel = 0; channel < inputs; channel++)
            sum += values[channel * input->strides[CHANNEL]] * factors[channel * weight_step];
    } while (advance(tap, weights->lengths + FIRST_SPATIAL, SPATIAL_AXES));
    return sum;
}

int miopenRunSolution(void *handle, const struct problem *solution, size_t count,
                      const struct tensor_argument *arguments) {
    static const char who[] = "MIOpen's convolution";
    note_use(who);
    struct problem problem = *solution;
    for (size_t at = 0; at < count; at++)
        problem.tensors[arguments[at].id % TENSOR_IDS].data = arguments[at].data;
    const struct tensor *output = &problem.tensors[OUTPUT];
    double *x = read_span(who, &problem.tensors[INPUT]);
    double *w = read_span(who, &problem.tensors[WEIGHTS]);
    check_span(who, "writes", output);
    long out[RANK] = {0};
    do
        store(output, out, convolve_at(&problem, x, w, out));
    while (advance(out, output->lengths, RANK));
    free(x);
    free(w);
    return SUCCESS;
}

/* An average leaves the padding out. */
static double pool_at(const struct window *window, const struct tensor *input, const double *x, const long *out) {
    double largest = -INFINITY, sum = 0;
    long tap[SPATIAL_AXES] = {0}, in[RANK] = {out[BATCH], out[CHANNEL]}, count = 0;
    do {
        if (!find_source(window, 0, input, out, tap, in)) continue;
        double value = x[offset_of(input, in)];
        if (isnan(value)) doubt("what MIOpen's pooling makes of NaN is not known");
        largest = fmax(largest, value);
        sum += value;
        count++;
    } while (advance(tap, window->lengths, SPATIAL_AXES));
    if (!count) doubt("what MIOpen's pooling makes of a window with no element is not known");
    return window->mode == MAX_POOLING ? largest : sum / count;
}

static struct tensor with_data(const struct tensor *descriptor, void *data) {
    struct tensor tensor = *descriptor;
    tensor.data = data;
    return tensor;
}

int miopenPoolingForward(void *handle, const struct window *window, void *alpha, const struct tensor *x_descriptor,
                         void *x_data, void *beta, const struct tensor *y_descriptor, void *y_data) {
    static const char who[] = "MIOpen's pooling";
    note_use(who);
    if (window->mode > AVERAGE_POOLING) refuse("MIOpen's pooling mode %d is not emulated", window->mode);
    struct tensor input = with_data(x_descriptor, x_data), output = with_data(y_descriptor, y_data);
    double *x = read_span(who, &input);
    check_span(who, "writes", &output);
    long out[RANK] = {0};
    do
        store(&output, out, pool_at(window, &input, x, out));
    while (advance(out, output.lengths, RANK));
    free(x);
    return SUCCESS;
}

/* Divides a value by (bias + alpha * the mean square of the channels around it) to the power of beta. */
static double normalize_at(const struct normalization *lrn, const struct tensor *input, const double *x,
                           const long *index) {
    const double *own = x + offset_of(input, index);
    double squares = 0;
    for (long step = -(lrn->channels / 2); step <= lrn->channels / 2; step++) {
        long channel = index[CHANNEL] + step;
        if (channel >= 0 && channel < input->lengths[CHANNEL]) squares += pow(own[step * input->strides[CHANNEL]], 2);
    }
    return *own / pow(lrn->bias + lrn->alpha * squares / lrn->channels, lrn->beta);
}

int miopenLRNForward(void *handle, const struct normalization *lrn, void *alpha, const struct tensor *x_descriptor,
                     void *x_data, void *beta, const struct tensor *y_descriptor, void *y_data) {
    static const char who[] = "MIOpen's LRN";
    note_use(who);
    if (lrn->mode != ACROSS_CHANNELS || lrn->channels % 2 == 0) refuse("this form of MIOpen's LRN is not emulated");
    struct tensor input = with_data(x_descriptor, x_data), output = with_data(y_descriptor, y_data);
    double *x = read_span(who, &input);
    check_span(who, "writes", &output);
    long index[RANK] = {0};
    do
        store(&output, index, normalize_at(lrn, &input, x, index));
    while (advance(index, output.lengths, RANK));
    free(x);
    return SUCCESS;
}
