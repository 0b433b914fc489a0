"""The search, on tables whose true relation is known."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from reading import prepared
from support import placed

from steepest import pool
from steepest.data.block import CSR, Block
from steepest.data.design import Design
from steepest.data.folds import Independence
from steepest.data.source import MemorySource
from steepest.linear.spec import ModelSpec
from steepest.linear.training import train
from steepest.objective import passes
from steepest.options.commands import TrainOptions
from steepest.workflow.improve import MOST_ROWS, improve

LINEAR = ModelSpec.named("linear", scale="standard")
FREE = TrainOptions()


def logistic(classes):
    return ModelSpec.named("logistic", alpha=1.0, classes=classes, scale="standard")


def block_of(x, y=None, codes=None, **fields):
    if codes is not None:
        fields |= {"codes": (codes.astype(np.int32),), "levels": (int(codes.max()) + 1,)}
    return Block(len(x), np.ascontiguousarray(x, float), labels=y, **fields)


def search(block, spec=LINEAR, fixed=FREE, split="rows", keys=None, **options):
    numbers = [f"x{j}" for j in range(block.dense_width)]
    levels = [f"town={j}" for j in range(block.sparse_width)]
    columns = numbers + ["town"] * len(levels)
    source, independence = MemorySource([placed(block, keys, spec.classes)]), Independence(split)
    return improve(source, spec, numbers + levels, columns, fixed, independence, **options)


def search_table(x, y, spec=LINEAR):
    """After the table's own split, which looks for copies."""
    table = prepared(pl.DataFrame(np.c_[y, x]), label="column_0", test_size=0)
    names = table.cleaning.feature_names
    return improve(table.train, spec, names, names, FREE, table.independence)


def trained(found, block):
    return train(found.spec, MemorySource([found.transform.apply(block) if found.transform else block]))


def predictions(found, block, new):
    values = trained(found, block).predict(new)
    return found.transform.invert(values) if found.transform else values


def kept(found):
    return {step.name for step in found.steps if step.kept}


def uniform(seed, rows, columns):
    random = np.random.default_rng(seed)
    return random, random.uniform(-2, 2, (rows, columns)), random.uniform(-2, 2, (4000, columns))


def wavy(x):
    return np.sin(2 * x[:, 0]) + np.abs(x[:, 1]) + x[:, 2]


def test_curves_recover_a_known_shape_and_are_flat_beyond_it():
    random, x, new = uniform(0, 3000, 4)
    block = block_of(x, wavy(x) + 0.3 * random.normal(size=len(x)))
    found = search(block)
    assert kept(found) - {"smoothing"} == {"curves"}
    assert np.mean((predictions(found, block, block_of(new)) - wavy(new)) ** 2) < 0.005
    assert found.loss == pytest.approx(0.09, rel=0.1)
    edge, far = (
        passes.expand(block_of(np.sign(new) * size), Design.unshifted(4, 0, found.spec.terms)) for size in (2.5, 1e6)
    )
    assert np.array_equal(edge[:, 4:], far[:, 4:])


def test_a_curve_with_more_detail_than_the_knots_gets_a_fine_spline():
    random = np.random.default_rng(0)
    effects, x = 2 * random.normal(size=60), random.integers(0, 60, (800, 1))
    block = block_of(x.astype(float), effects[x[:, 0]] + 0.5 * random.normal(size=800))
    every = block_of(np.arange(60.0)[:, None])
    assert np.mean((predictions(search(block), block, every) - effects) ** 2) < 0.15


def test_columns_that_matter_only_together_are_found():
    random, x, new = uniform(1, 2000, 8)
    block = block_of(x, x[:, 2] * x[:, 5] + 0.3 * random.normal(size=len(x)))
    found = search(block)
    assert "interactions" in kept(found)
    assert ("x2", "x5") in found.columns
    assert np.mean((predictions(found, block, block_of(new)) - new[:, 2] * new[:, 5]) ** 2) < 0.02


def test_a_slope_of_its_own_for_one_level():
    random, x, _ = uniform(2, 2000, 2)
    codes = random.integers(0, 6, len(x))
    block = block_of(x, x[:, 0] * (1 + 3 * (codes == 4)) + 0.2 * random.normal(size=len(x)), codes)
    found = search(block)
    assert any(name.startswith("x0 [") and name.endswith(" * town=4") for name in found.names)
    assert found.loss < 0.045
    assert len(found.names) == len(found.columns) == trained(found, block).coefficients.shape[1]


def test_a_code_becomes_a_category_but_a_count_does_not():
    random = np.random.default_rng(3)
    x, effects = random.integers(0, 12, (1500, 2)), random.normal(size=12)
    y = effects[x[:, 0]] + np.sqrt(x[:, 1]) + 0.3 * random.normal(size=len(x))
    block = block_of(x * [10, 1], y - y.mean())
    found = search(block)
    assert "codes as categories" in kept(found)
    assert {name for name in found.names if "=" in name} == {f"x0={10 * code}" for code in range(12)}
    values = passes.expand(block, Design.unshifted(2, 0, found.spec.terms))
    assert np.array_equal(values[:, found.names.index("x0=30")], x[:, 0] == 3)


