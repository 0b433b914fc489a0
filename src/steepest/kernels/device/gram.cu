// Weighted products among the one, the shifted columns and the labels, in squares of 16 by 16.
// A job is one or two panels of columns, which a thread block holds in shared memory, and their squares.

#define WARPS (THREADS / 32)
// The padding keeps the four rows and eight columns that a warp reads on different banks.
#define AT(r, c) (BY_ROWS ? (r) * (HELD + 4) + (c) : (c) * (ROWS + 4) + (r))

// sums += a'b over four rows. Lane l brings row l % 4 of column l / 4, and holds two of the 64 sums.
__device__ __forceinline__ void add_products(double* sums, double a, double b) {
#if MATRIX_UNITS
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(sums[0]), "+d"(sums[1]) : "d"(a), "d"(b));
#else
    const int lane = threadIdx.x % 32;
    for (int k = 0; k < 4; k++) {
        const double left = __shfl_sync(~0u, a, lane / 4 * 4 + k);
        for (int c = 0; c < 2; c++) sums[c] += left * __shfl_sync(~0u, b, (lane % 4 * 2 + c) * 4 + k);
    }
#endif
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) gram(
    const NUMBER* __restrict__ X, long long n, long long row_step, long long column_step,
    const double* __restrict__ origins, const double* __restrict__ labels, const double* __restrict__ curves,
    const int* __restrict__ jobs, double* partial)
{
    __shared__ double tile[BY_ROWS ? ROWS * (HELD + 4) : HELD * (ROWS + 4)], weights[ROWS];
    const int t = threadIdx.x, lane = t % 32;
    // The panels' first columns, then each square's two first columns among those held, or -1.
    const int* job = jobs + blockIdx.x * (2 + 2 * WARPS * SQUARES);
    const int first_panel = HELD > PANEL ? job[0] : 0, second_panel = job[1];
    const long long step = (long long)gridDim.y * ROWS;
    int left[SQUARES], right[SQUARES];
    for (int s = 0; s < SQUARES; s++)
        left[s] = job[2 + 2 * (s * WARPS + t / 32)], right[s] = job[3 + 2 * (s * WARPS + t / 32)];
    double sums[SQUARES][4][2] = {}, next[ROWS / 16][HELD / 16], next_weight;

    auto column = [&](int held) { return held < PANEL ? first_panel + held : second_panel + held - PANEL; };
    // The threads stand in a square of 16 by 16, with neighbours along the way that X lies in memory.
    const int own_row = BY_ROWS ? t / 16 : t % 16, own_column = BY_ROWS ? t % 16 : t / 16;
    auto fetch = [&](long long first) {
        #pragma unroll
        for (int r = 0; r < ROWS / 16; r++) {
            const long long row = min(first + 16 * r + own_row, n - 1);
            const NUMBER* cells = X + row * row_step + (own_column - 1) * column_step;
            const long long stride = opaque(column_step);
            #pragma unroll
            for (int c = 0; c < HELD / 16; c++) {
                const int j = column(16 * c) + own_column - 1;
                next[r][c] = (unsigned)j < COLUMNS ? cells[column(16 * c) * stride] : 0;
                if (TARGETS && (unsigned)(j - COLUMNS) < TARGETS) next[r][c] = labels[row * TARGETS + j - COLUMNS];
            }
        }
        next_weight = t >= ROWS || first + t >= n ? 0.0 : curves ? curves[blockIdx.z * n + first + t] : 1.0;
    };

    long long first = (long long)blockIdx.y * ROWS;
    fetch(first);
    for (; first < n; first += step) {
        __syncthreads();
        #pragma unroll
        for (int c = 0; c < HELD / 16; c++) {
            const double origin = origins[opaque(column(16 * c) + own_column)];
            #pragma unroll
            for (int r = 0; r < ROWS / 16; r++) tile[AT(16 * r + own_row, 16 * c + own_column)] = next[r][c] - origin;
        }
        if (t < ROWS) weights[t] = next_weight;
        if (first + step < n) fetch(first + step);
        __syncthreads();
        #pragma unroll
        for (int s = 0; s < SQUARES; s++) {
            if (left[s] < 0) continue;
            const double *lefts = tile + AT(lane % 4, left[s] + lane / 4);
            const double *rights = tile + AT(lane % 4, right[s] + lane / 4);
            #pragma unroll 4
            for (int r = 0; r < ROWS; r += 4) {
                const double weight = weights[r + lane % 4];
                const double a[2] = {weight * lefts[AT(r, 0)], weight * lefts[AT(r, 8)]};
                const double b[2] = {rights[AT(r, 0)], rights[AT(r, 8)]};
                for (int q = 0; q < 4; q++) add_products(sums[s][q], a[q / 2], b[q % 2]);
            }
        }
    }

    double* out = partial + (long long)(blockIdx.y * gridDim.z + blockIdx.z) * PADDED * PADDED;
    for (int s = 0; s < SQUARES; s++)
        for (int q = 0; q < 8 && left[s] >= 0; q++) {
            const long long i = column(left[s]) + q / 4 * 8 + lane / 4;
            out[i * PADDED + column(right[s]) + q / 2 % 2 * 8 + lane % 4 * 2 + q % 2] = sums[s][q / 2][q % 2];
        }
}
