"""`combine` on the labels that people really have: picked unfairly, repeated, leaked, wild or very few."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.datasets import load_diabetes, load_digits
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

from pcfast import combine, kendall_score


def deployed(seed, link=lambda signal: 10 + signal, n_rows=800):
    """A small forest that was trained on 100 other rows, and has learnt only a part of the signal."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows + 100, 6))
    truth = link(X[:, :4] @ [0.6, 0.5, -0.4, 0.3] + 0.5 * np.sin(2 * X[:, 4]) + 0.3 * rng.normal(size=len(X)))
    scores = RandomForestRegressor(15, random_state=0).fit(X[:100], truth[:100]).predict(X[100:])
    return SimpleNamespace(X=X[100:], truth=truth[100:], scores=scores, rng=rng)


def improve(job, rows, references=None, **options):
    """The result, and the squared error on the other rows after over before."""
    y = np.full(len(job.truth), np.nan)
    y[rows] = job.truth[rows]
    result = combine(job.scores, references, **{"y": y, "X": job.X} | options)
    after, before = (np.mean((each - job.truth)[np.isnan(y)] ** 2) for each in (result.scores, job.scores))
    return result, after / before


def test_fair_labels_gain_and_need_no_note():
    for seed in range(5):
        result, ratio = improve(deployed(seed), slice(100))
        assert (ratio < 0.7, result.notes) == (True, ())


@pytest.mark.parametrize("n_noise_columns", [0, 10])
def test_labels_from_the_start_of_a_series_change_nothing_later(n_noise_columns):
    rng, day = np.random.default_rng(0), np.arange(1500)
    season, X = 20 + 10 * np.sin(day / 58), np.c_[rng.normal(size=(1500, n_noise_columns)), day]
    job = SimpleNamespace(scores=season, truth=season + lfilter([1], [1, -0.9], rng.normal(size=1500)), X=X)
    result, ratio = improve(job, slice(100))
    assert ratio <= 1.05
    assert result.gain == 0
    assert f"column {n_noise_columns} of X beyond the labelled range" in repr(result).replace("\n       ", "")


@pytest.mark.parametrize(
    "key",
    [lambda job: job.truth, lambda job: -job.scores, lambda job: job.X[:, 0]],
    ids=["lowest labels", "highest scores", "sorted table"],
)
def test_labels_from_one_end_do_no_harm(key):
    for job in map(deployed, range(4)):
        result, ratio = improve(job, np.argsort(key(job))[:80])
        assert ratio <= 1.05
        assert result.notes


def test_labels_on_the_worst_misses_do_no_harm():
    for seed in range(4):
        job = deployed(seed, lambda signal: np.exp(4 + signal))
        assert improve(job, np.argsort(-np.abs(job.truth - job.scores))[:80])[1] <= 1.05


def test_a_change_is_made_where_the_labels_are_and_fades_beyond():
    job = deployed(0)
    job.truth += 1
    is_covered = job.X[:, 5] < 0.3
    result, _ = improve(job, np.flatnonzero(is_covered)[:100])
    assert np.mean((result.scores - job.truth)[is_covered] ** 2) < 0.4
    assert_allclose(result.scores[job.X[:, 5] > 0.5], job.scores[job.X[:, 5] > 0.5])


@pytest.mark.parametrize("is_declared", [False, True])
def test_repeated_subjects_are_validated_together(is_declared):
    X, truth = load_diabetes(return_X_y=True)
    X, subject, found = X / X.std(axis=0), np.repeat(np.arange(250), 5), []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        train, rows = np.split(rng.permutation(len(X)), [100])
        copies = X[rows[subject]] + 0.1 * rng.normal(size=(1250, 10))
        scores = Ridge().fit(X[train], truth[train]).predict(copies)
        job = SimpleNamespace(X=copies, truth=truth[rows[subject]], scores=scores)
        result, ratio = improve(job, slice(100), groups=subject if is_declared else None)
        before, after = (kendall_score(job.truth[100:], each[100:]) for each in (scores, result.scores))
        found.append((ratio, result.gain - (after - before)))
        assert any("repeated subjects" in note for note in result.notes) != is_declared
    ratio, optimism = np.mean(found, axis=0)
    assert ratio <= 1.03
    assert abs(optimism) <= 0.05


