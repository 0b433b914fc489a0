"""Minimising a quadratic with an L1 penalty and bounds: coordinate descent, and Newton steps on the support.

A point is the unknowns and then their state, which leaves out the ridge. Penalties are `factor` times the model's.
"""

from steepest.native.loops.cholesky import add_scaled, divide, dot, factorise
from steepest.native.loops.simd import address_of, at, given, helper, int64_at, root
from steepest.native.records import CONJUGATE_MOVES, DAMPING, Floats, Integers, QuadraticModel

_ROUNDS = 60  # of sweeps and a Newton step; a few are enough unless rounding errors have won
_PLAIN_FROM = 30  # rounds, after which extrapolation has had its chance
_MOST_SWEEPS = 400  # in a round
_HARD = 1e-9  # of a column's squares: if the others leave less, products keep too few digits
_ROTATIONS, _MOST_ROTATIONS = 1 << 21, 1 << 28  # in one such step, and in all that a call takes
_TOGETHER = 4  # by which what unknowns could gain each alone may overstate what they gain in turn
_NUDGE = 1e-150  # gives an unknown a sign and moves nothing
_BAND = 24  # rows that stay in cache while the others pass by
_STALLED = 1e4  # times the gain that may be left: among tied features, rounding alone can keep gains this large
_INDEPENDENT = 1e-6  # of a move's curvature: if the earlier ones leave less, it adds only noise


@helper
def copy(out: Floats, source: Floats, count: int) -> None:
    for j in range(count):
        out[j] = source[j]


@helper
def _move(model: QuadraticModel, point: Floats, j: int, new: float, roughly: int) -> None:
    if new != point[j] and roughly and given(model.rounded):
        add_scaled(at(point, model.size), at(model.rounded, j * model.span), new - point[j], model.span)
    elif new != point[j]:
        add_scaled(at(point, model.size), at(model.rows, j * model.span), new - point[j], model.span)
    point[j] = new


@helper
def _gradient(model: QuadraticModel, point: Floats, j: int, roughly: int) -> float:
    if not model.factored:
        return float(point[model.size + j])
    if roughly and given(model.rounded):
        return dot(at(point, model.size), at(model.rounded, j * model.span), model.span)
    return dot(at(point, model.size), at(model.rows, j * model.span), model.span)


@helper
def _is_held(model: QuadraticModel, j: int, value: float) -> bool:
    return bool((value == 0 and model.lasso[j] > 0) or value <= model.lower[j] or value >= model.upper[j])


@helper
def _in_orthant(model: QuadraticModel, j: int, old: float, new: float) -> float:
    """As far towards `new` as an unknown can go from `old` before it meets a corner."""
    return 0.0 if model.lasso[j] > 0 and new * old <= 0 else float(min(max(new, model.lower[j]), model.upper[j]))


@helper
def _penalty_slope(model: QuadraticModel, j: int, value: float) -> float:
    return float(model.ridge[j] * value + (model.lasso[j] if value > 0 else -model.lasso[j]))


@helper
def _sweep(model: QuadraticModel, factor: float, point: Floats, everything: int, moving: int) -> float:
    """Minimise one coordinate at a time, and return about twice the gain. Unless `moving`, only look."""
    gained = 0.0
    for j in range(model.size):
        own, lasso = model.diagonal[j], factor * model.lasso[j]
        curvature = own + factor * model.ridge[j]
        if curvature > 0 and (everything or point[j] != 0):
            pull = own * point[j] - _gradient(model, point, j, moving | model.trusted)
            new = (max(pull - lasso, 0.0) + min(pull + lasso, 0.0)) / curvature
            new = min(max(new, model.lower[j]), model.upper[j])
            gained += curvature * (new - point[j]) ** 2
            if moving:
                _move(model, point, j, new, moving)
    return gained


