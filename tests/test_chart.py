"""ChartMap: the quality of its charts, its invariants, and its manners as a scikit-learn transformer."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

from pcfast import ChartMap, hsic, mmd2

DIGITS, CLASSES = load_digits(return_X_y=True)
ORDER = np.random.default_rng(0).permutation(len(DIGITS))
DIGITS, CLASSES = DIGITS[ORDER], CLASSES[ORDER]


def blobs(n, d, seed=0):
    rng = np.random.default_rng(seed)
    latent = rng.standard_normal((n, 20)) + 1.5 * rng.standard_normal((6, 20))[rng.integers(6, size=n)]
    return np.abs(latent @ rng.standard_normal((20, d)) + rng.standard_normal((n, d)) + 3)


def exact_figures(chart, X):
    Z, gamma = chart.transform(X), chart.reference_gamma_
    return mmd2(Z, chart.X_reference, gamma=gamma), hsic(
        X, Z, gamma_x=chart.gamma_, gamma_y=gamma, normalize=True
    )


@pytest.mark.parametrize(
    ("X", "reference"),
    [
        (DIGITS, blobs(700, 300)),
        (blobs(1500, 400).astype("f4"), DIGITS.astype("f4")),
        (DIGITS, blobs(700, 64)),
    ],
    ids=["up", "down", "equal but unrelated"],
)
def test_default_chart_is_good_on_unseen_rows_and_says_so(X, reference):
    chart = ChartMap(reference).fit(X[500:])
    distance, structure = exact_figures(chart, X[:500])
    assert distance <= 0.01
    assert structure >= 0.9
    assert chart.mmd2_ == pytest.approx(distance, abs=0.005)
    assert chart.hsic_ == pytest.approx(structure, abs=0.02)
    assert chart.transform(X[:3]).dtype == X.dtype
    assert {len(values) for values in chart.history_.values()} == {chart.n_iter_ + 1}
    assert (np.diff(chart.history_["energy"]) < 0).all()


@pytest.mark.parametrize("objective", ["sampled", "nystroem", "exact"])
def test_reported_figures_are_the_exact_statistics(objective):
    X, reference = DIGITS[:200], blobs(150, 40)
    chart = ChartMap(reference, objective=objective, n_landmarks=30, max_iter=4, early_stopping=False).fit(X)
    unbiased = mmd2(chart.transform(X), reference, gamma=chart.reference_gamma_, unbiased=True)
    assert chart.mmd2_ == pytest.approx(unbiased, abs=1e-5)
    assert chart.hsic_ == pytest.approx(exact_figures(chart, X)[1], abs=1e-4)
    assert chart.n_iter_ == 4


def test_hsic_keeps_structure_that_mmd_alone_gives_up():
    reference = blobs(300, 3)
    alone, both = (ChartMap(reference, hsic_weight=weight).fit(DIGITS[:400]) for weight in (0, None))
    assert both.hsic_ > alone.hsic_ + 0.02
    assert alone.mmd2_ < both.mmd2_


def test_paper_settings_run_every_iteration_from_a_random_start():
    chart = ChartMap.paper(blobs(200, 10), n_landmarks=30, max_iter=20).fit(DIGITS[:200])
    assert (chart.start_, chart.n_iter_) == ("random", 20)
    assert chart.history_["energy"][-1] < chart.history_["energy"][0] / 10


def test_identity_and_moment_charts():
    X = DIGITS[:600] * np.linspace(1, 3, 64) + 7
    np.testing.assert_array_equal(ChartMap(DIGITS, start="identity", max_iter=0).fit_transform(X), X)
    Z = ChartMap(DIGITS[:600], start="moments", max_iter=0, early_stopping=False).fit_transform(X)
    np.testing.assert_allclose(Z, DIGITS[:600], atol=1e-9)


def test_a_shared_feature_space_keeps_its_meaning():
    classifier = LogisticRegression(max_iter=300).fit(DIGITS[:600] / 16, CLASSES[:600])
    shifted = DIGITS[600:] * np.linspace(1, 2, 64) + 30
    chart = ChartMap(DIGITS[:600] / 16).fit(shifted)
    assert chart.start_ == "moments"
    assert classifier.score(chart.transform(shifted), CLASSES[600:]) > 0.88


def test_correspondences_recover_a_rotation():
    X = DIGITS[:500]
    reference = X @ np.linalg.qr(np.random.default_rng(0).standard_normal((64, 64)))[0][:, :20]
    pairs = np.repeat(np.arange(250)[:, None], 2, axis=1)
    errors = [
        np.square(
            ChartMap(reference).fit(X, correspondences=known).transform(X[250:]) - reference[250:]
        ).mean()
        for known in (None, pairs)
    ]
    assert errors[1] < min(errors[0] / 4, reference.var(axis=0).mean() / 4)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("X", [DIGITS[:400], load_wine().data], ids=["digits", "wine"])
def test_every_column_of_a_badly_scaled_reference_keeps_its_order_of_size(X, dtype):
    reference = load_breast_cancer().data
    Z = ChartMap(reference.astype(dtype)).fit_transform(X.astype(dtype))
    assert (abs(Z.mean(axis=0) - reference.mean(axis=0)) < reference.std(axis=0)).all()
    assert (Z.std(axis=0) < 5 * reference.std(axis=0)).all()
    assert mmd2(Z, reference) < 0.03


@pytest.mark.parametrize(("d", "d_reference"), [(1, 1), (1, 300), (300, 1), (2, 3)])
def test_extreme_dimensions_improve_on_their_start(d, d_reference):
    X, reference = blobs(300, d), blobs(300, d_reference, seed=1)
    chart = ChartMap(reference, early_stopping=False, max_iter=15).fit(X)
    assert chart.transform(X).shape == (300, d_reference)
    assert chart.history_["energy"][-1] < chart.history_["energy"][0]


@pytest.mark.parametrize("objective", ["sampled", "nystroem", "exact"])
@pytest.mark.parametrize(
    ("X", "reference"),
    [
        (blobs(1, 4), blobs(1, 3)),
        (blobs(2, 300), blobs(40, 4)),
        (blobs(40, 500), blobs(3, 400)),
        (np.full((50, 3), 0.1), blobs(40, 3)),
        (blobs(50, 3), np.full((40, 4), 0.1)),
        (np.tile(blobs(3, 5), (20, 1)), np.tile(blobs(2, 2), (20, 1))),
    ],
    ids=["one row", "two rows", "wide", "constant", "constant reference", "duplicates"],
)
def test_degenerate_samples_give_finite_charts(X, reference, objective):
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        chart = ChartMap(reference, objective=objective, max_iter=5).fit(X)
        Z = chart.transform(X)
    assert np.isfinite([chart.mmd2_, chart.hsic_]).all()
    assert abs(Z - reference.mean(axis=0)).max() <= 100 * np.ptp(reference) + 1e-6


@pytest.mark.parametrize("objective", ["sampled", "nystroem", "exact"])
@pytest.mark.parametrize("all_rows", [False, True])
def test_an_outlier_maps_far_out_unless_it_is_fitted(objective, all_rows):
    X, reference = np.vstack([blobs(60, 5), np.full((1, 5), 1e9)]).astype("f4"), blobs(40, 4).astype("f4")
    options = {"max_rows": None, "early_stopping": False} if all_rows else {}
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        chart = ChartMap(reference, objective=objective, max_iter=5, **options).fit(X)
        Z = chart.transform(X)
    assert np.isfinite([chart.mmd2_, chart.hsic_, Z.sum()]).all()
    is_near = abs(Z - reference.mean(axis=0)).max(axis=1) <= 100 * np.ptp(reference)
    assert is_near.tolist() == [True] * 60 + [all_rows]


@settings(derandomize=True, deadline=None, max_examples=8, database=None)
@given(st.integers(-12, 12), st.integers(-12, 12), st.floats(-1e6, 1e6))
def test_units_and_offsets_do_not_matter(power, reference_power, offset):
    X, reference = blobs(80, 6), blobs(70, 9, seed=1)
    expected = ChartMap(reference, max_iter=3).fit_transform(X)
    scale = 10.0**reference_power
    Z = ChartMap((reference + offset) * scale, max_iter=3).fit_transform((X - offset) * 10.0**power)
    np.testing.assert_allclose(Z / scale - offset, expected, atol=0.02)


def test_float32_at_the_ends_of_its_range():
    X, reference = np.float32(blobs(80, 6)), np.float32(blobs(70, 9, seed=1))
    chart = ChartMap(reference, max_iter=3, early_stopping=False).fit(X)
    Z = ChartMap(reference * np.float32(1e-25), max_iter=3, early_stopping=False).fit_transform(
        X * np.float32(1e25)
    )
    np.testing.assert_allclose(Z * 1e25, chart.transform(X), atol=0.02)
    X[5, 1] = 1e25
    assert 1e23 < abs(chart.transform(X)[5]).max() < 1e27
    with pytest.raises(ValueError, match="Row 5 of X .* overflows"):
        ChartMap(reference * np.float32(1e20), max_iter=3).fit(X).transform(X)


def test_an_interrupt_keeps_the_earlier_chart_and_restores_the_thread_limits(monkeypatch):
    chart, limits = ChartMap(blobs(40, 3), max_iter=1).fit(DIGITS[:50]), threadpool_info()

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("scipy.optimize.minimize", interrupt)
    with pytest.raises(KeyboardInterrupt):
        chart.fit(blobs(50, 2))
    assert (chart.n_features_in_, threadpool_info()) == (64, limits)


def test_sorted_memory_mapped_rows_are_subsampled_fairly(tmp_path):
    np.save(tmp_path / "X.npy", np.repeat(DIGITS[np.argsort(CLASSES)], 5, axis=0))
    chart = ChartMap(blobs(600, 30), max_rows=500).fit(np.load(tmp_path / "X.npy", mmap_mode="r"))
    assert exact_figures(chart, DIGITS[:600])[0] <= 0.01


def test_labelled_columns_are_matched_or_refused():
    reference = pd.DataFrame(blobs(50, 3), columns=list("abc"))
    X = pd.DataFrame(blobs(60, 3, seed=1), columns=list("cab"), index=np.arange(60) * 2)
    chart = ChartMap(reference, start="identity", max_iter=0).set_output(transform="pandas").fit(X)
    pd.testing.assert_frame_equal(
        chart.transform(X[["b", "c", "a"]]), X[["a", "b", "c"]], check_column_type=False
    )
    with pytest.raises(ValueError, match="column labels"):
        chart.transform(X.rename(columns={"a": "z"}))
    with pytest.raises(ValueError, match="column labels differ"):
        chart.fit(X.rename(columns={"a": "z"}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "identity"}, "X has 4 columns and X_reference has 3"),
        ({"start": "pca"}, "start must be"),
        ({"objective": "fast"}, "objective must be"),
        ({"hsic_weight": -1}, "hsic_weight must be"),
        ({"n_landmarks": 10**9}, "n_landmarks is limited"),
        ({"max_iter": 1.5}, "max_iter must be"),
        ({"reference_gamma": "auto"}, "reference_gamma must be"),
        ({"landmarks": (np.ones((2, 4)), np.ones((2, 4)))}, "landmarks have 4 and 4 columns"),
        ({"X_reference": [[0, 1, 2], [0, np.inf, 2]]}, "X_reference contains inf in row 1"),
    ],
)
def test_a_refused_fit_names_the_cause_and_keeps_the_earlier_chart(options, message):
    X = blobs(40, 4)
    chart = ChartMap(blobs(40, 3), max_iter=1).fit(X)
    expected = chart.transform(X)
    with pytest.raises(ValueError, match=message):
        chart.set_params(**options).fit(X)
    np.testing.assert_array_equal(chart.transform(X), expected)


@pytest.mark.parametrize("pairs", [[[0, 40]], [[-1, 0]], [[0.5, 1]], [0, 1, 2]])
def test_bad_correspondences_are_refused(pairs):
    with pytest.raises(ValueError, match="correspondences"):
        ChartMap(blobs(40, 3)).fit(blobs(50, 4), correspondences=pairs)


def test_fits_repeat_and_pickle():
    X, reference = DIGITS[:150], blobs(100, 5)
    first, second = (ChartMap(reference, max_iter=5, n_threads=2).fit(X) for _ in range(2))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(first)).transform(X), second.transform(X))


def test_in_a_grid_search():
    pipeline = make_pipeline(ChartMap(blobs(100, 20) / 10, max_iter=2), LogisticRegression(max_iter=300))
    search = GridSearchCV(pipeline, {"chartmap__n_landmarks": [5, 20]}, cv=2).fit(DIGITS[:300], CLASSES[:300])
    assert search.best_score_ > 0.6


@parametrize_with_checks([ChartMap(blobs(40, 3), max_iter=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
