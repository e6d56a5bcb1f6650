"""`combine` on awkward but honest jobs: long tails, narrow pairs, odd class scores and very few labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import log_loss

from pcfast import combine, kendall_score


def first(truth, count):
    return np.where(np.arange(len(truth)) < count, truth, np.nan)


def rmse(truth, scores):
    return np.sqrt(np.mean((truth - scores) ** 2))


@pytest.mark.parametrize("n_labelled", [0, 1, 3])
@pytest.mark.parametrize("n_rare", [10, 40])
def test_a_rare_group_with_large_accurate_scores_keeps_them(n_labelled, n_rare):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X, is_rare = rng.normal(size=(2000, 5)), np.zeros(2000, dtype=bool)
        is_rare[:n_labelled] = is_rare[-n_rare:] = True
        signal = X[:, 0] + 0.6 * X[:, 1] + 30 * is_rare
        truth, scores = signal + 0.3 * rng.normal(size=(2, 2000))
        truth = truth.round() if seed else truth
        capped = np.minimum(signal, 2.5) + 0.1 * rng.normal(size=2000)  # as a forest would predict
        for references in None, capped:
            result = combine(scores, references, y=first(truth, 100), X=np.c_[X, is_rare], task="regression")
            assert result.scores[is_rare].mean() == pytest.approx(30, rel=0.2)


def test_a_reference_is_followed_along_a_long_tail_but_not_to_infinity():
    rng = np.random.default_rng(1)
    reference = rng.lognormal(size=2000)
    truth, scores = reference * rng.lognormal(0, [[0.05], [0.6]], (2, 2000))
    result = combine(scores, reference, y=first(truth, 100))
    assert result.gain_from_references > 0.2
    top = truth[:100].max()
    far, infinite = result.predict([top, top], [2 * top, 1e9])
    assert far == pytest.approx(2 * top, rel=0.15)
    assert infinite < 5 * top


@pytest.mark.parametrize("places", [5, 30])
def test_pairs_of_neighbours_in_the_ranking_do_no_harm(places):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1000, 5))
        truth = X[:, 0] + X[:, 1]
        scores = truth + 0.3 * X[:, 2] + 0.3 * rng.normal(size=1000)
        lower = rng.integers(1000 - places, size=300)
        pairs = np.argsort(scores)[np.c_[lower, lower + rng.integers(1, places, 300)]]
        pairs = np.take_along_axis(pairs, np.argsort(-truth[pairs], axis=1), axis=1)
        assert kendall_score(truth, combine(scores, pairs=pairs, X=X).scores) > kendall_score(truth, scores)


def test_a_handful_of_labels_never_turns_the_order():
    scores = np.arange(50.0)
    for count in 2, 3, 9:
        assert (np.diff(combine(scores, y=first(-0.01 * scores, count)).scores) > 0).all()


def two_classes(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 8))
    logits = 1.5 * X[:, 0] - 2.5
    return X, logits, 1.0 * (rng.random(1500) < expit(logits))


@pytest.mark.parametrize("points", [lambda logits: 600 + 40 * logits, lambda logits: 100 * expit(logits)])
def test_class_scores_that_never_cross_zero_get_a_threshold(points):
    for seed in range(4):
        _, logits, truth = two_classes(seed)
        result = combine(points(logits), y=first(truth, 60), task="classification")
        assert log_loss(truth, result.scores) < 1.2 * log_loss(truth, expit(logits))
        assert abs(result.gain) < 0.05


def test_calibrated_logits_are_kept():
    _, logits, truth = two_classes(0)
    truth[:2] = 0, 1
    assert_allclose(combine(logits, y=first(truth, 8), task="classification").scores, expit(logits))
    chances = combine(logits, y=first(truth, 60), task="classification").scores
    assert log_loss(truth, chances) < 1.03 * log_loss(truth, expit(logits))


def test_unmarked_training_labels_of_a_rare_class_do_no_harm():
    ratios = []
    for seed in range(4):
        X, _, truth = two_classes(seed)
        forest = RandomForestClassifier(30, min_samples_leaf=3, random_state=0).fit(X[:300], truth[:300])
        chances = forest.predict_proba(X)
        improved = combine(chances, y=first(truth, 300), X=X).scores
        ratios.append(rmse(truth[300:], improved[300:, 1]) / rmse(truth[300:], chances[300:, 1]))
    assert np.mean(ratios) < 1.005


@pytest.mark.parametrize("n_labels", [8, 100])
def test_a_regression_on_two_classes_keeps_its_threshold(n_labels):
    _, logits, truth = two_classes(0)
    truth[:2] = 0, 1
    scores = 1.2 * expit(logits) - 0.05
    result = combine(scores, y=first(truth, n_labels), task="classification")
    assert np.mean((result.scores > 0.5) == truth) > np.mean((scores > 0.5) == truth) - 0.02
    assert abs(result.gain) < 0.05


@pytest.mark.parametrize("n_labels", [8, 40])
def test_masked_logits_and_rounded_probabilities_count_as_clean_ones(n_labels):
    rng = np.random.default_rng(0)
    logits = 3 * rng.normal(size=(300, 10))
    y = first((logits + rng.gumbel(size=logits.shape)).argmax(axis=1), n_labels)
    chances, masked = softmax(logits, axis=1), logits.copy()
    masked[-1, logits[-1].argmin()] = np.finfo(np.float32).min
    logs = np.where(chances < 1e-3, np.finfo(float).min, np.log(chances))
    clean = combine(logits, y=y).scores
    assert ((clean - chances) ** 2).sum(axis=1).mean() < 0.01
    for scores in masked, chances.round(2), logs:
        assert np.abs(combine(scores, y=y).scores - clean).sum(axis=1).mean() < 0.1


def test_an_unknown_class_among_numbered_ones_is_refused():
    scores = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=[1, 2, 3])
    with pytest.raises(ValueError, match="y holds 0 in row 29, which is not a column of scores"):
        combine(scores, y=[*scores.idxmax(axis=1).replace(3, np.nan)[:29], 0])


def test_comparisons_with_one_standard_row_do_no_harm():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(600, 5))
        truth = X[:, 0] + X[:, 1]
        scores = truth + 0.3 * rng.normal(size=600)
        scores[0] += 1.5
        pairs = [(row, 0) if truth[row] > truth[0] else (0, row) for row in range(1, 300)]
        improved = combine(scores, pairs=pairs, X=X).scores
        assert kendall_score(truth, improved) > kendall_score(truth, scores) - 0.002


def test_outputs_that_were_trained_on_the_fresh_labels_are_not_trusted():
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(900, 5))
        truth, scores = X[:, 0] + rng.normal(0, [[1], [0.3]], (2, 900))
        forest = RandomForestRegressor(20, random_state=0).fit(X[:100], truth[:100]).predict(X)
        y, marks = first(truth, 100), np.arange(900)[:, None] < [0, 100]
        unmarked = combine(scores, forest, y=y, X=X)
        assert unmarked.relevance == [0]
        marked = combine(np.c_[scores, forest], y=np.c_[y, y], X=X, trained_on=marks)
        for improved in unmarked.scores, marked.scores[:, 0]:
            assert rmse(truth[100:], improved[100:]) < 1.01 * rmse(truth[100:], scores[100:])
