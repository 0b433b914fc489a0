"""`help()` answers without the manual: each public name describes its parameters and attributes, and has an example."""

import doctest
import inspect
import re

import numpy as np
import pytest

import steepest
from steepest import examples, plots
from steepest.api.exploring import ClusterModel, ComponentModel
from steepest.api.record import Result
from steepest.estimators.tracing import Trace
from steepest.lessons.notebook import Lesson
from steepest.linear.inference import Summary
from steepest.options.declaration import Options
from steepest.solvers.result import History
from steepest.tables.read import read_table
from steepest.workflow import cleaning
from steepest.workflow.effects.reading import Effect

MADE_FOR_USERS = [
    steepest.Model,
    ClusterModel,
    ComponentModel,
    Result,
    Summary,
    History,
    Trace,
    Lesson,
    Effect,
    cleaning.Prepared,
]
NAMED = [getattr(module, name) for module in (steepest, examples, plots, cleaning) for name in module.__all__]
PUBLIC = list(dict.fromkeys([*NAMED, read_table, *MADE_FOR_USERS]))
ESTIMATORS = [each for each in PUBLIC if hasattr(each, "get_params")]


def members(owner):
    """A class's own public methods and properties, by where each is defined."""
    for name in dir(owner):
        home = next((each for each in owner.__mro__ if name in vars(each)), object)
        is_ours = home.__module__.startswith("steepest.") and home is not Options
        if is_ours and not re.fullmatch(r"_.*|set_\w+_request", name):
            member = vars(home)[name]
            yield f"{home.__name__}.{name}", member if hasattr(member, "fget") else getattr(owner, name)


MEMBERS = dict(member for each in PUBLIC if inspect.isclass(each) for member in members(each))
METHODS = {name: member for name, member in MEMBERS.items() if inspect.isfunction(member)}
DOCUMENTED = {each.__name__: each for each in PUBLIC} | METHODS


def described(subject, title):
    section = re.search(rf"(?s)\n{title}\n-+\n(.*?)(?:\n\n|$)", inspect.getdoc(subject))
    heads = re.findall(r"(?m)^(\S[^:\n]*?)(?: : .*)?\n    \S", section[1] if section else "")
    return {name.lstrip("*") for head in heads for name in head.split(", ")}


@pytest.mark.parametrize("name", DOCUMENTED)
def test_its_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(DOCUMENTED[name]).partition("\nExamples\n--------\n")[2]
    test = doctest.DocTestParser().get_doctest(text, {"steepest": steepest}, name, None, None)
    failed, tried = doctest.DocTestRunner().run(test)
    assert tried and not failed


@pytest.mark.parametrize("name", DOCUMENTED)
def test_its_parameters_are_described(name):
    subject = DOCUMENTED[name]
    is_built_by_users = (
        subject not in MADE_FOR_USERS and not issubclass(subject, Exception) if inspect.isclass(subject) else True
    )
    wanted = set(inspect.signature(subject).parameters) - {"self"} if is_built_by_users else set()
    assert described(subject, "Parameters") == wanted


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_what_an_estimator_learns_is_described(estimator):
    X, y = np.random.default_rng(0).random((30, 2)), np.arange(30) % 2 + 1
    if estimator is steepest.LinearBandit:
        fitted = estimator(["a"]).learn(X[0], "a", 1)
    else:
        fitted = estimator(**{"store_cv_results": True} if hasattr(estimator, "cv_results_") else {}).fit(X, y)
    learned = {name for name in dir(fitted) if re.fullmatch(r"[^_].*_", name)}
    assert described(estimator, "Attributes") == learned | {"feature_names_in_"}


@pytest.mark.parametrize("name", [name for name, member in MEMBERS.items() if isinstance(member, property)])
def test_a_property_says_what_it_is(name):
    assert inspect.getdoc(MEMBERS[name]).endswith(".")
