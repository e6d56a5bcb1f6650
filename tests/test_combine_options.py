"""Groups, weights and gaps, and what a result says: metrics, notes, relevances and intervals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import pcfast
from pcfast import combine

N = 900
_rng = np.random.default_rng(0)
X = _rng.normal(size=(N, 4))
TRUTH = X[:, 0] + X[:, 1] ** 2 + 0.3 * np.exp(X[:, 2] / 2) * _rng.normal(size=N)
SCORES = X[:, 0] + 0.5 * X[:, 1] ** 2 + 0.4 * _rng.normal(size=N)
GOOD, NOISE = TRUTH + 0.1 * _rng.normal(size=N), _rng.normal(size=N)
IS_LABELLED = np.arange(N) < 200
Y = np.where(IS_LABELLED, TRUTH, np.nan)


def error(scores, rows=~IS_LABELLED):
    return np.mean((scores - TRUTH)[rows] ** 2)


@pytest.fixture(scope="module")
def plain():
    return combine(SCORES, y=Y, X=X)


def test_groups_keep_a_sites_offset_out_of_the_gain():
    rng, site = np.random.default_rng(1), np.arange(N) // 10
    truth, scores = X[:, 0] + rng.normal(size=90)[site], X[:, 0]
    references = rng.normal(size=(90, 5))[site]  # they tell the sites apart, and no more
    y = np.where(IS_LABELLED, truth, np.nan)
    assert combine(scores, references, y=y).gain > 0.15
    numbered = combine(scores, references, y=y, groups=site)
    assert abs(numbered.gain) < 0.05
    named = pd.Series([f"site {each}" if each < 20 else None for each in site], dtype="category")
    assert_allclose(combine(pd.Series(scores), references, y=y, groups=named[::-1]).scores, numbered.scores)


def test_only_ratios_of_weights_matter_and_zero_drops_a_label(plain):
    assert_allclose(combine(SCORES, y=Y, X=X, sample_weight=np.full(N, 7.0)).scores, plain.scores)
    weights = [1 if is_labelled else 0 for is_labelled in IS_LABELLED]
    assert_allclose(
        combine(SCORES, y=-TRUTH * (-1) ** IS_LABELLED, X=X, sample_weight=weights).scores, plain.scores
    )


def test_light_labels_count_for_little():
    is_careless = np.arange(N) % 2 == 0
    y = Y + is_careless * np.random.default_rng(2).normal(1, 2, N)
    weighted = combine(SCORES, y=y, X=X, sample_weight=np.where(is_careless, 0.01, 1))
    assert error(weighted.scores) < 0.6 * error(combine(SCORES, y=y, X=X).scores)


def test_a_reference_counts_where_it_is_present(plain):
    has_gap = np.arange(N) % 5 == 0
    gappy = np.c_[np.where(has_gap, np.nan, GOOD), np.full(N, np.nan)]
    at_fit = combine(SCORES, gappy, y=Y, X=X).scores
    at_prediction = combine(SCORES, np.c_[GOOD, NOISE], y=Y, X=X).predict(SCORES, gappy, X)
    for improved in at_fit, at_prediction:
        assert error(improved, ~IS_LABELLED & ~has_gap) < 0.6 * error(plain.scores, ~IS_LABELLED & ~has_gap)
        assert error(improved, ~IS_LABELLED & has_gap) < error(SCORES, ~IS_LABELLED & has_gap)
    with pytest.raises(ValueError, match="references contains NaN in row 0"):
        combine(SCORES, gappy, y=Y, method="joint")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [1, 2]}, "groups must name a group for each of the 900 rows"),
        ({"groups": np.zeros((N, 2))}, "groups must name"),
        ({"sample_weight": np.ones(3)}, "sample_weight has 3 entries"),
        ({"sample_weight": -np.ones(N)}, "must not be negative"),
        ({"sample_weight": np.full(N, np.inf)}, "sample_weight contains inf"),
        ({"sample_weight": 1.0 * ~IS_LABELLED}, "sample_weight is zero"),
        ({"groups": np.arange(N), "method": "joint"}, "apply to method='auto'"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        combine(SCORES, GOOD, y=Y, **options)


def test_metrics_show_a_gain_that_the_order_cannot():
    scores = GOOD / 2 - 40
    result = combine(scores, y=Y)
    before, after = result.metrics["rmse"]
    assert before == pytest.approx(np.sqrt(error(scores, IS_LABELLED)))
    assert after == pytest.approx(np.sqrt(error(result.scores)), rel=0.2)
    assert f"{before:.2f}" in repr(result)
    assert "another scale" in result.notes[0]
    assert_array_equal(result.validation.rows, np.arange(200))
    assert metrics.mean_absolute_error(result.validation.y, result.validation.after) == pytest.approx(
        result.metrics["mae"][1]
    )


@pytest.mark.parametrize("edges", [[1], [0, 2]])
def test_class_metrics_are_scikit_learns(edges):
    classes, centres = np.digitize(TRUTH, edges), np.linspace(-1, 3, len(edges) + 1)
    result = combine(-((SCORES[:, None] - centres) ** 2), y=np.where(IS_LABELLED, classes, np.nan), X=X)
    found = result.validation
    for place, chances in enumerate([found.before, found.after]):
        squares = ((chances - np.eye(len(centres))[classes[:200]]) ** 2).sum(axis=1).mean()
        expected = {
            "accuracy": metrics.accuracy_score(found.y, chances.argmax(axis=1)),
            "log_loss": metrics.log_loss(found.y, chances),
            "brier": metrics.brier_score_loss(found.y, chances[:, 1]) if len(edges) == 1 else squares,
        }
        assert {name: pair[place] for name, pair in result.metrics.items()} == pytest.approx(expected)


def test_only_a_reference_that_helps_looks_important():
    references = pd.DataFrame({"noise": NOISE, "vendor": GOOD})
    assert "References that helped: vendor 100%" in repr(combine(SCORES, references, y=Y, X=X))
    useless = combine(SCORES, references[["noise"]], y=Y, X=X)
    assert useless.relevance == [0]
    assert "References that helped: none" in repr(useless)


def test_intervals_cover_and_widen_with_the_error(plain):
    low, high = plain.predict_interval(SCORES, X=X).T
    assert ((low < TRUTH) & (high > TRUTH))[~IS_LABELLED].mean() == pytest.approx(0.9, abs=0.05)
    assert (high - low)[X[:, 2] > 1].mean() > 1.3 * (high - low)[X[:, 2] < -1].mean()
    assert (np.diff(plain.predict_interval(SCORES, X=X, coverage=0.5)).ravel() < high - low).all()
    for coverage, message in (1, "between 0 and 1"), (0.999, "at least 999 validated labels"):
        with pytest.raises(ValueError, match=message):
            plain.predict_interval(SCORES, X=X, coverage=coverage)
    with pytest.raises(ValueError, match="no intervals"):
        combine(SCORES, y=np.where(np.arange(N) < 5, TRUTH, np.nan)).predict_interval(SCORES)


def test_all_of_a_result_is_saved(tmp_path):
    scores, y = np.c_[SCORES, 100 + GOOD], np.c_[Y, Y[::-1] * 0 + TRUTH]
    result = combine(scores, y=y, X=X)
    pcfast.save(result, tmp_path / "result")
    loaded = pcfast.load(tmp_path / "result")
    assert repr(loaded) == repr(result)
    assert "Target 1: The scores are on another scale" in loaded.notes[0]
    assert_array_equal(loaded.validation[1].after, result.validation[1].after)
    assert_array_equal(loaded.predict_interval(scores, X=X), result.predict_interval(scores, X=X))
    assert loaded.predict_interval(scores, X=X).shape == (N, 2, 2)


def test_intervals_keep_to_the_labels_bounds():
    counts = np.maximum(TRUTH, 0)
    result = combine(np.maximum(SCORES, 0), y=np.where(IS_LABELLED, counts, np.nan), X=X)
    low, high = result.predict_interval(np.maximum(SCORES, 0), X=X).T
    assert low.min() == 0
    assert ((low <= counts) & (counts <= high))[~IS_LABELLED].mean() > 0.85


def test_the_features_stand_in_for_a_reference_that_fails_later():
    truth = TRUTH + 3 * X[:, 3]
    result = combine(SCORES, GOOD + 3 * X[:, 3], y=np.where(IS_LABELLED, truth, np.nan), X=X)
    improved = result.predict(SCORES, np.full(N, np.nan), X)
    assert np.mean((improved - truth) ** 2) < 0.2 * np.mean((SCORES - truth) ** 2)


@pytest.mark.parametrize("n_groups", [2, 3, 5])
def test_a_few_sites_that_do_not_differ_follow_a_good_reference(n_groups):
    result = combine(SCORES, GOOD, y=Y, groups=np.arange(N) % n_groups)
    assert error(result.scores) < 0.1 * error(SCORES)
    assert result.metrics["rmse"][1] ** 2 < 0.1 * error(SCORES)


def test_a_group_larger_than_the_validation_is_not_judged_alone(monkeypatch):
    monkeypatch.setattr("pcfast.combination.auto.folds.ENOUGH_VALIDATED", 50)
    assert error(combine(SCORES, GOOD, y=Y, groups=np.arange(N) % 3).scores) < 0.1 * error(SCORES)


def test_uneven_weights_count_as_the_few_labels_that_they_are():
    ratios = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        chance = 1 / (1 + np.exp(-3 * rng.normal(size=N)))
        truth, weights = 1.0 * (rng.random(N) < chance), rng.lognormal(0, 3, N)
        y = np.where(np.arange(N) < 50, truth, np.nan)
        found = combine(chance, y=y, sample_weight=weights, task="classification").scores
        ratios.append(np.mean((found - truth) ** 2) / np.mean((chance - truth) ** 2))
    assert max(ratios) < 1.05


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unit", [1e-200, 1e160])
def test_metrics_hold_in_any_unit(plain, unit):
    found = combine(unit * SCORES, y=unit * Y, X=X).metrics["rmse"]
    assert np.divide(found, unit) == pytest.approx(plain.metrics["rmse"], rel=1e-3)
