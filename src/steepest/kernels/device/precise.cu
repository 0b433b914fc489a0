// Residuals and sums of products in double-double. Compiled with no fusing, which would undo the error terms.

#define WIDTH (COLUMNS + 1)

struct Pair { double high, low; };

__device__ Pair two_sum(double a, double b) {
    const double sum = a + b, taken = sum - a;
    return {sum, (a - (sum - taken)) + (b - taken)};
}

__device__ Pair plus(Pair a, Pair b) {
    const Pair sum = two_sum(a.high, b.high);
    return two_sum(sum.high, sum.low + (a.low + b.low));
}

__device__ Pair times(Pair a, Pair b) {
    const double product = a.high * b.high;
    return {product, fma(a.low, b.high, fma(a.high, b.low, fma(a.high, b.high, -product)))};
}

// The one, a column or a label, exactly less its origin.
#define SHIFTED(row, j) two_sum( \
    (j) == 0 ? 0.0 : (j) < WIDTH ? (double)X[(row) * row_step + ((j) - 1) * column_step] \
                                 : labels[(row) * TARGETS + (j) - WIDTH], -origins[j])

extern "C" __global__ void residuals(
    const NUMBER* __restrict__ X, long long n, long long row_step, long long column_step,
    const double* __restrict__ origins, const double* __restrict__ labels, const Pair* __restrict__ model, Pair* out)
{
    const long long row = (long long)blockIdx.x * THREADS + threadIdx.x;
    for (int target = 0; target < TARGETS && row < n; target++) {
        Pair left = SHIFTED(row, WIDTH + target);
        #pragma unroll 8
        for (int j = 0; j < WIDTH; j++) {
            const Pair weight = model[target * WIDTH + j];
            left = plus(left, times(SHIFTED(row, j), {-weight.high, -weight.low}));
        }
        out[row * TARGETS + target] = left;
    }
}

// A thread adds up one cell of a (height, length) matrix over one stretch of rows. The matrix's rows are those
// of the targets' residuals if any are given, and otherwise it is a Gram matrix's upper triangle.
extern "C" __global__ void products(
    const NUMBER* __restrict__ X, long long n, long long row_step, long long column_step,
    const double* __restrict__ origins, const double* __restrict__ labels, const double* __restrict__ weights,
    const Pair* __restrict__ residuals, long long height, long long length, long long stretches, Pair* partial)
{
    const long long place = (long long)blockIdx.x * THREADS + threadIdx.x, stretch = place / (height * length);
    const int i = place / length % height, j = place % length;
    if (stretch >= stretches || (!residuals && j < i)) return;
    const long long stop = n * (stretch + 1) / stretches;
    Pair sum = {0, 0};
    #pragma unroll 4
    for (long long row = n * stretch / stretches; row < stop; row++) {
        Pair left = residuals ? residuals[row * TARGETS + i] : SHIFTED(row, i);
        if (weights) left = times(left, {weights[row], 0});
        sum = plus(sum, times(left, SHIFTED(row, j)));
    }
    partial[place] = sum;
}
