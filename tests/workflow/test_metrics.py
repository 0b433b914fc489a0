import operator
from functools import reduce

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as reference

from steepest.workflow.testing.metrics import ClassBaseline, RegressionBaseline
from steepest.workflow.testing.ranking import Ranking


def merged(compare, *arrays, cuts=(0, 7, 7, 130)):
    pieces = zip(*(np.split(array, cuts) for array in arrays), strict=True)
    return reduce(operator.add, (compare(*piece) for piece in pieces)).scores()


def classified(random, rows, classes):
    probabilities = special.softmax(np.round(random.normal(size=(rows, classes)) * 2, 1), axis=1)
    labels = (probabilities.cumsum(axis=1) < random.random((rows, 1))).sum(axis=1)
    return labels, probabilities.argmax(axis=1), probabilities


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1, 1e7), (1e120, 0)])
def test_regression_metrics_of_uneven_parts_match_the_definitions(unit, offset):
    random = np.random.default_rng(0)
    labels, weights = random.normal(size=300), random.random(300)
    predictions = labels + random.normal(size=300) / 2
    baseline = RegressionBaseline(0.1 * unit + offset, unit, quantile=0.9)
    scores = merged(baseline.compare, labels * unit + offset, predictions * unit + offset, weights)
    for found, guess in ((scores.values, predictions), (scores.baseline, np.full(300, 0.1))):
        expected = {
            "r2": reference.r2_score(labels, guess, sample_weight=weights),
            "rmse": unit * reference.root_mean_squared_error(labels, guess, sample_weight=weights),
            "mae": unit * reference.mean_absolute_error(labels, guess, sample_weight=weights),
            "pinball": unit * reference.mean_pinball_loss(labels, guess, sample_weight=weights, alpha=0.9),
        }
        assert found == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("classes", [2, 5])
def test_class_metrics_of_uneven_parts_match_the_definitions(classes):
    random = np.random.default_rng(1)
    labels, predictions, probabilities = classified(random, 400, classes)
    probabilities = special.softmax(np.log(probabilities) + random.normal(size=(400, classes)) / 9, axis=1)
    weighted = {"sample_weight": random.random(400)}
    baseline = ClassBaseline(np.full(classes, 1 / classes))
    scores = merged(baseline.compare, labels, predictions, probabilities, weighted["sample_weight"])
    ranked = probabilities[:, 1] if classes == 2 else probabilities
    average = "binary" if classes == 2 else "macro"
    expected = {
        "accuracy": reference.accuracy_score(labels, predictions, **weighted),
        "log_loss": reference.log_loss(labels, probabilities, **weighted),
        "auc": reference.roc_auc_score(labels, ranked, multi_class="ovr", **weighted),
        "precision": reference.precision_score(labels, predictions, average=average, **weighted),
        "recall": reference.recall_score(labels, predictions, average=average, **weighted),
    }
    assert scores.values == pytest.approx(expected, rel=1e-12)
    assert scores.baseline["log_loss"] == pytest.approx(np.log(classes))
    assert scores.confusion == pytest.approx(reference.confusion_matrix(labels, predictions, **weighted))


def test_area_counts_ties_as_half_and_the_curve_runs_corner_to_corner():
    random = np.random.default_rng(2)
    scores = np.append(random.integers(-5, 5, 500), [np.inf, -np.inf, -0.0])
    events = random.random(503) < special.expit(scores)
    ranking = Ranking.of(scores, events, np.ones(503), np.ones(503), 100)
    wins = stats.mannwhitneyu(scores[events], scores[~events]).statistic
    assert ranking.area()[0] == pytest.approx(wins / events.sum() / (~events).sum(), rel=1e-13)
    assert ranking.curve(5)[:, [0, -1]].tolist() == [[0, 1], [0, 1]]


@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_ranking_past_its_limit_stays_small_and_close_whatever_the_cuts(offset):
    random = np.random.default_rng(3)
    scores = random.normal(size=50_000)
    events = random.random(50_000) < special.expit(scores)
    whole = Ranking.of(scores + offset, events, np.ones(50_000), np.ones(50_000), 8000)
    parts = np.array_split(np.argsort(scores), 70)
    cut = reduce(
        operator.add, (Ranking.of(scores[p] + offset, events[p], np.ones(len(p)), np.ones(len(p)), 8000) for p in parts)
    )
    assert len(whole.keys) <= 1000
    assert np.array_equal(whole.keys, cut.keys) and np.array_equal(whole.sums, cut.sums)
    assert whole.area()[0] == pytest.approx(reference.roc_auc_score(events, scores), abs=1e-4)


def test_intervals_cover_the_truth_about_95_times_in_100():
    random = np.random.default_rng(4)

    def regression(rows):
        signal = random.normal(size=rows)
        return RegressionBaseline(0.0).compare(signal + random.normal(size=rows), signal, np.ones(rows)).scores()

    def classification(rows):
        return ClassBaseline(np.array([0.5, 0.5])).compare(*classified(random, rows, 2), np.ones(rows)).scores()

    for draw in (regression, classification):
        truth, runs = draw(400_000).values, [draw(200).intervals for _ in range(800)]
        for name, value in truth.items():
            assert 0.925 < np.mean([run[name][0] <= value <= run[name][1] for run in runs]) < 0.975, name


def test_metrics_that_the_rows_cannot_give_are_left_out():
    assert set(RegressionBaseline(0.0).compare(np.full(5, 0.1), np.zeros(5), np.ones(5)).scores().values) == {
        "rmse",
        "mae",
    }
    one_row = RegressionBaseline(0.0).compare(np.ones(1), np.zeros(1), np.ones(1)).scores()
    assert one_row.intervals == {} and one_row.gain_margin is None
    one_class = ClassBaseline(np.array([0.5, 0.5])).compare(np.ones(4), np.ones(4), np.full((4, 2), 0.5), np.ones(4))
    assert "auc" not in one_class.scores().values


def test_a_perfect_score_on_few_rows_still_has_an_interval():
    labels = np.arange(30) % 3
    scores = ClassBaseline(np.full(3, 1 / 3)).compare(labels, labels, np.eye(3)[labels], np.ones(len(labels))).scores()
    for name in ("accuracy", "auc", "precision", "recall"):
        assert scores.values[name] == 1 and scores.intervals[name] == pytest.approx((0.886, 1), abs=1e-3)
