"""Cholesky factors that step over dependent columns, and solving with them."""

from steepest.native.loops import simd
from steepest.native.loops.lanes import LANES
from steepest.native.loops.micro import PANEL, dots_panel
from steepest.native.loops.simd import at, helper, load, load_first, spread, times_plus, total
from steepest.native.records import Floats

_BAND, _SIDES = 36, 4  # rows of the factor, and right-hand sides, that stay in cache while the other rows pass by


def mirror(squares: Floats, count: int, size: int, upper: int) -> float:
    """Complete symmetric squares that hold their upper triangle in the first `upper` rows, then the lower."""
    for index in range(count):
        square = at(squares, index * size * size)
        for band in range(0, size, 32):
            for i in range(band, size):
                for j in range(band, min(band + 32, i)):
                    if i < upper:
                        square[i * size + j] = square[j * size + i]
                    else:
                        square[j * size + i] = square[i * size + j]
    return 0.0


@helper
def dot(a: Floats, b: Floats, count: int) -> float:
    even = odd = spread(0.0)
    place = 0
    while place + 2 * LANES <= count:
        even = times_plus(load(a, place), load(b, place), even)
        odd = times_plus(load(a, place + LANES), load(b, place + LANES), odd)
        place += 2 * LANES
    while place < count:
        even = times_plus(load_first(a, place, count - place), load_first(b, place, count - place), even)
        place += LANES
    return float(total(even + odd))


@helper
def add_scaled(out: Floats, source: Floats, factor: float, count: int) -> None:
    place = 0
    while place + LANES <= count:
        simd.store(out, place, times_plus(load(source, place), factor, load(out, place)))
        place += LANES
    if place < count:
        simd.add_first(out, place, count - place, load_first(source, place, count - place) * factor)


def cholesky(
    matrix: Floats, size: int, matrix_stride: int, floor: float, lower: Floats, stride: int, inverses: Floats
) -> float:
    """Factor a symmetric matrix into rows of `stride`, which may be its own. Six spare ones follow.

    A column is dependent if what the earlier ones leave of its diagonal is at most `floor` of it. Its
    inverse pivot is then zero, so that solutions give it no weight. Returns the smallest share kept.
    """
    sums, smallest = at(lower, (size + 3) * stride), 1.0
    for band in range(0, size, _BAND):
        for left in range(0, min(band + _BAND, size), 4):
            for top in range(max(band, left - left % PANEL), min(band + _BAND, size), PANEL):
                # Register tiles do the long finished part of the rows; the rest is at most a vector or two.
                bottom, done = min(top + PANEL, size), min(left, top) & -LANES
                for k in range(4 * PANEL):
                    sums[k] = 0.0
                if done:
                    dots_panel(at(lower, top * stride), at(lower, left * stride), stride, done, sums, 4, PANEL, 4)
                for j in range(left, min(left + 4, bottom)):
                    for i in range(max(j, top), bottom):
                        rest = matrix[i * matrix_stride + j] - sums[4 * (i - top) + j - left]
                        for k in range(done, j):
                            rest -= lower[i * stride + k] * lower[j * stride + k]
                        if i > j:
                            lower[i * stride + j] = rest * inverses[j]
                        elif rest > floor * matrix[i * matrix_stride + i] and rest > 0:
                            inverses[i] = 1.0 / simd.root(rest)
                            smallest = min(smallest, rest / matrix[i * matrix_stride + i])
    return smallest


factorise = helper(cholesky)


def solve(lower: Floats, size: int, stride: int, inverses: Floats, sides: Floats, count: int, both: int) -> float:
    """Divide each of `count` rows, in place, by the factor and, with `both`, then by its transpose."""
    for first in range(0, count, _SIDES):
        for i in range(size):
            for index in range(first, min(first + _SIDES, count)):
                side = at(sides, index * size)
                side[i] = (side[i] - dot(at(lower, i * stride), side, i)) * inverses[i]
        for i in range(size - 1 if both else -1, -1, -1):
            for index in range(first, min(first + _SIDES, count)):
                side = at(sides, index * size)
                side[i] *= inverses[i]
                add_scaled(side, at(lower, i * stride), -side[i], i)
    return 0.0


divide = helper(solve)
