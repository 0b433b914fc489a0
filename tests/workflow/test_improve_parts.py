"""The search's parts, each against the textbook's way of computing it."""

import numpy as np
import pytest
from support import placed

from steepest.data.block import Block
from steepest.data.design import fall, level, ramp
from steepest.data.folds import Independence
from steepest.data.source import MemorySource
from steepest.linear.spec import ModelSpec
from steepest.linear.training import train
from steepest.workflow.improve import LabelTransform
from steepest.workflow.improve.axes import Axes
from steepest.workflow.improve.fitting import FoldFit, Learner, SampleFold, Tuning
from steepest.workflow.improve.screen import histograms


@pytest.mark.parametrize("rows", [1, 37, 5000])
def test_histograms_match_bincount(rows):
    random = np.random.default_rng(rows)
    x, codes = random.normal(size=(rows, 2)), random.integers(0, 3, rows).astype(np.int32)
    terms = [(ramp(0, -1, 1),), (fall(1, 0, 2), level(0, 1))]
    values = [np.ones(rows), np.clip(x[:, 0], -1, 1) + 1, (2 - np.clip(x[:, 1], 0, 2)) * (codes == 1)]
    factors, bins = random.normal(size=(rows, 3)), random.integers(0, 5, (rows, 4)).astype(np.int32)
    sums = histograms(Block(rows, x, (codes,), (3,)), terms, factors, bins, 5)
    for column, kind, term in np.ndindex(4, 3, 3):
        weights = factors[:, kind] * values[term] ** (1 if kind else 2)
        assert sums[column, :, kind, term] == pytest.approx(np.bincount(bins[:, column], weights, 5))


@pytest.mark.parametrize("scale", ["standard", "minmax", "none"])
@pytest.mark.parametrize(
    ("model", "terms_penalty"), [("ridge", 40.0), ("ridge", None), ("logistic", 5.0), ("poisson", 0.1), ("lasso", None)]
)
def test_the_final_spec_trains_the_model_that_was_validated(model, terms_penalty, scale):
    random = np.random.default_rng(0)
    x, codes = random.normal(size=(300, 2)) * [1, 5], random.integers(0, 3, 300).astype(np.int32)
    y = np.abs(x[:, 0]) + random.random(300) * codes
    block = Block(300, x, (codes,), (3,), labels=(y > 1) * 1.0 if model == "logistic" else y)
    learner = Learner(block, ModelSpec.named(model, classes=2 * (model == "logistic")))
    terms = ((ramp(0, 0, 3),), (fall(1, -4, 4), level(0, 2)))
    penalty = Tuning(
        9.0 if learner.spec.reduction == "sum" else 0.05, scale, terms_penalty, 3.0 if terms_penalty else 1.0
    )
    fit = learner.refit(FoldFit(SampleFold(np.arange(300), block, block), terms, learner.design_with(terms)), penalty)
    expected = train(learner.final_spec(fit, penalty), MemorySource([block])).decision(block)
    assert fit.decisions(block) == pytest.approx(expected, abs=1e-9 if model == "ridge" else 0.02)


@pytest.mark.parametrize("seed", range(20))
def test_knots_rise_and_cover_any_column(seed):
    random = np.random.default_rng(seed)
    values = random.standard_cauchy(random.integers(30, 3000)) * 10.0 ** random.integers(-12, 12)
    values = np.where(random.random(len(values)) < random.random(), 0, values) + random.choice([0, 1e9])
    values[0] += 1
    axis = Axes(Block(len(values), (values,)))[False, 0]
    assert (np.diff(axis.knots) > 0).all()
    assert axis.knots[0] - values.min() <= 1e-3 * (axis.knots[1] - axis.knots[0]) + np.spacing(1e9)
    assert values.max() - axis.knots[-1] <= 1e-3 * (axis.knots[-1] - axis.knots[-2]) + np.spacing(1e9)
    assert np.isfinite(axis.shapes).all()
    assert axis.bins.max() < len(axis.knots) <= axis.shapes.shape[1]


@pytest.mark.parametrize("split", ["rows", "groups", "time"])
def test_folds_keep_their_sides_apart(split):
    random = np.random.default_rng(1)
    keys, labels = random.integers(0, 40, 500) * 1.0, (np.arange(500) < 25) * 1.0
    block = placed(Block(500, random.normal(size=(500, 2)), labels=labels), None if split == "rows" else keys, 2)
    dealt = Independence(split).deal(MemorySource([block]))
    made = [[np.flatnonzero(side[block.units]) for side in sides] for sides in dealt]
    assert len(made) >= 3
    for training, validating in made:
        assert not set(training) & set(validating)
        if split == "rows":
            assert labels[validating].sum() == 5
        elif split == "groups":
            assert not set(keys[training]) & set(keys[validating])
        else:
            assert keys[training].max() < keys[validating].min()


@pytest.mark.parametrize("transform", [LabelTransform("log", 0.5, 9.0), LabelTransform("sqrt", 0.0, 90.0)])
def test_a_transform_is_undone_and_takes_any_later_label(transform):
    labels = np.array([0, 0.25, 7, 1000])
    assert transform.invert(transform.forward(labels)) == pytest.approx(labels)
    assert np.isfinite(transform.forward(np.array([-3.0]))).all()
