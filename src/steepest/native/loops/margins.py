"""Dual coordinate ascent for the hinge and the squared hinge. `solvers/dual_ascent.py` has the problem."""

from steepest.native.loops.cholesky import dot
from steepest.native.loops.descent import draw
from steepest.native.loops.simd import address_of, at, helper, prefetch
from steepest.native.records import Floats, Integers, Margins

_AHEAD = 4  # rows


@helper
def _product(model: Margins, weights: Floats, row: int) -> float:
    entry, end = model.starts[row], model.starts[row + 1]
    a = b = c = d = 0.0
    while entry + 4 <= end:
        a += model.values[entry] * weights[model.columns[entry]]
        b += model.values[entry + 1] * weights[model.columns[entry + 1]]
        c += model.values[entry + 2] * weights[model.columns[entry + 2]]
        d += model.values[entry + 3] * weights[model.columns[entry + 3]]
        entry += 4
    for rest in range(entry, end):
        a += model.values[rest] * weights[model.columns[rest]]
    return (a + b) + (c + d)


def squares(starts: Integers, values: Floats, count: int, out: Floats) -> float:
    """Of each row."""
    for row in range(count):
        own = at(values, starts[row])
        out[row] = dot(own, own, starts[row + 1] - starts[row])
    return 0.0


def epochs(model: Margins, x: Floats, order: Integers, count: int, seed: int, budget: int, imbalance: Floats) -> float:
    """Take these rows again and again, shuffled unless the seed is negative, until `budget` of them have been.

    A row whose dual is at a bound and is pressed well against it drops out. `imbalance` is the duals' signed sum.
    """
    weights, reach = at(x, 1), 1e300
    while budget > 0 and count:
        for i in range(count if seed >= 0 else 0):
            j = draw(seed + budget, i)
            order[i], order[j] = order[j], order[i]
        kept, budget, worst = 0, budget - count - 1, 0.0
        for position in range(count):
            row, later = order[position], order[min(position + _AHEAD, count - 1)]
            prefetch(address_of(at(model.starts, order[min(position + 2 * _AHEAD, count - 1)])))
            prefetch(address_of(at(model.rows, 4 * later)))
            for entry in range(model.starts[later], model.starts[later + 1] + 7, 8):
                prefetch(address_of(at(model.values, entry)))
                prefetch(address_of(at(model.columns, entry)))
            own = at(model.rows, 4 * row)
            slope = own[0] * (x[0] + _product(model, weights, row)) - 1 + (own[2] * own[3] if model.squared else 0.0)
            new = max(own[3] - slope * own[1], 0.0)
            new = new if model.squared else min(new, own[2])
            if new != own[3]:
                change, own[3], worst = (new - own[3]) * own[0], new, max(worst, abs(slope))
                imbalance[0] += change
                x[0] += change * model.intercept_unit
                change *= model.unit
                for entry in range(model.starts[row], model.starts[row + 1]):
                    weights[model.columns[entry]] += change * model.values[entry]
            elif abs(slope) > reach:
                continue
            order[kept], kept = row, kept + 1
        count, reach = kept if worst else 0, worst / 2
        x[0] += imbalance[0] * model.intercept_unit
    return 0.0