def test_copies_gain_what_their_originals_do():
    job, copies = deployed(1), np.repeat(np.arange(800), 3)
    repeated = SimpleNamespace(X=job.X[copies], truth=job.truth[copies], scores=job.scores[copies])
    assert improve(repeated, slice(300))[1] == pytest.approx(improve(job, slice(100))[1], abs=0.08)


@pytest.mark.parametrize("model", [Ridge(), GradientBoostingRegressor(n_estimators=60, random_state=0)])
def test_a_reference_that_saw_the_labels_is_set_aside(model):
    found = []
    for job in map(deployed, range(6)):
        job.X = np.c_[job.X, job.rng.normal(size=(800, 120))]
        leaky = model.fit(job.X[:100], job.truth[:100]).predict(job.X)
        result, ratio = improve(job, slice(100), leaky, reference_names=["vendor"])
        found.append((ratio, "set aside: vendor" in " ".join(result.notes)))
    ratio, named = np.mean(found, axis=0)
    assert ratio <= 1.1
    assert named > 0.5


def test_a_class_without_labels_keeps_its_recall():
    X, digit = load_digits(return_X_y=True)
    losses = []
    for seed in range(5):
        train, rows = np.split(np.random.default_rng(seed).permutation(len(X))[:1100], [150])
        chances = (
            RandomForestClassifier(30, random_state=0).fit(X[train], digit[train]).predict_proba(X[rows])
        )
        is_missing = digit[rows] == 2 * seed
        y = np.where(~is_missing & (np.cumsum(~is_missing) <= 100), digit[rows], np.nan)
        before, after = (
            each.argmax(axis=1) == digit[rows] for each in (chances, combine(chances, y=y, X=X[rows]).scores)
        )
        losses.append(before[is_missing].mean() - after[is_missing].mean())
        assert after[~is_missing].mean() > before[~is_missing].mean()
    assert np.mean(losses) <= 0.1


@pytest.mark.parametrize("sentinel", [-999, 9999])
def test_sentinel_labels_are_set_aside_and_named(sentinel):
    job = deployed(0)
    y = np.where(np.arange(800) < 100, job.truth, np.nan)
    y[[4, 17, 60]] = sentinel
    result = combine(job.scores, y=y, X=job.X)
    assert_allclose(
        result.scores, combine(job.scores, y=np.where(y == sentinel, np.nan, y), X=job.X).scores, atol=0.02
    )
    assert "4, 17 and 60" in result.notes[0]


def test_prices_stay_positive_and_rates_between_0_and_1():
    for seed in range(3):
        job = deployed(seed, lambda signal: np.exp(4 + 1.3 * signal))
        prices, cheap = improve(job, slice(200))[0].scores, job.truth < np.quantile(job.truth, 0.2)
        assert prices.min() > 0
        assert np.abs(prices / job.truth - 1)[cheap].mean() < np.abs(job.scores / job.truth - 1)[cheap].mean()
        rates = improve(deployed(seed, lambda signal: expit(3 * signal)), slice(100))[0].scores
        assert 0 < rates.min() < rates.max() < 1


@pytest.mark.parametrize("n_labels", [15, 30])
def test_a_few_labels_follow_an_excellent_reference(n_labels):
    shares = []
    for job in map(deployed, range(8)):
        reference = job.truth + 0.1 * job.truth.std() * job.rng.normal(size=800)
        improved = improve(job, slice(n_labels), reference)[0].scores
        before, after, best = (kendall_score(job.truth, each) for each in (job.scores, improved, reference))
        shares.append((after - before) / (best - before))
    assert np.mean(shares) >= 0.9


def test_long_tails_follow_a_far_better_reference():
    ratios = []
    for seed in range(6):
        job = deployed(seed, lambda signal: np.exp(4 + signal), 1500)
        reference = job.truth * job.rng.lognormal(0, 0.25, 1500)
        own = np.mean((reference - job.truth)[200:] ** 2) / np.mean((job.scores - job.truth)[200:] ** 2)
        ratios.append(improve(job, slice(200), reference)[1] / own)
    assert np.mean(ratios) < 1.25


