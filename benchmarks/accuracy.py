"""Correct digits on NIST's certified least-squares problems: python -m benchmarks.accuracy

It needs NIST's StRD files in ../shared/data/nist, and the test extra.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn import linear_model, preprocessing

import steepest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from truth import NIST_DEGREES, digits, nist, weights_of

CERTIFIED_DIGITS = 15
CHUNK = 100_000


def ours(X, y, degree, fit_intercept):
    return steepest.LinearRegression(degree=degree, fit_intercept=fit_intercept).fit(X, y)


def ours_in_chunks(X, y, degree, fit_intercept):
    model = steepest.LinearRegression(degree=degree, fit_intercept=fit_intercept)
    for start in range(0, len(y), CHUNK):
        model.partial_fit(X[start : start + CHUNK], y[start : start + CHUNK])
    return model


def scikit_learn(X, y, degree, fit_intercept):
    terms = preprocessing.PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    return linear_model.LinearRegression(fit_intercept=fit_intercept).fit(terms, y)


def measure(name, rows):
    """Repeating every row equally often leaves the certified answer as it is."""
    X, y, parameters, certified, _ = nist(name)
    order = np.random.default_rng(0).permutation(len(y) * max(rows // len(y), 1)) % len(y)
    models = [fit(X, y, **parameters) for fit in (ours, scikit_learn)]
    models += [fit(X[order], y[order], **parameters) for fit in (ours, ours_in_chunks, scikit_learn)]
    return np.clip([digits(weights_of(model), certified) for model in models], 0, CERTIFIED_DIGITS) + 0.0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000, help="how many the repeated problems have")
    rows = parser.parse_args().rows
    print("| Problem | Steepest | scikit-learn | Repeated: `fit` | `partial_fit` | scikit-learn |")
    print("| --- |" + " ---: |" * 5)
    try:
        for name in NIST_DEGREES:
            print(f"| {name} |", *(f"{found:.1f} |" for found in measure(name, rows)), flush=True)
    except pytest.skip.Exception as missing:
        parser.error(f"it {missing}")


if __name__ == "__main__":
    main()