@helper
def _gain(model: QuadraticModel, factor: float, point: Floats, trial: Floats) -> float:
    gain, size = 0.0, model.size
    for j in range(size):
        old, new = point[j], trial[j]
        gain -= factor * ((new - old) * model.ridge[j] * (old + new) / 2 + model.lasso[j] * (abs(new) - abs(old)))
    first = size * model.factored
    for j in range(model.span):
        gain -= (trial[first + j] - point[first + j]) * (point[size + j] + trial[size + j]) / 2
    return gain


@helper
def _extrapolate(
    model: QuadraticModel,
    factor: float,
    point: Floats,
    before: Floats,
    moves: Floats,
    count: int,
    trial: Floats,
    least: float,
) -> int:
    """Go to the best point that the latest moves span, if it is better. Returns how many moves are now known.

    Sweeps crawl along correlated columns, and this makes conjugate directions of them.
    """
    size, length, known = model.size, model.size + model.span, min(count, CONJUGATE_MOVES - 1)
    # A move's curvature and slope are its products with the state, in the place of the unknowns or of the residuals.
    first, used = size * model.factored, size + model.span * model.factored
    move = at(moves, count % CONJUGATE_MOVES * length)
    for j in range(length):
        move[j] = point[j] - before[j]
    whole = curvature = 0.0
    for back in range(known + 1):
        copy(at(trial, size), at(move, size), used - size)
        for j in range(size):
            trial[j] = factor * model.ridge[j] * move[j] + (0.0 if first else move[size + j])
        curvature = dot(move, trial, used)
        whole = max(whole, curvature)
        if back < known:
            other = at(moves, (count - 1 - back) % CONJUGATE_MOVES * length)
            add_scaled(move, other, -dot(other, trial, used), length)
    if not curvature > max(_INDEPENDENT * whole, least / 100):  # a shorter move is mostly rounding
        return 0
    unit = 1 / root(curvature)
    for j in range(length):
        move[j] *= unit
    copy(at(before, size), at(point, size), used - size)
    for j in range(size):
        before[j] = factor * _penalty_slope(model, j, point[j]) + (0.0 if first else point[size + j])
        if _is_held(model, j, point[j]):
            before[j] = -_gradient(model, point, j, 1) if first and move[j] != 0 else 0.0
    copy(trial, point, length)
    for back in range(known + 1):
        other = at(moves, (count - back) % CONJUGATE_MOVES * length)
        add_scaled(trial, other, -dot(other, before, used), length)
    for j in range(size):
        new = point[j] if _is_held(model, j, point[j]) else _in_orthant(model, j, point[j], trial[j])
        if new != trial[j]:
            _move(model, trial, j, new, 1)
    if not _gain(model, factor, point, trial) > 0:
        return 0
    copy(point, trial, length)
    return count + 1


@helper
def _rotate(
    model: QuadraticModel, factor: float, free: Integers, count: int, lower: Floats, stride: int, inverses: Floats
) -> None:
    """The Cholesky factor of a factored model, by Givens rotations. They keep twice the digits that products do."""
    cosines, sines = at(lower, count * stride), at(lower, (count + 1) * stride)
    for i in range(count):
        for k in range(i):
            lower[i * stride + k] = 0.0
        lower[i * stride + i] = root(model.diagonal[free[i]] * DAMPING**2 + factor * model.ridge[free[i]])
    for place in range(model.span):
        for i in range(count):
            row, rest = at(lower, i * stride), model.rows[free[i] * model.span + place]
            for k in range(i):
                row[k], rest = cosines[k] * row[k] + sines[k] * rest, cosines[k] * rest - sines[k] * row[k]
            pivot = root(row[i] * row[i] + rest * rest)
            inverses[i] = 1 / pivot if pivot > 0 else 0.0
            cosines[i], sines[i], row[i] = row[i] * inverses[i] + (pivot == 0), rest * inverses[i], pivot


