// (x - rule[0]) / rule[1] * rule[2] + rule[3], clipped, for a matrix with no gaps.

extern "C" __global__ void rescale(
    const NUMBER* __restrict__ X, long long n, long long row_step, long long column_step,
    const double* __restrict__ rule, double low, double high, RESULT* out, int* not_finite)
{
    const long long first = (long long)blockIdx.x * THREADS * LOADS + threadIdx.x;
    NUMBER given[LOADS];
    for (int i = 0; i < LOADS; i++) given[i] = X[min(first + i * THREADS, n * COLUMNS - 1)];
    for (int i = 0; i < LOADS; i++) {
        const long long cell = first + i * THREADS;
        if (cell >= n * COLUMNS) return;
        const double* own = rule + (BY_ROWS ? cell % COLUMNS : cell / n);
        const double value = (given[i] - own[0]) / own[COLUMNS] * own[2 * COLUMNS] + own[3 * COLUMNS];
        if (!isfinite(value)) *not_finite = 1;
        out[cell] = value < low ? low : value > high ? high : value;
    }
}
