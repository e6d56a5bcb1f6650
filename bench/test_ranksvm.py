"""RankSVM against scikit-learn's LinearSVC on the stored differences of all pairs."""

import numpy as np
import pytest
from sklearn.svm import LinearSVC

import pcfast


def with_pcfast(X, y):
    return pcfast.RankSVM().fit(X, y).coef_


def with_scikit_learn(X, y):
    higher, lower = np.nonzero(y[:, None] > y)
    signs = np.resize([1.0, -1.0], len(higher))  # it needs two classes
    cost = len(X) / len(higher) / X.var(axis=0).sum()
    model = LinearSVC(C=cost, fit_intercept=False, dual=False)
    return model.fit((X[higher] - X[lower]) * signs[:, None], signs).coef_[0]


def problem(n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) / np.sqrt(np.arange(1, d + 1))
    return X, X.sum(axis=1) + rng.normal(size=n)


def test_contenders_agree():
    inputs = problem(100, 20)
    np.testing.assert_allclose(with_pcfast(*inputs), with_scikit_learn(*inputs), atol=1e-3)


@pytest.mark.parametrize(("contender", "run"), [("pcfast", with_pcfast), ("scikit-learn", with_scikit_learn)])
def test_linear_fit(race, size, contender, run):
    inputs = problem(size(300, 40), size(512, 8))
    race("linear RankSVM, 300 rated rows, d = 512", contender, lambda: run(*inputs))
