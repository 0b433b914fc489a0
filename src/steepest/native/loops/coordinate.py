"""Coordinate descent on a quadratic with an L1 penalty."""

from steepest.native.loops.cholesky import add_scaled
from steepest.native.loops.simd import at
from steepest.native.records import Floats


def descend(
    hessian: Floats,
    size: int,
    gradient: Floats,
    x: Floats,
    ridge: Floats,
    lasso: Floats,
    lower: Floats,
    upper: Floats,
    enough: float,
    sweeps: int,
) -> float:
    """Minimise one coordinate at a time, keeping `gradient` (without the ridge's part) current.

    Each is soft-thresholded by its `lasso` and clipped to its bounds. Stops once a sweep over every coordinate gains
    at most `enough`, and returns the last such sweep's gain.
    """
    everything, gain = True, 0.0
    for _ in range(sweeps):
        gained = 0.0
        for j in range(size):
            own = hessian[j * size + j]
            if own + ridge[j] <= 0 or (x[j] == 0 and not everything):
                continue
            pull = own * x[j] - gradient[j]
            new = (max(pull - lasso[j], 0.0) + min(pull + lasso[j], 0.0)) / (own + ridge[j])
            new = min(max(new, lower[j]), upper[j])
            change = new - x[j]
            if change != 0:
                x[j] = new
                gained += (own + ridge[j]) * change * change
                add_scaled(gradient, at(hessian, j * size), change, size)
        if everything:
            gain = gained
            if gained <= enough:
                break
        everything = gained <= max(enough, 1e-3 * gain)
    return gain
