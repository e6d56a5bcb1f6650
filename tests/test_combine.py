"""`combine` as its users see it: gains on rows without labels, safety, and what the result reports."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, load_digits, make_friedman1
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression

from pcfast import combine, kendall_score
from pcfast.combination.auto import fit, process
from pcfast.combination.joint import fit_joint

TEST = slice(150, None)


def visible(truth, rows):
    y = np.full(truth.shape, np.nan)
    y[rows] = truth[rows]
    return y


def gain(truth, before, after, rows=TEST):
    return kendall_score(truth[rows], after[rows]) - kendall_score(truth[rows], before[rows])


def rmse(truth, scores):
    return np.sqrt(np.mean((truth - scores) ** 2))


def rated(seed, n_rows=600, n_labels=100):
    """Clusters that each have one rating, scores that are noisy, and one good reference among noise."""
    rng = np.random.default_rng(seed)
    cluster = rng.integers(6, size=n_rows)
    truth = cluster.astype(float)
    X = 0.7 * rng.normal(size=(6, 12))[cluster] + rng.normal(size=(n_rows, 12))
    references = rng.normal(size=(n_rows, 8))
    references[:, 2] += truth
    scores = 0.1 * (truth + 1.5 * rng.normal(size=n_rows))
    y = visible(truth, slice(n_labels))
    return SimpleNamespace(truth=truth, X=X, references=references, scores=scores, y=y, rng=rng)


def test_features_alone_improve_ratings():
    job = rated(0)
    result = combine(job.scores, y=job.y, X=job.X)
    assert gain(job.truth, job.scores, result.scores) > 0.08
    assert rmse(job.truth[TEST], result.scores[TEST]) < 1
    assert result.gain_from_references == 0
    assert result.relevance.shape == (0,)


def test_a_good_reference_is_used_and_named():
    job = rated(1)
    result = combine(job.scores, job.references, y=job.y, reference_names=list("abcdefgh"))
    assert gain(job.truth, job.scores, result.scores) > 0.1
    assert result.relevance_by_name["c"] > 0.8
    assert result.relevance.sum() == pytest.approx(1)
    assert result.gain_from_references > 2 * result.gain_stderr
    assert "from references" in repr(result)


def test_a_reference_that_only_explains_the_error_is_used():
    truth, nuisance, noise = np.random.default_rng(0).normal(size=(3, 500))
    scores = truth + nuisance + 0.2 * noise
    assert gain(truth, scores, combine(scores, nuisance, y=visible(truth, slice(80))).scores) > 0.25


@pytest.mark.parametrize("method", ["auto", "diffusion"])
def test_labels_decide_among_charts(method):
    job = rated(2)
    references = np.hstack([job.rng.normal(size=(600, 4)), job.references[:, :4]])
    groups = [("zoo", "identity")] * 4 + [("zoo", "learnt")] * 4
    result = combine(
        job.scores, references, y=job.y, method=method, reference_groups=groups, reference_names=[*"abcd"] * 2
    )
    assert result.chart_weights["zoo", "learnt"] > 0.8
    assert list(result.relevance_by_name) == [*"abcd"]


def test_the_estimate_agrees_with_test_rows():
    errors, stderrs = [], []
    for seed in range(20):
        job = rated(seed)
        result = combine(job.scores, job.references, y=job.y, X=job.X)
        errors.append(result.gain - gain(job.truth, job.scores, result.scores))
        stderrs.append(result.gain_stderr)
    assert abs(np.mean(errors)) < 0.5 * np.mean(stderrs)
    assert 0.5 < np.std(errors) / np.mean(stderrs) < 1.6


@pytest.mark.parametrize("n_labels", [20, 100])
@pytest.mark.parametrize("kind", ["noise", "copy"])
def test_useless_references_do_no_harm(kind, n_labels):
    gains = []
    for seed in range(20):
        job = rated(seed, n_labels=n_labels)
        references = job.rng.normal(size=(600, 20)) if kind == "noise" else job.scores
        gains.append(gain(job.truth, job.scores, combine(job.scores, references, y=job.y).scores))
    assert np.mean(gains) > -0.001


def test_weak_references_that_share_an_error_do_not_outvote_an_accurate_model():
    ratios = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(600, 5))
        scores, truth = X[:, 0], X[:, 0] + 0.4 * rng.normal(size=600)
        references = (scores + 0.6 * rng.normal(size=600))[:, None] + 0.3 * rng.normal(size=(600, 30))
        result = combine(scores, references, y=visible(truth, slice(50)), X=X, task="regression")
        ratios.append((rmse(truth[TEST], result.scores[TEST]) / rmse(truth[TEST], scores[TEST])) ** 2)
    assert np.mean(ratios) < 1.05


def test_regression_error_falls_with_badly_scaled_features():
    X, truth = make_friedman1(900, noise=1, random_state=0)
    X *= np.logspace(-4, 5, 10)
    scores = GradientBoostingRegressor(random_state=0).fit(X[:200], truth[:200]).predict(X)
    trained = np.arange(900) < 200
    fresh = combine(scores, y=visible(truth, slice(200, 300)), X=X)
    told = combine(scores, y=visible(truth, slice(300)), X=X, trained_on=trained)
    errors = [rmse(truth[300:], each[300:]) for each in (scores, fresh.scores, told.scores)]
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.8 * errors[0]
    assert told.gain == pytest.approx(gain(truth, scores, told.scores, slice(300, None)), abs=0.05)


def test_training_labels_do_no_harm_told_or_not():
    X, truth = load_diabetes(return_X_y=True)
    gains = []
    for seed in range(4):
        trained = np.random.default_rng(seed).permutation(len(X)) < 200
        scores = RandomForestRegressor(30, random_state=0).fit(X[trained], truth[trained]).predict(X)
        y = visible(truth, trained)
        untold, told = combine(scores, y=y, X=X), combine(scores, y=y, X=X, trained_on=trained)
        gains.append(gain(truth, scores, untold.scores, ~trained))
        assert rmse(truth[~trained], untold.scores[~trained]) < 1.005 * rmse(
            truth[~trained], scores[~trained]
        )
        assert_allclose(told.scores, scores)
        assert told.gain == 0
    assert np.mean(gains) > -0.001


@pytest.mark.parametrize("n_pairs", [300, None])
def test_pairs_serve_as_labels(n_pairs):
    job = rated(3)
    pairs = job.rng.permutation(np.argwhere(job.truth[:100, None] > job.truth[:100]))[:n_pairs]
    result = combine(job.scores, job.references, pairs=pairs, X=job.X)
    assert gain(job.truth, job.scores, result.scores) > 0.1
    assert result.gain > 0.05
    assert abs(result.scores.mean() - job.scores.mean()) < 0.3 * job.scores.std()


def test_scores_that_point_the_wrong_way_are_turned():
    job = rated(4)
    assert kendall_score(job.truth, combine(-job.scores, y=job.y).scores) > 0.5


def test_columns_serve_as_each_others_references():
    job = rated(5)
    scores = np.column_stack([job.scores, -job.references[:, 2], job.references[:, 0]])
    y = np.column_stack([job.y, visible(-job.truth, slice(50, 140)), np.full(600, np.nan)])
    result = combine(scores, y=y)
    assert gain(job.truth, job.scores, result.scores[:, 0]) > 0.1
    assert result.gain_from_references[0] > 0.1
    assert_allclose(result.scores[:, 2], scores[:, 2])
    assert result.gain.shape == (3,)
    assert_allclose(combine(scores, y=y, n_jobs=2).scores, result.scores, atol=1e-8)


@pytest.mark.parametrize("output", ["predict_proba", "decision_function"])
def test_class_scores_become_more_accurate(output):
    X, classes = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(X))[:900]
    X, classes = X[order], classes[order]
    scores = getattr(LogisticRegression(max_iter=500).fit(X[:60], classes[:60]), output)(X)
    result = combine(scores, y=visible(classes, slice(60, 200)), X=X)
    before, after = (np.mean(each.argmax(axis=1)[200:] == classes[200:]) for each in (scores, result.scores))
    assert after > before + 0.05
    assert_allclose(result.scores.sum(axis=1), 1)
    assert result.metric == "accuracy"
    assert result.gain == pytest.approx(after - before, abs=3 * result.gain_stderr)


def test_one_column_scores_the_second_of_two_classes():
    job = rated(6)
    truth = job.truth > 2
    result = combine(job.scores - 0.25, job.references, y=visible(truth, slice(100)), task="classification")
    assert np.mean((result.scores > 0.5) == truth) > np.mean((job.scores > 0.25) == truth) + 0.04


@pytest.mark.parametrize("method", ["auto", "joint", "diffusion"])
def test_new_rows_need_no_refit(method):
    job = rated(7, n_rows=900)
    inputs = (job.scores, job.references, job.X)
    result = combine(job.scores[:500], job.references[:500], y=job.y[:500], X=job.X[:500], method=method)
    predicted = pickle.loads(pickle.dumps(result)).predict(*inputs)
    assert_allclose(predicted[:500], result.scores, atol=1e-4)
    assert_allclose(result.predict(*(each[700:701] for each in inputs)), predicted[700], atol=1e-3)
    assert gain(job.truth, job.scores, predicted, slice(500, None)) > 0.03


def test_explicit_settings_need_no_labels():
    job, settings = rated(8), {"strength": 1, "noise": 1, "n_steps": 2, "relevance": np.ones(8)}
    result = combine(job.scores, job.references, method="joint", settings=settings)
    assert_allclose(result.scores, fit_joint(job.scores, job.references, **settings).scores, atol=1e-8)
    assert np.isnan(result.gain)


def test_more_rows_and_labels_than_any_subsample(monkeypatch):
    monkeypatch.setattr(fit, "POOL_ROWS", 400)
    monkeypatch.setattr(fit, "MAX_LABELS", 900)
    monkeypatch.setattr(process, "MAX_EXACT", 300)
    job = rated(9, n_rows=5000, n_labels=1500)
    result = combine(job.scores, job.references, y=job.y, X=job.X, n_threads=1)
    measured = gain(job.truth, job.scores, result.scores, slice(1500, None))
    assert measured > 0.15
    assert result.gain == pytest.approx(measured, abs=3 * result.gain_stderr)
    assert_array_equal(
        combine(job.scores, job.references, y=job.y, X=job.X, n_threads=1).scores, result.scores
    )
    assert_allclose(combine(job.scores, job.references, y=job.y, X=job.X, n_threads=3).scores, result.scores)


def test_an_excellent_reference_with_long_tails_takes_over():
    rng = np.random.default_rng(0)
    truth, references = np.exp(rng.normal(size=800)), rng.normal(size=(800, 20))
    references[:, 0] = truth * (1 + 0.05 * rng.normal(size=800))
    result = combine(truth + 1.5 * rng.normal(size=800), references, y=visible(truth, slice(100)))
    assert kendall_score(truth, result.scores) > 0.92


def test_rare_scores_outside_the_pool_are_kept(monkeypatch):
    monkeypatch.setattr(fit, "POOL_ROWS", 50)
    scores = np.zeros(5000)
    scores[[1000, 2000]] = 1, 2
    result = combine(scores, y=visible(np.arange(5000) % 2, slice(40)))
    assert result.scores[2000] > result.scores[1000] > result.scores[3000]


def test_a_few_positives_among_many_labels_do_no_harm():
    gains = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(900, 6))
        chance = 1 / (1 + np.exp(4.5 - 1.5 * X[:, 0]))
        y = visible(1.0 * (rng.random(900) < chance), slice(150))
        y[0] = 1
        scores = chance * rng.lognormal(0, 0.7, 900)
        gains.append(gain(chance, scores, combine(scores, y=y, X=X).scores))
    assert np.mean(gains) > -0.002


def test_unmarked_training_labels_do_not_make_class_scores_overconfident():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 6))
    classes = np.digitize(X[:, 0] + X[:, 1] + rng.normal(size=700), [-1, 0, 1])
    forest = RandomForestClassifier(20, min_samples_leaf=3, random_state=0).fit(X[:200], classes[:200])
    chances = forest.predict_proba(X)
    assert forest.score(X[:200], classes[:200]) < 1
    improved = combine(chances, y=visible(classes, slice(200)), X=X).scores
    before, after = (((each - np.eye(4)[classes])[200:] ** 2).mean() for each in (chances, improved))
    assert after <= 1.01 * before


def few_level_job(seed, kind):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(700, 6))
    signal = 0.8 * X[:, 0] + 0.5 * X[:, 1] * X[:, 2] - 0.4 * X[:, 3]
    truth = rng.poisson(np.exp(0.8 * signal)) if kind == "counts" else signal + rng.normal(size=700) > 0.5
    return X, signal, truth.astype(float)


@pytest.mark.parametrize("with_X", [True, False])
@pytest.mark.parametrize("kind", ["counts", "binary"])
def test_unmarked_training_labels_of_few_levels_do_no_harm(kind, with_X):
    gains, ratios, test = [], [], slice(200, None)
    for seed in range(3):
        X, _, truth = few_level_job(seed, kind)
        forest = RandomForestRegressor(15, min_samples_leaf=3, random_state=0).fit(X[:200], truth[:200])
        scores = forest.predict(X)
        improved = combine(scores, y=visible(truth, slice(200)), X=X if with_X else None).scores
        gains.append(gain(truth, scores, improved, test))
        ratios.append(rmse(truth[test], improved[test]) / rmse(truth[test], scores[test]))
    assert np.mean(gains) > -0.001
    assert np.mean(ratios) < 1.005


@pytest.mark.parametrize("kind", ["counts", "binary"])
def test_predictions_stay_in_the_range_of_counts_and_binary_labels(kind):
    X, signal, truth = few_level_job(0, kind)
    y = visible(truth, slice(200))
    bounded = combine(50 * signal, y=y, X=X).scores
    free = combine(50 * signal, y=y + 0.5, X=X).scores - 0.5
    assert free.min() < 0 < bounded.min()
    assert (bounded.max() < 1) == (kind == "binary")
    assert (np.argsort(bounded) == np.argsort(free)).all()
    inside = (free > 0.01) & (free < 0.99)
    assert_allclose(bounded[inside], free[inside], atol=1e-6)
