"""Arithmetic on all of a model's unknowns, which may be millions, with no copies between its steps."""

from steepest.native.loops.cholesky import dot
from steepest.native.loops.lanes import LANES
from steepest.native.loops.simd import at, float64_at, helper, load_first, spread, store_first, times_plus, total
from steepest.native.records import Floats, Integers, Singles


def penalise(gradient: Floats, x: Floats, ridge: Floats, outputs: int, width: int, total_weight: float) -> float:
    """Make a summed gradient a mean, and add the ridge's. Returns the ridge's value."""
    sums = spread(0.0)
    for output in range(outputs):
        own, weights = at(gradient, output * width), at(x, output * width)
        for j in range(0, width, LANES):
            values = load_first(weights, j, width - j)
            pull = load_first(ridge, j, width - j) * values
            store_first(own, j, width - j, load_first(own, j, width - j) / total_weight + pull)
            sums = times_plus(pull, values, sums)
    return float(total(sums)) / 2


@helper
def _add_and_dot(vector: Floats, added: Floats, factor: float, other: Floats, size: int) -> float:
    sums = spread(0.0)
    for j in range(0, size, LANES):
        values = times_plus(load_first(added, j, size - j), factor, load_first(vector, j, size - j))
        store_first(vector, j, size - j, values)
        sums = times_plus(values, load_first(other, j, size - j), sums)
    return float(total(sums))


def recur(vector: Floats, size: int, dotted: Integers, added: Integers, terms: Floats, count: int) -> float:
    """One loop of L-BFGS: for each pair of addresses, add `added` times a - b * the product with `dotted`.

    `terms` holds each a and b, and gets that multiple in place of a.
    """
    product = dot(vector, float64_at(dotted[0]), size)
    for k in range(count):
        terms[2 * k] -= terms[2 * k + 1] * product
        following = float64_at(dotted[k + 1]) if k + 1 < count else vector
        product = _add_and_dot(vector, float64_at(added[k]), terms[2 * k], following, size)
    return 0.0


def precondition(
    gradient: Floats, means: Singles, inverses: Singles, units: Floats, outputs: int, width: int, out: Floats
) -> float:
    """For each output, the step of centred features that are taken to be uncorrelated. The intercept makes up for it.

    Means and the inverses of curvatures are kept in each feature's `units`, so that float32 has the range for them.
    """
    for output in range(outputs):
        first = output * width
        lead, made_up = gradient[first], spread(0.0)
        for j in range(0, width, LANES):
            left, place = width - j, first + j
            unit, mean = load_first(units, j, left), load_first(means, place, left)
            step = (load_first(gradient, place, left) * unit - mean * lead) * load_first(inverses, place, left)
            store_first(out, place, left, step * unit)
            made_up = times_plus(mean, step, made_up)
        out[first] -= total(made_up)
    return 0.0
