import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from pcfast import RankSVM
from pcfast.estimators.rank_solver import ListedPairs, RatedPairs

KERNELS = pytest.mark.parametrize("kernel", ["linear", "rbf"])


def problem(n=60, d=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * rng.normal(size=n)


def all_pairs(y):
    return np.argwhere(y[:, None] > y)


def oracle_scores(features, pairs, C):
    """The documented objective, on explicit differences of rows."""
    features = features - features.mean(axis=0)
    features /= np.sqrt((features**2).sum(axis=1).mean())
    differences, cost = features[pairs[:, 0]] - features[pairs[:, 1]], C * len(features) / len(pairs)

    def objective(w):
        slack = np.maximum(0, 1 - differences @ w)
        return w @ w / 2 + cost * slack @ slack, w - 2 * cost * slack @ differences

    start, options = np.zeros(features.shape[1]), {"ftol": 0, "gtol": 1e-10}
    return features @ minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(-6, 6)), min_size=2, max_size=40))
def test_ratings_give_the_graph_of_their_pairs(rows):
    ratings, doubled = np.array(rows, dtype=float).T
    assume(np.ptp(ratings))
    rated, listed = RatedPairs(ratings), ListedPairs(all_pairs(ratings))
    tree, plain = rated.violations(doubled / 2), listed.violations(doubled / 2)
    values = np.sin(np.arange(len(rows)))
    assert rated.count == listed.count
    assert_array_equal(tree.as_higher, plain.as_higher)
    assert_array_equal(tree.as_lower, plain.as_lower)
    assert_allclose(tree.laplacian(values), plain.laplacian(values), atol=1e-12)


@pytest.mark.parametrize(("d", "C"), [(4, 1.0), (4, 100.0), (90, 1.0), (1100, 10.0)])
def test_linear_fit_minimises_the_objective(d, C):
    X, y = problem(d=d)
    assert_allclose(RankSVM(C=C).fit(X, y).predict(X), oracle_scores(X, all_pairs(y), C), atol=1e-5)


def test_rbf_fit_minimises_the_objective():
    X, y = problem()
    features = np.linalg.cholesky(np.exp(-0.3 * cdist(X, X, "sqeuclidean")))
    scores = RankSVM(kernel="rbf", gamma=0.3).fit(X, y.round()).predict(X)
    assert_allclose(scores, oracle_scores(features, all_pairs(y.round()), 1.0), atol=1e-5)


@KERNELS
def test_pairs_equal_ratings_and_other_rows_do_not_matter(kernel):
    X, y = problem()
    by_pairs = RankSVM(kernel=kernel).fit(X, pairs=all_pairs(y[:40]))
    assert_allclose(by_pairs.predict(X), RankSVM(kernel=kernel).fit(X[:40], y[:40]).predict(X), atol=1e-6)


@pytest.mark.parametrize(
    ("kernel", "unit", "offset"),
    [("linear", 1e-200, 0), ("linear", 1e200, 0), ("linear", 1, 1e7), ("rbf", 1e-9, 0), ("rbf", 1e3, 1e9)],
)
def test_units_offsets_and_row_order_do_not_matter(kernel, unit, offset):
    X, y = problem()
    moved = X * unit + offset
    scores = RankSVM(kernel=kernel).fit(moved[::-1], np.exp(y[::-1])).predict(moved)
    assert_allclose(scores, RankSVM(kernel=kernel).fit(X, y).predict(X), atol=1e-5)


@KERNELS
def test_constant_features_give_constant_scores(kernel):
    X = np.full((7, 3), 0.1)
    assert_array_equal(RankSVM(kernel=kernel).fit(X, np.arange(7)).predict(X), 0)


def test_landmarks_are_drawn_for_many_rows():
    X, y = problem(n=1500, d=2)
    model = RankSVM(kernel="rbf", n_components=40).fit(X[:1000], y[:1000])
    assert len(model.landmarks_) <= 40
    assert model.score(X[1000:], y[1000:]) > RankSVM().fit(X, y).score(X[1000:], y[1000:]) + 0.1


def test_pairs_are_never_stored():
    X, y = problem(n=50_000)
    tracemalloc.start()
    model = RankSVM().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert model.score(X, y) > 0.55


def test_pandas_labels_are_matched_or_refused():
    X, y = problem()
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = RankSVM().fit(frame, pd.Series(y)[::-1])
    assert_allclose(model.predict(frame), RankSVM().fit(X, y).predict(X))
    assert_array_equal(model.predict(frame[list("dcba")]), model.predict(frame))
    with pytest.raises(ValueError, match="column labels of X"):
        model.predict(frame.rename(columns={"a": "z"}))


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({}, {}, "Give y or pairs"),
        ({}, {"y": [1, 2, 3], "pairs": [[0, 1]]}, "not both"),
        ({}, {"y": [1, 1, 1]}, "y ties all"),
        ({}, {"y": [1, np.nan, 2]}, "y contains NaN in row 1"),
        ({}, {"pairs": [[0, 3]]}, "from 0 to 2"),
        ({}, {"pairs": [[0, 0.5]]}, "from 0 to 2"),
        ({}, {"pairs": [[1, 1]]}, "with itself"),
        ({"C": 0}, {"y": [1, 2, 3]}, "C must be"),
        ({"kernel": "poly"}, {"y": [1, 2, 3]}, "kernel must be"),
        ({"kernel": "rbf", "n_components": 10**9}, {"y": [1, 2, 3]}, "n_components is limited"),
    ],
)
def test_a_refused_fit_leaves_the_earlier_model(options, labels, message):
    X, y = problem()
    model = RankSVM().fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(np.eye(3), **labels)
    assert_array_equal(model.predict(X), before)


def test_grid_search_and_pickle():
    X, y = problem(n=200, d=2)
    search = GridSearchCV(RankSVM(), {"kernel": ["linear", "rbf"]}, cv=2).fit(X, y)
    assert search.best_params_ == {"kernel": "rbf"}
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@parametrize_with_checks([RankSVM(), RankSVM(kernel="rbf")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_columns_in_large_units_do_not_hide_the_others():
    X, y = problem(n=200)
    plain = RankSVM().fit(X, y).score(X, y)
    for units in [1, 1, 1, 1e4], [1, 1e9, 1e3, 1e6]:
        assert RankSVM().fit(X * units, y).score(X * units, y) > plain - 0.02