def test_a_skewed_label_is_transformed_and_predicted_without_bias():
    random, x, new = uniform(4, 4000, 5)
    block = block_of(x, np.exp(0.3 * x.sum(axis=1) + 0.5 * random.normal(size=len(x))))
    found = search(block)
    assert found.transform.name == "log"
    expected = np.exp(0.3 * new.sum(axis=1) + 0.5**2 / 2)
    assert predictions(found, block, block_of(new)).mean() == pytest.approx(expected.mean(), rel=0.03)
    # Far outside the training rows, it grows no faster than the columns do.
    far, farther = (predictions(found, block, block_of(new * size)).max() for size in (1e3, 1e6))
    assert farther < 1100 * far < np.inf
    errors = np.concatenate([np.log(own.rows.y) - own.raw[:, 0] for own in found.validated])
    assert np.quantile(errors, [0.025, 0.975]) == pytest.approx([-0.98, 0.98], abs=0.08)


def test_a_few_wild_rows_lower_the_ceiling_and_do_not_veto_the_transform():
    random, x, _ = uniform(19, 3000, 5)
    y = np.exp(0.3 * x.sum(axis=1) + 0.1 * random.normal(size=len(x)))
    x[:3], y[:3] = 4, 1
    found = search_table(x, y)
    assert found.transform.name == "log"
    assert found.transform.invert(np.array(np.inf)) < 0.9 * y.max()


def test_one_negative_label_outside_the_sample_rules_out_a_transform():
    random, x, _ = uniform(5, 20 * MOST_ROWS, 1)
    y = np.exp(x[:, 0] + 0.1 * random.normal(size=len(x)))
    y[12345] = -1
    found = search(block_of(x, y))
    assert found.rows <= MOST_ROWS
    assert "label transform" not in {step.name for step in found.steps}


@pytest.mark.parametrize("classes", [2, 3])
def test_rings_of_classes(classes):
    random, x, new = uniform(6, 1500, 3)

    def ring(x):
        return np.digitize(np.hypot(x[:, 0], x[:, 1]), [1.3, 1.9][: classes - 1])

    block = block_of(x, ring(x + 0.05 * random.normal(size=x.shape)))
    found = search(block, logistic(classes))
    assert np.mean(predictions(found, block, block_of(new)) == ring(new)) > 0.95


@pytest.mark.parametrize("rows", [60, 300, 2000])
@pytest.mark.parametrize("classes", [0, 2, 4])
def test_shuffled_labels_gain_nothing(rows, classes):
    for seed in range(6):
        random, x, _ = uniform(seed, rows, 6)
        x[:, 0] = np.round(2 * x[:, 0])
        y = random.integers(0, classes, rows) if classes else random.exponential(size=rows)
        found = search(block_of(x, y, random.integers(0, 4, rows)), logistic(classes) if classes else LINEAR)
        assert kept(found) <= {"penalty"}
        shares = np.bincount(y) / rows if classes else None
        assert found.loss > 0.85 * (-shares @ np.log(shares) if classes else y.var())


def test_copies_of_noise_gain_nothing():
    random, x, _ = uniform(7, 300, 6)
    y = random.normal(size=len(x))
    found = search_table(np.tile(x, (5, 1)), np.tile(y, 5))
    assert kept(found) <= {"penalty"}
    assert found.loss > 0.97 * y.var()


def test_rows_that_agree_by_chance_are_not_copies():
    random = np.random.default_rng(8)
    x = random.integers(0, 2, (800, 3))
    y = (x[:, 0] ^ x[:, 1]) ^ (random.random(len(x)) < 0.1)
    assert search_table(x, y, logistic(2)).loss < 0.38  # the entropy of one in ten is 0.325


def test_groups_stay_whole():
    random, x, _ = uniform(9, 60, 3)
    groups = np.repeat(np.arange(60), 20)
    x = x[groups] + 0.001 * random.normal(size=(len(groups), 3))
    y = random.normal(size=60)[groups] + 0.1 * random.normal(size=len(groups))
    assert "interactions" in kept(search(block_of(x, y)))
    assert kept(search(block_of(x, y), split="groups", keys=groups)) <= {"penalty"}


def test_folds_by_time_do_not_reward_following_a_random_walk():
    random, time = np.random.default_rng(10), np.arange(1000.0)
    y = np.cumsum(random.normal(size=len(time)))
    by_time = search(block_of(time[:, None], y), split="time", keys=time)
    assert by_time.loss > 5 * search(block_of(time[:, None], y)).loss


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_a_straight_relation_keeps_the_plain_model(noise):
    for seed in range(8):
        random, x, _ = uniform(seed, 500, 4)
        found = search(block_of(x, 1e3 + x @ [1, -2, 3, 0] + noise * random.normal(size=len(x))))
        assert not found.changed
        assert (found.spec.model, found.spec.alpha, found.spec.terms) == ("linear", 0, None)


