"""A bandit's round. The last row of an action's factor holds its least-squares fit of the reward."""

from steepest.native.loops import cholesky, simd
from steepest.native.loops.simd import at, helper
from steepest.native.records import Arms, Floats

_RIDGE = 0.1  # in rows: how hard a standardised weight is pulled towards zero
_LEAST_MEMORY = 1e-100  # of an action's rows, however long it has been since the last
_cholesky = helper(cholesky.cholesky)


@helper
def _factor_of(arms: Arms, action: int) -> Floats:
    return at(arms.factors, action * (arms.size + 6) * arms.stride)


@helper
def _refactor(arms: Arms, first: int, end: int) -> None:
    size = arms.size
    for action in range(first, end):
        for place in range(size * size):
            arms.scratch[place] = arms.scatters[action * size * size + place]
        for j in range(size):
            arms.inverses[action * size + j] = 0.0
            arms.scratch[j * size + j] += arms.ridge[j] if j < size - 1 else 0.0
        inverses = at(arms.inverses, action * size)
        _cholesky(arms.scratch, size, size, 1e-13, _factor_of(arms, action), arms.stride, inverses)


def refactor(arms: Arms) -> float:
    _refactor(arms, 0, arms.actions)
    return 0.0


@helper
def _add(arms: Arms, place: int, memory: float) -> None:
    """Welford's update, after the earlier rows' weight has been multiplied by `memory`."""
    size, old = arms.size, arms.weights[place] * memory
    means, scatter, gaps = at(arms.means, place * size), at(arms.scatters, place * size * size), arms.scratch
    arms.weights[place] = old + 1
    for j in range(size):
        gaps[j] = arms.row[j] - means[j]
        means[j] += gaps[j] / (old + 1)
    for i in range(size):
        gap = gaps[i] * (old / (old + 1))
        for j in range(size):
            scatter[i * size + j] = scatter[i * size + j] * memory + gap * gaps[j]


def learn(arms: Arms, action: int) -> float:
    size, count = arms.size, arms.actions
    for each in range(count):
        arms.memories[each] = max(arms.memories[each] * arms.forgetting, _LEAST_MEMORY)
    _add(arms, action, arms.memories[action])
    _add(arms, count, arms.forgetting)
    arms.memories[action] = 1.0
    # The ridge follows the features' variances, but only in steps, since each renews every factor.
    overall, first, end = at(arms.scatters, count * size * size), action, action + 1
    for j in range(size - 1):
        wanted = overall[j * size + j] * (_RIDGE / arms.weights[count])
        if abs(wanted - arms.ridge[j]) > 0.5 * arms.ridge[j]:
            arms.ridge[j], first, end = wanted, 0, count
    _refactor(arms, first, end)
    return 0.0


@helper
def _squared_errors(arms: Arms, action: int) -> float:
    inverse = arms.inverses[(action + 1) * arms.size - 1]
    return float(1 / inverse / inverse if inverse > 0 else 0.0)


def choose(arms: Arms, luck: Floats) -> float:
    """The action whose expected reward plus luck times its uncertainty is highest; -1 if one is untried."""
    size, count, features = arms.size, arms.actions, arms.size - 1
    prior = arms.scatters[(count + 1) * size * size - 1] / arms.weights[count]
    prior = prior if prior > 0 else 1.0
    errors, weight = prior, 0.0
    for action in range(count):
        if arms.weights[action] == 0:
            return -1.0
        errors += _squared_errors(arms, action)
        weight += arms.weights[action]
    best, highest, solved = 0, 0.0, arms.scratch
    for action in range(count):
        lower, means = _factor_of(arms, action), at(arms.means, action * size)
        for i in range(features):
            rest = arms.row[i] - means[i] - cholesky.dot(at(lower, i * arms.stride), solved, i)
            solved[i] = rest * arms.inverses[action * size + i]
        expected = means[features] + cholesky.dot(at(lower, features * arms.stride), solved, features)
        leverage = (cholesky.dot(solved, solved, features) + 1 / arms.weights[action]) / arms.memories[action]
        # No action counts as steadier than all together: its rare rewards may not have come yet.
        noise = max((_squared_errors(arms, action) + prior) / arms.weights[action], errors / weight)
        score = expected + luck[action] * simd.root(leverage) * simd.root(noise)
        if action == 0 or score > highest:
            best, highest = action, score
    return float(best)
