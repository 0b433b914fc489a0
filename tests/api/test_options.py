"""An option is declared once, for the keyword, the flag, the check and the help."""

import inspect

import numpy as np
import pytest

import steepest
from steepest import InputError
from steepest.cli import commands
from steepest.options.commands import FitOptions

TABLE = {"x": [1.0, 2, 3, 4, 5, 6], "y": [2.0, 4, 7, 8, 9, 13]}
# Any value can be the name of a column or of a class, or a table.
NAMING = {"label", "weight", "positive", "split_by", "group", "sheet", "classes", "features", "ignore", "missing"}
NAMING |= {"increasing", "decreasing"}


@pytest.mark.parametrize("name", ["fit", "cluster", "reduce"])
def test_each_flag_is_a_typed_keyword(name):
    keywords = inspect.signature(getattr(steepest, name)).parameters
    flags = {each.name.removeprefix("no_") for each in getattr(commands, name).params} - {"as_json"}
    assert set(keywords) == flags
    assert all(each.annotation is not each.empty and each.kind != each.VAR_KEYWORD for each in keywords.values())


@pytest.mark.parametrize("name", sorted(FitOptions.declared.keys() - NAMING - {"test"}))
def test_a_value_of_the_wrong_type_is_refused_by_its_keyword(name):
    with pytest.raises(InputError, match=f"^{name} (takes|must be) ") as refusal:
        steepest.fit(TABLE, label="y", **{name: 1j})
    assert "--" not in str(refusal.value)


@pytest.mark.parametrize(
    "options", [{"improve": "no"}, {"refit": 1}, {"degree": 2.0}, {"seed": True}, {"alpha": "1"}, {"header": "False"}]
)
def test_a_value_that_only_looks_right_is_refused(options):
    with pytest.raises(InputError, match=f"^{next(iter(options))} "):
        steepest.fit(TABLE, label="y", **options)


def test_numpys_numbers_and_truths_will_do():
    model = steepest.fit(TABLE, label="y", degree=np.int64(2), test_size=np.float32(0), improve=np.False_)
    assert list(model.coefficients) == ["x", "x^2"]


def test_a_misspelt_keyword_gets_the_nearest_one():
    with pytest.raises(InputError, match="no option 'test_sise'. Did you mean 'test_size'"):
        steepest.fit(TABLE, label="y", test_sise=0)