def test_rows_without_weight_have_no_say():
    random, x, _ = uniform(11, 1000, 3)
    y, weights = wavy(x) + 0.3 * random.normal(size=len(x)), random.integers(0, 3, len(x))
    first = search(block_of(x, y, weights=weights))
    second = search(block_of(x, np.where(weights > 0, y, 50 * x[:, 0] ** 2), weights=weights))
    assert (first.names, first.steps) == (second.names, second.steps)


@pytest.mark.parametrize(
    "model", ["linear", "ridge", "lasso", "elasticnet", "huber", "quantile", "poisson", "gamma", "tweedie"]
)
def test_a_chosen_model_stays_and_still_gains(model):
    random, x, new = uniform(12, 1000, 3)
    block = block_of(x, 4 + wavy(x) + 0.2 * random.normal(size=len(x)))
    spec = ModelSpec.named(model, scale="standard")
    found = search(block, spec, TrainOptions(model=model))
    assert found.spec.model == model
    assert model not in ("linear", "quantile") or found.spec.alpha == 0
    assert np.mean((predictions(found, block, block_of(new)) - 4 - wavy(new)) ** 2) < 0.04


def test_what_the_user_set_is_left_alone():
    random, x, _ = uniform(13, 600, 3)
    block = block_of(x, wavy(x) + 0.3 * random.normal(size=len(x)))
    spec = ModelSpec.named("ridge", alpha=7.0, scale="minmax", solver="sgd")
    chosen = search(block, spec, TrainOptions(alpha=7, scale="minmax")).spec
    assert (chosen.alpha, chosen.scale, chosen.solver, chosen.penalty_factors) == (7, "minmax", "sgd", None)
    assert chosen.terms is not None
    for degree in (1, 3):
        found = search(block, replace(LINEAR, degree=degree), TrainOptions(degree=degree))
        assert (found.spec.degree, found.spec.terms, found.transform) == (degree, None, None)
    assert not search(replace(block, labels=x[:, 0] > 0), ModelSpec.named("perceptron", classes=2)).steps


@pytest.mark.parametrize("sizes", [(1, 1, 1), (1e-9, 1e9, 1), (1, 1, 1e-12)])
def test_units_change_nothing_much(sizes):
    random, x, new = uniform(14, 1500, 3)
    y, stretch = wavy(x) + 0.3 * random.normal(size=len(x)), np.array([*sizes[:2], 1])
    block = block_of((x + 1e4) * stretch, sizes[2] * y)
    errors = predictions(search(block), block, block_of((new + 1e4) * stretch)) / sizes[2] - wavy(new)
    assert np.mean(errors**2) < 0.01


def test_more_columns_than_rows():
    random = np.random.default_rng(15)
    hidden = random.normal(size=(1150, 3))
    x = hidden @ random.normal(size=(3, 900)) + 3 * random.normal(size=(len(hidden), 900))
    block = block_of(x[:150], hidden[:150, 0] + 0.5 * random.normal(size=150))
    errors = predictions(search(block), block, block_of(x[150:])) - hidden[150:, 0]
    assert np.mean(errors**2) < 0.15


def test_curves_beside_thousands_of_words():
    random, x, _ = uniform(16, 3000, 3)
    words = np.arange(5) * 1000 + random.zipf(1.5, (len(x), 5)) % 1000
    sparse = CSR(np.arange(0, words.size + 1, 5), words.ravel().astype(np.int32), np.ones(words.size), 5000)
    y = wavy(x) + 0.5 * random.normal(size=5000)[words].sum(axis=1) + 0.2 * random.normal(size=len(x))
    found = search(block_of(x, y, csr=sparse), ModelSpec.named("ridge", alpha=1.0, scale="standard"))
    assert "curves" in kept(found)
    assert found.loss < 0.4 * found.start_loss


def test_too_little_to_search_comes_back_unchanged():
    _, x, _ = uniform(17, 100, 2)
    for block in (block_of(x[:8], x[:8, 0] ** 2), block_of(x, np.ones(len(x)))):
        found = search(block)
        assert found.spec is LINEAR
        assert not found.steps


def test_a_seed_gives_the_same_bits_on_any_number_of_threads():
    random, x, _ = uniform(18, 20_000, 4)
    block = block_of(x, wavy(x) * x[:, 3] + random.normal(size=len(x)))
    first = search(block, seed=3)
    with pool.limit(1):
        second = search(block, seed=3)
    assert (first.names, first.steps) == (second.names, second.steps)
    assert np.array_equal(first.spec.penalty_factors, second.spec.penalty_factors)