@pytest.mark.parametrize("last", [[0, 0, 1.00001], [-0.00001, 0, 1]])
def test_a_probability_just_outside_is_read_as_its_bound(last):
    chances = [[0.98, 0.01, 0.01], [0.1, 0.8, 0.1]]
    assert_allclose(combine([*chances, last], y=[0, 1, np.nan]).scores, [*chances, [0, 0, 1]], atol=1e-9)


@pytest.mark.parametrize("factor", [8, 1 / 8])
def test_miscalibrated_probabilities_do_as_well_as_their_logits(factor):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2.7, 3000)
    truth = rng.random(3000) < expit(logits)
    improved = combine(
        expit(factor * logits), y=np.where(np.arange(3000) < 500, truth, np.nan), task="classification"
    )
    assert log_loss(truth, improved.scores) < 1.04 * log_loss(truth, expit(logits))


@pytest.mark.parametrize("link", [expit, lambda logits: logits])
def test_labels_of_one_class_give_the_initial_probabilities(link):
    logits = np.random.default_rng(0).normal(-3, 2, 300)
    result = combine(link(logits), y=np.where(np.arange(300) < 20, 0, np.nan), task="classification")
    assert_allclose(result.scores, expit(logits))
    assert (result.gain, result.gain_stderr) == (0, 0)
    assert "All labels are the same" in repr(result)


@pytest.mark.parametrize("shape", [(60,), (60, 2), (60, 3)])
def test_constant_class_scores_learn_from_a_reference(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4))
    truth, chance = 1.0 * (X[:, 0] > 0), 1 / (1 + np.exp(-4 * X[:, 0]))
    references = np.column_stack([1 - chance, chance, 0 * chance])
    found = combine(np.zeros(shape), references, y=truth, X=X, task="classification").scores
    assert np.mean((found.reshape(60, -1)[:, min(len(shape) - 1, 1)] > 0.5) == truth) > 0.9


@pytest.mark.parametrize("with_other", [False, True])
def test_an_excellent_classifiers_votes_are_followed(with_other):
    rng = np.random.default_rng(0)
    truth = rng.integers(10, size=700)
    scores = 1.5 * np.eye(10)[truth] + rng.normal(size=(700, 10))
    # As from one-against-one votes: the right class leads by one, and the order of the rest is chance.
    votes = np.argsort(np.argsort(np.eye(10)[truth] + rng.random((700, 10))))
    references = np.column_stack([rng.normal(size=(700, int(with_other))), votes])
    names = [*[("own", "other", 0)][:with_other], *(("own", "svm", k) for k in range(10))]
    y = np.where(np.arange(700) < 100, truth, np.nan)
    found = combine(scores, references, y=y, reference_names=names).scores
    assert np.mean(found.argmax(axis=1) == truth) > 0.97


@pytest.mark.parametrize("n_others", [0, 1])
def test_a_classifier_that_saw_the_labels_is_set_aside(n_others):
    X, truth = load_digits(return_X_y=True)
    X, truth = (each[np.random.default_rng(0).permutation(len(X))[:800]] for each in (X, truth))
    scores, leaky = (
        RandomForestClassifier(30, random_state=0).fit(X[rows], truth[rows]).predict_proba(X[:700])
        for rows in (slice(700, None), slice(100))
    )
    X, truth, y = X[:700], truth[:700], np.where(np.arange(700) < 100, truth[:700], np.nan)
    alone, result = (
        combine(scores, y=y, X=X),
        combine(scores, np.c_[leaky, X[:, 20 : 20 + n_others]], y=y, X=X),
    )
    assert "set aside" in result.notes[0]
    assert log_loss(truth[100:], result.scores[100:]) < 1.2 * log_loss(truth[100:], alone.scores[100:])


def test_weak_scores_in_small_units_are_put_on_the_labels_scale():
    rng = np.random.default_rng(0)
    chance = expit(2 * rng.normal(size=600) - 1)
    job = SimpleNamespace(X=None, scores=chance, truth=(rng.random(600) < chance) * rng.gamma(4, 25, 600))
    result, _ = improve(job, slice(20), task="regression")
    assert "another scale" in result.notes[0]
    assert np.mean((result.scores - job.truth) ** 2) < job.truth.var()
