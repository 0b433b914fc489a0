import numpy as np
import polars as pl
import pytest
from reading import matrix_of, prepared

from steepest.errors import InputError


def learned(labels, **options):
    table = pl.DataFrame({"x": np.arange(len(labels)) + 0.5, "y": labels, "w": options.pop("w", 1)})
    return prepared(table, **{"label": "y", "test_size": 0} | options)


@pytest.mark.parametrize(
    ("labels", "options", "values", "codes"),
    [
        ([3, 10, 3, 2], {}, [], [3, 10, 3, 2]),
        ([3, 10, 3, 2], {"task": "classification"}, [2, 3, 10], [1, 2, 1, 0]),
        ([1, -1, None, 1], {}, [-1, 1], [1, 0, 1]),
        ([0, 1, 0], {"task": "regression"}, [], [0, 1, 0]),
        ([0.5, 1.5, 0.5], {}, [0.5, 1.5], [0, 1, 0]),
        ([True, False, True], {}, [False, True], [1, 0, 1]),
        (["Yes", "no", "Y", "Yes", "NA", "?"], {}, ["no", "Yes"], [1, 0, 1, 1]),
        (["b ", "None", "B", "b", ""], {}, ["b", "None"], [0, 1, 0, 0]),
        (["NA", "EU", "NA"], {}, ["EU", "NA"], [1, 0, 1]),
        (["a", "b", "a"], {"positive": "A"}, ["b", "a"], [1, 0, 1]),
        (["a", "b", "c", None], {"positive": "b"}, ["not b", "b"], [0, 1, 0]),
        (["a", "b", "c", "a"], {"classes": ["c,A"]}, ["a", "c"], [0, 1, 0]),
        ([1, 2, 3, 1], {"classes": [1, 3], "positive": 1}, [3, 1], [1, 0, 1]),
    ],
)
def test_labels(labels, options, values, codes):
    found = learned(labels, **options)
    label = found.cleaning.label
    assert label.task == ("classification" if values else "regression")
    assert not values or [(value, type(value)) for value in label.values.tolist()] == [(v, type(v)) for v in values]
    assert matrix_of(found.train)[1].tolist() == codes


def test_every_row_is_accounted_for():
    found = learned(["a", "b", None, "c", "a", "b", "a"], classes=["a", "b"], weight="w", w=[1, 2, 1, 1, None, 0, 3])
    assert (found.rows.read, found.rows.train) == (7, 3)
    assert found.rows.set_aside == {"no label": 1, "another class": 1, "no weight": 2}
    assert found.train.shape.weight == 6
    assert matrix_of(found.unlabelled)[0].tolist() == [[2.5]]
    assert found.cleaning.feature_names == ["x"]


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([1.5], {}, "1 row"),
        ([None, None], {}, "empty in every row"),
        ([5, 5, 5], {}, "the same in every row"),
        (["a", "a"], {}, "needs two classes, but has only 'a'"),
        (["a", "b"], {"positive": "c"}, "no class 'c', only 'a', 'b'"),
        (["1", "two", "3"], {"task": "regression"}, "row 2: the label 'y' is 'two'"),
        ([f"id-{n}" for n in range(50)], {}, "too many different values"),
        (["2024-01-13", "2024-01-14"], {}, "holds dates"),
        ([1, 2, 3], {"weight": "w", "w": [1, -2, 1]}, "row 2, column 'w': a weight cannot be -2"),
        ([1, 2, 3], {"ignore": ["x"]}, "no column to learn from"),
        ([1, 2, 3], {"ignore": ["z"]}, r"no column 'z' \(ignore\)"),
        ([1, 2, 3], {"test_size": 1}, "test_size"),
    ],
)
def test_bad_labels_and_options_are_named(labels, options, message):
    with pytest.raises(InputError, match=message):
        learned(labels, **options)