@helper
def _solve_support(
    model: QuadraticModel, factor: float, point: Floats, trial: Floats, room: Floats, is_small: bool
) -> tuple[float, bool]:
    """Newton's step on the unknowns that no corner holds. Each that meets one stays there, and the rest turn anew.

    Returns the gain, which is negative if any met a corner, and whether the model `is_small` and all but singular.
    The step is then taken with more digits, and ends at the first corner.
    """
    size, span, count = model.size, model.span, 0
    free, inverses, step, x = int64_at(address_of(room)), at(room, size), at(room, 2 * size), at(room, 3 * size)
    best, lower = at(room, 4 * size), at(room, 5 * size + span)
    for j in range(size):
        if not _is_held(model, j, point[j]):
            free[count], x[count] = j, point[j]
            step[count] = -_gradient(model, point, j, 0) - factor * _penalty_slope(model, j, point[j])
            count += 1
    if count > model.most_free:
        return 0.0, False
    stride = (count + 15) & -8 | 8
    held = at(lower, (count + 6) * stride)  # the inverse's columns for the unknowns that stay, orthonormal under it
    for band in range(0, count, _BAND):
        for k in range(min(band + _BAND, count)):
            row = at(model.rows, free[k] * span)
            for i in range(max(band, k + 1), min(band + _BAND, count)):
                other = at(model.rows, free[i] * span)
                lower[i * stride + k] = dot(row, other, span) if model.factored else other[free[k]]
    for i in range(count):
        lower[i * stride + i] = model.diagonal[free[i]] * (1 + DAMPING) + factor * model.ridge[free[i]]
        inverses[i] = 0.0
    is_hard = factorise(lower, count, stride, 0.0, lower, stride, inverses) < _HARD and is_small
    if is_hard:
        _rotate(model, factor, free, count, lower, stride, inverses)
    divide(lower, count, stride, inverses, step, 1, 1)
    copy(trial, point, size + span)
    gain, stops, walking = 0.0, 0, True
    while walking:
        length, first = 1.0, -1
        for i in range(count):
            edge = _in_orthant(model, free[i], point[free[i]], x[i] + step[i])
            if step[i] != 0 and edge != x[i] + step[i] and (edge - x[i]) / step[i] <= length:
                length, first = (edge - x[i]) / step[i], i
        for i in range(count):
            x[i] = _in_orthant(model, free[i], point[free[i]], x[i] + (step[i] if i == first else length * step[i]))
            step[i] *= 1 - length
        walking, stops = first >= 0 and stops < count and not is_hard, stops + (first >= 0 and is_hard)
        if walking:
            turn = at(held, stops * count)
            for i in range(count):
                turn[i] = i == first
            divide(lower, count, stride, inverses, turn, 1, 1)
            for earlier in range(stops):
                add_scaled(turn, at(held, earlier * count), -held[earlier * count + first], count)
            walking, stops = turn[first] > 0, stops + 1
            pull, unit = step[first] / turn[first], 1 / root(turn[first])
            for i in range(count):
                step[i] = 0.0 if _is_held(model, free[i], x[i]) else step[i] - pull * turn[i]
                turn[i] *= unit
        # Rounding builds up along the walk, so look at a few of its stops rather than trust the last.
        if not walking or not stops & (stops - 1):
            for i in range(count):
                _move(model, trial, free[i], x[i], 0)
            own = _gain(model, factor, point, trial)
            own = max(own, 1e-300) if stops and is_hard else own  # too little to see, but it frees the next step
            if own > gain:
                gain = own
                copy(best, trial, size + span)
    if gain:
        copy(point, best, size + span)
    return -gain if stops else gain, is_hard


