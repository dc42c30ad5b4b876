/* rocBLAS's matrix product: D = alpha A B + beta C. Its matrices are stored by column. */
#include "tensors.h"

enum { AS_IT_IS = 111 }; /* rocblas_operation_none */
enum { BATCH, ROW, COLUMN };
static const char WHO[] = "rocBLAS's gemm";

static enum type type_of(int rocblas_datatype) {
    switch (rocblas_datatype) {
    case 150: return FLOAT16;
    case 151: return FLOAT32;
    case 152: return FLOAT64;
    case 160: return INT8;
    case 162: return INT32;
    case 168: return BFLOAT16;
    }
    refuse("rocBLAS's type %d is not emulated", rocblas_datatype);
}

/* Describes a batch of matrices as they are after the operation. `leading` is the step between stored columns. */
static struct tensor matrices(void *data, int type, int batches, long batch_stride, int rows, int columns, int leading,
                              int operation) {
    int is_transposed = operation != AS_IT_IS;
    if (leading < (is_transposed ? columns : rows))
        doubt("rocBLAS would refuse a leading dimension of %d for a matrix of %d by %d", leading, rows, columns);
    return (struct tensor){.type = type_of(type),
                           .data = data,
                           .rank = 3,
                           .lengths = {batches, rows, columns},
                           .strides = {batch_stride, is_transposed ? leading : 1, is_transposed ? 1 : leading}};
}

static void multiply(double alpha, struct tensor a, struct tensor b, double beta, struct tensor c, struct tensor d) {
    double *left = read_span(WHO, &a);
    double *right = read_span(WHO, &b);
    double *added = beta ? read_span(WHO, &c) : NULL;
    check_span(WHO, "writes", &d);
    long index[3] = {0};
    do {
        const double *row = left + offset_of(&a, (long[]){index[BATCH], index[ROW], 0});
        const double *column = right + offset_of(&b, (long[]){index[BATCH], 0, index[COLUMN]});
        double sum = 0;
        for (long at = 0; at < a.lengths[COLUMN]; at++)
            sum += row[at * a.strides[COLUMN]] * column[at * b.strides[ROW]];
        store(&d, index, alpha * sum + (added ? beta * added[offset_of(&c, index)] : 0));
    } while (advance(index, d.lengths, d.rank));
    free(left);
    free(right);
    free(added);
}

int rocblas_gemm_strided_batched_ex(void *handle, int a_operation, int b_operation, int m, int n, int k, void *alpha,
                                    void *a, int a_type, int a_leading, long a_stride, void *b, int b_type,
                                    int b_leading, long b_stride, void *beta, void *c, int c_type, int c_leading,
                                    long c_stride, void *d, int d_type, int d_leading, long d_stride, int batches,
                                    int compute_type) {
    note_use(WHO);
    if (c == d && c_leading != d_leading) doubt("rocBLAS would refuse one buffer with two leading dimensions");
    multiply(
        value_at(type_of(compute_type), alpha, 0), matrices(a, a_type, batches, a_stride, m, k, a_leading, a_operation),
        matrices(b, b_type, batches, b_stride, k, n, b_leading, b_operation), value_at(type_of(compute_type), beta, 0),
        matrices(c, c_type, batches, c_stride, m, n, c_leading, AS_IT_IS),
        matrices(d, d_type, batches, d_stride, m, n, d_leading, AS_IT_IS));
    return SUCCESS;
}

int rocblas_gemm_ex(void *handle, int a_operation, int b_operation, int m, int n, int k, void *alpha, void *a,
                    int a_type, int a_leading, void *b, int b_type, int b_leading, void *beta, void *c, int c_type,
                    int c_leading, void *d, int d_type, int d_leading, int compute_type) {
    return rocblas_gemm_strided_batched_ex(handle, a_operation, b_operation, m, n, k, alpha, a, a_type, a_leading, 0, b,
                                           b_type, b_leading, 0, beta, c, c_type, c_leading, 0, d, d_type, d_leading, 0,
                                           1, compute_type);
}
