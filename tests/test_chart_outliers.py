"""Gross outliers leave a chart as it would be without them, and heavy tails are not taken for them."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_wine

from pcfast import ChartMap, ChartObjective, hsic, mmd2, resolve_gamma
from pcfast.alignment.samples.outliers import outliers_among

WINE = load_wine().data
NORMAL = np.random.default_rng(0).standard_normal((600, 5))
MIXED_UNITS = NORMAL * [1e5, 1, 1, 1e-3, 1]


def spoilt(X, value=1e6, rows=(3, 50, 51), column=1):
    X = X.copy()
    X[list(rows), column] = value
    return X


def found(X):
    return sorted(outliers_among(X, np.random.default_rng(0).permutation(len(X))))


def figures(chart, X, reference):
    Z, gamma = chart.transform(X), resolve_gamma("mean", reference)
    return mmd2(Z, reference, gamma=gamma), hsic(X, Z, gamma_y=gamma, normalize=True)


@pytest.mark.parametrize("value", [1e6, -9999])
@pytest.mark.parametrize("side", ["X", "X_reference"])
def test_a_learnt_chart_is_as_good_as_without_outliers(side, value):
    X, reference = NORMAL, np.random.default_rng(1).laplace(size=(300, 8))
    given = (spoilt(X, value), reference) if side == "X" else (X, spoilt(reference, value))
    clean, chart = ChartMap(reference).fit(X), ChartMap(given[1]).fit(given[0])
    distance, structure = figures(clean, X, reference)
    assert figures(chart, X, reference)[0] < distance + 0.002
    assert figures(chart, X, reference)[1] > structure - 0.02
    assert chart.hsic_ == pytest.approx(clean.hsic_, abs=0.02)
    assert np.isfinite(chart.transform(given[0])).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_matched_moments_ignore_sentinels_in_a_small_column(dtype):
    X, reference = spoilt(MIXED_UNITS, -9999), spoilt(2 * MIXED_UNITS, 1e6, column=3)
    chart = ChartMap(reference.astype(dtype), start="moments", max_iter=0, early_stopping=False)
    Z = chart.fit_transform(X.astype(dtype))
    assert (abs(Z - 2 * MIXED_UNITS)[52:] < 1e-4 * MIXED_UNITS.std(axis=0)).all()
    assert np.isfinite(Z).all()


def test_correspondences_with_outliers_are_left_out_too():
    reference, pairs = NORMAL[:, ::-1], np.repeat(np.arange(100)[:, None], 2, axis=1)
    chart = ChartMap(spoilt(reference, rows=[7])).fit(spoilt(NORMAL), correspondences=pairs)
    assert np.square(chart.transform(NORMAL) - reference).mean() < 0.25


def test_outliers_may_be_most_of_the_held_out_rows():
    held_out = np.random.default_rng(0).permutation(30)[:3]
    chart = ChartMap(WINE).fit(spoilt(NORMAL[:30], rows=held_out))
    assert chart.gamma_ > 0.1
    assert np.isfinite([chart.mmd2_, chart.hsic_]).all()


def test_the_papers_chart_and_the_objective_use_every_row():
    X = spoilt(NORMAL[:100])
    expected = pytest.approx(resolve_gamma("mean", X))
    assert ChartMap.paper(WINE, n_landmarks=10, max_iter=1).fit(X).gamma_ == expected
    assert ChartObjective(X, WINE, n_landmarks=10).gamma == expected


@pytest.mark.parametrize("unit", [1e-25, 1, 1e25])
@pytest.mark.parametrize(
    ("X", "rows"),
    [
        (spoilt(WINE, -9999, column=12), [3, 50, 51]),
        (spoilt(NORMAL, [1e3, -1e6, 1e12]), [3, 50, 51]),
        (spoilt(NORMAL * [1, 0, 1, 1, 1], -9999), [3, 50, 51]),
        (spoilt(NORMAL, -9999, rows=range(30)), list(range(30))),
    ],
    ids=["widest column", "several sizes", "constant column", "one row in twenty"],
)
def test_just_the_outliers_are_found_in_any_units(X, rows, unit):
    assert found(np.float32((X + 100) * unit)) == rows


@pytest.mark.parametrize(
    "X",
    [
        load_breast_cancer().data,
        load_digits().data,
        np.exp(2 * NORMAL),
        np.random.default_rng(0).standard_t(2, (3000, 10)),
        np.float64(NORMAL > 2.5),
        NORMAL + 100 * (np.arange(600) < 40)[:, None],
        NORMAL[:1],
    ],
    ids=["cancer", "digits", "log-normal", "Student", "rare flags", "far cluster", "one row"],
)
def test_ordinary_samples_keep_every_row(X):
    assert found(X) == []


@pytest.mark.parametrize("make", [lambda X, Y, **k: ChartMap(Y, **k).fit(X), ChartObjective])
@pytest.mark.parametrize("options", [{}, {"gamma": 1.0, "reference_gamma": 1.0}])
def test_overflow_is_blamed_on_the_right_sample(make, options):
    with pytest.raises(ValueError, match="in X_reference overflow"):
        make(NORMAL, WINE * 1e300, **options)
    with pytest.raises(ValueError, match="in X overflow"):
        make(NORMAL * 1e300, WINE, **options)
