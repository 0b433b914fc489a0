// One read of X: predictions, a loss, and sums down the columns. `launch.py` defines the names in capitals.
// A thread block holds ROWS rows in shared memory, and fetches the next ones while it works on these.

#define WIDTH (COLUMNS + 1)
#define PITCH (WIDTH | 1)
#define LOADS ((ROWS * COLUMNS + THREADS - 1) / THREADS)
#define PER_ROW (THREADS / ROWS)
#define GROUPS (WIDTH < THREADS ? THREADS / WIDTH : 1)
#define OWN_COLUMNS ((WIDTH + THREADS - 1) / THREADS)
#define PANEL (OUTPUTS < 12 ? OUTPUTS : 12)
#define SLOPES (LOSS ? OUTPUTS : 0)
#define SUMS (EXTREMES ? 2 : SLOPES + 2 * MOMENTS)
#define AT_LEAST_ONE(count) ((count) > 0 ? (count) : 1)

// The same steps as the softmax of loops/losses.py. Predictions come in `z`, and slopes replace them.
__device__ double softmax(double* z, double y, double weight, double* own_curves, double* curves, long long n) {
    double top = z[0];
    const double chosen = z[(int)y * ROWS];
    for (int k = 1; k < OUTPUTS; k++) top = top < z[k * ROWS] ? z[k * ROWS] : top;
    double others = 0, ties = -1;
    for (int k = 0; k < OUTPUTS; k++) {
        const double own = z[k * ROWS] = exp(z[k * ROWS] - top);
        if (own == 1) ties += 1; else others += own;
    }
    others += ties;
    const double share = 1 / (others + 1);
    long long pair = OUTPUTS;
    for (int k = 0; k < OUTPUTS; k++) {
        const double likely = z[k * ROWS] * share, unlikely = (others + (1 - z[k * ROWS])) * share;
        z[k * ROWS] = weight * (y == k ? -unlikely : likely);
        if (MOMENTS) own_curves[k * ROWS] = weight * likely * unlikely;
        if (CURVES && curves) curves[k * n] = weight * likely * unlikely;
        if (CURVES > OUTPUTS && curves)
            for (int other = k + 1; other < OUTPUTS; other++)
                curves[n * pair++] = -weight * likely * share * z[other * ROWS];
    }
    return weight * (log1p(others) + (top - chosen));
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) sweep(
    const NUMBER* __restrict__ X, long long n, long long row_step, long long column_step,
    const double* __restrict__ shift, const double* __restrict__ model, const LABEL* __restrict__ labels,
    const double* __restrict__ weights, double shape, double scale, double event,
    double* predictions, double* curves, double* residuals, double* partial)
{
    __shared__ double tile[STAGED ? ROWS * PITCH : 1];
    __shared__ double z[AT_LEAST_ONE(OUTPUTS) * ROWS], own_curves[AT_LEAST_ONE(MOMENTS) * ROWS];
    const int t = threadIdx.x, group = WIDTH < THREADS ? t / WIDTH : 0, first_column = t - group * WIDTH;
    const long long step = (long long)gridDim.x * ROWS;
    double sums[OWN_COLUMNS][AT_LEAST_ONE(SUMS)] = {}, value = 0, leverage = 0;
    NUMBER next[STAGED ? LOADS : 1];
#if EXTREMES
    for (int c = 0; c < OWN_COLUMNS; c++) sums[c][0] = INFINITE, sums[c][1] = -INFINITE;
#endif

    // Past the end the last row repeats, with no weight.
    auto given = [&](long long first, int r, int j) -> const NUMBER& {
        return X[min(first + r, n - 1) * row_step + j * column_step];
    };
    auto row_of = [](int cell) { return BY_ROWS ? cell / COLUMNS : cell % ROWS; };
    auto column_of = [](int cell) { return BY_ROWS ? cell % COLUMNS : cell / ROWS; };
    auto fetch = [&](long long first) {
        const bool flat = BY_ROWS && row_step == COLUMNS && column_step == 1 && first + ROWS <= n;
        const NUMBER* own = flat ? X + first * COLUMNS + t : &given(first, t % ROWS, 0) + t / ROWS * column_step;
        const long long stride = BY_ROWS ? THREADS : opaque(column_step) * PER_ROW;
        #pragma unroll
        for (int i = 0; i < LOADS; i++) {
            const int cell = t + i * THREADS;
            if (cell >= ROWS * COLUMNS) continue;
            if (flat || !BY_ROWS) next[i] = own[i * stride];
            else next[i] = given(first, row_of(opaque(cell)), column_of(opaque(cell)));
        }
    };

    long long first = (long long)blockIdx.x * ROWS;
    if (STAGED) {
        if (t < ROWS) tile[t * PITCH] = 1;
        fetch(first);
    }
    for (; first < n; first += step) {
        auto feature = [&](int r, int j) {
            return STAGED ? tile[r * PITCH + j] : j ? given(first, r, j - 1) - shift[j - 1] : 1.0;
        };
        const long long row = first + t;
        const bool is_row = t < ROWS && row < n;
        const double weight = !is_row ? 0.0 : weights ? weights[row] : 1.0;
        const LABEL label = LOSS && is_row ? labels[row] : (LABEL)0;
        __syncthreads();
        if (STAGED) {
            #pragma unroll
            for (int i = 0; i < LOADS; i++) {
                const int cell = t + i * THREADS, j = column_of(cell);
                if (cell < ROWS * COLUMNS) tile[row_of(cell) * PITCH + 1 + j] = next[i] - shift[j];
            }
            if (first + step < n) fetch(first + step);
        }
        if (MOMENTS && !LOSS && t < ROWS) own_curves[t] = weight;
        __syncthreads();

        for (int output = 0; output < OUTPUTS; output += PANEL) {
            double dots[AT_LEAST_ONE(PANEL)] = {};
            #pragma unroll 8
            for (int j = t % PER_ROW; j < WIDTH; j += PER_ROW) {
                const double x = feature(t / PER_ROW, j);
                #pragma unroll
                for (int k = 0; k < PANEL; k++) if (output + k < OUTPUTS) dots[k] += x * model[(output + k) * WIDTH + j];
            }
            #pragma unroll
            for (int k = 0; k < PANEL; k++) {
                for (int gap = PER_ROW / 2; gap; gap /= 2) dots[k] += __shfl_xor_sync(~0u, dots[k], gap);
                if (t % PER_ROW == 0 && output + k < OUTPUTS) z[(output + k) * ROWS + t / PER_ROW] = dots[k];
            }
        }
        if (OUTPUTS) __syncthreads();
        if (OUTPUTS && !LOSS)
            for (int cell = t; cell < ROWS * OUTPUTS && first + cell / AT_LEAST_ONE(OUTPUTS) < n; cell += THREADS) {
                const double own = z[cell % AT_LEAST_ONE(OUTPUTS) * ROWS + cell / AT_LEAST_ONE(OUTPUTS)];
                predictions[first * OUTPUTS + cell] = own;
                value += own - own;
            }
        if (LOSS && t < ROWS) {
            if (OUTPUTS > 1) value += softmax(z + t, label, weight, own_curves + t, is_row ? curves + row : 0, n);
            else {
                const double y = event < 0 ? (double)label : (double)(label == event), residual = z[t] - y;
                double own, slope, curve;
                row_loss(z[t], y, shape, scale, own, slope, curve);
                z[t] = is_row ? weight * slope : 0.0;
                if (MOMENTS) own_curves[t] = is_row ? weight * curve : 0.0;
                if (is_row) {
                    value += weight * own, leverage += weight * slope * residual;
                    if (CURVES) curves[row] = weight * curve;
                    if (residuals) residuals[row] = residual;
                }
            }
        }
        if (LOSS) __syncthreads();

        if (SUMS && group < GROUPS) {
            #pragma unroll
            for (int c = 0; c < OWN_COLUMNS; c++) {
                const int j = first_column + c * THREADS;
                if (j >= WIDTH) continue;
                #pragma unroll 8
                for (int r = group; r < ROWS; r += GROUPS) {
                    const double x = feature(r, j);
                    for (int k = 0; k < SLOPES; k++) sums[c][k] += x * z[k * ROWS + r];
                    for (int k = 0; k < MOMENTS; k++) {
                        const double weighted = x * own_curves[k * ROWS + r];
                        sums[c][SLOPES + 2 * k] += weighted, sums[c][SLOPES + 2 * k + 1] += weighted * x;
                    }
#if EXTREMES
                    sums[c][0] = x < sums[c][0] ? x : sums[c][0], sums[c][1] = x > sums[c][1] ? x : sums[c][1];
                    value += x - x;
#endif
                }
            }
        }
    }

    // Each group of threads has a row of `partial`: its sums, then the value and the leverage.
    const long long length = SUMS * WIDTH + 2;
    double* out = partial + blockIdx.x * GROUPS * length;
    for (int c = 0; c < OWN_COLUMNS; c++)
        for (int k = 0; k < SUMS; k++)
            if (group < GROUPS && first_column + c * THREADS < WIDTH)
                out[group * length + k * WIDTH + first_column + c * THREADS] = sums[c][k];
    __shared__ double scalars[THREADS / 32][2];
    for (int gap = 16; gap; gap /= 2)
        value += __shfl_xor_sync(~0u, value, gap), leverage += __shfl_xor_sync(~0u, leverage, gap);
    if (t % 32 == 0) scalars[t / 32][0] = value, scalars[t / 32][1] = leverage;
    __syncthreads();
    if (t < 2 * GROUPS) {
        double total = 0;
        for (int warp = 0; warp < THREADS / 32 && t < 2; warp++) total += scalars[warp][t];
        out[(t / 2 + 1) * length - 2 + t % 2] = total;
    }
}