@helper
def _newton(
    model: QuadraticModel, factor: float, point: Floats, trial: Floats, room: Floats, used: int, is_last: bool,
    allowed: Floats,
) -> float:  # fmt: skip
    """`_solve_support`, and for a small model again until no corner is met. It spends of what is `allowed`.

    If the model is all but singular, rounding hides which unknowns want to leave zero, so at the last each is tried.
    """
    cost, gained, tried = used * used * model.span, 0.0, 0
    for attempt in range(used + 1 + 8 * model.size):
        is_small = model.factored > 0 and cost <= min(_ROTATIONS, allowed[0])
        last, is_hard = _solve_support(model, factor, point, trial, room, is_small)
        gained, allowed[0] = abs(gained) + abs(last) if attempt else last, allowed[0] - cost * (attempt > 0)
        if tried and abs(point[(tried - 1) // 2]) == _NUDGE:
            point[(tried - 1) // 2] = 0.0
        if not (is_small and last < 0):
            while tried < 2 * model.size and point[tried // 2] != 0:
                tried += 1
            if not (is_hard and is_last) or tried == 2 * model.size:
                break
            nudge = _NUDGE if tried % 2 else -_NUDGE
            point[tried // 2], tried = min(max(nudge, model.lower[tried // 2]), model.upper[tried // 2]), tried + 1
    return gained


def path(
    model: QuadraticModel,
    factors: Floats,
    count: int,
    point: Floats,
    out: Floats,
    enough: float,
    exact: int,
    most: int,
    room: Floats,
) -> float:
    """Move `point` to the optimum under each factor in turn, until more than `most` unknowns are not zero.

    Each is found to within a gain of `enough`, and goes in a row of `out`, which has one to spare. Sweeps alone prove
    little, so with `exact` a Newton step confirms it. Returns how many were done, negated if any fell short.
    """
    size, length, sign = model.size, model.size + model.span, 1.0
    anchor, earlier, before, trial = room, at(room, length), at(room, 2 * length), at(room, 3 * length)
    moves, spare = at(room, 4 * length), at(room, (4 + CONJUGATE_MOVES) * length)
    allowed = at(out, count * length)
    allowed[0] = 1.0 * _MOST_ROTATIONS
    copy(anchor, point, length)
    copy(earlier, point, length)
    for index in range(count):
        factor, stalls, done, used, is_plain = factors[index], 0, False, 0, False
        # The optimum moves along a line until the support changes, so the first move is the last factor's.
        copy(before, earlier, length)
        copy(earlier, point, length)
        for turn in range(_ROUNDS):
            gain, known, sweeps, everything = 0.0, 0, 0, 1
            while sweeps < min(12 + used // 8, _MOST_SWEEPS):
                known = 0 if is_plain else _extrapolate(model, factor, point, before, moves, known, trial, enough)
                copy(before, point, length)
                gain, sweeps, used = _sweep(model, factor, point, everything, 1), sweeps + 1, 0
                for j in range(size):
                    used += point[j] != 0
                if everything and not gain > enough:
                    break
                # To look at an unknown that is zero costs a factored model as much as to move one.
                everything = int(not model.factored or not gain > enough or not sweeps & (sweeps - 1))
            # Extrapolation multiplies the rounding in a state, so it is taken afresh.
            copy(trial, anchor, length)
            for j in range(size):
                _move(model, trial, j, point[j], model.trusted)
            copy(point, trial, length)
            left = _sweep(model, factor, point, 1, 0) / _TOGETHER
            has_gained = _gain(model, factor, earlier, point) >= left / (size + 1) - enough
            is_astray = left > _STALLED * max(gain, enough) or not has_gained or turn == _PLAIN_FROM
            is_slow, gain = gain > enough, max(gain, left)
            if is_astray and not is_plain:  # it followed that rounding, so start again without it
                copy(point, earlier, length)
                is_plain = True
            elif exact or is_slow or turn > 2:
                gained = _newton(
                    model, factor, point, trial, spare, used, exact > 0 and gain <= _STALLED * enough, allowed
                )
                stalls += gain + abs(gained) <= _STALLED * enough
                done = (gained >= 0 and max(gain, gained) <= enough) or stalls > 2
            else:
                done = gain <= enough
            if done:
                break
            copy(before, point, length)
        sign = sign if done else -1.0
        copy(at(out, index * length), point, length)
        if used > most:
            return sign * (index + 1)
    return sign * count
