"""The paper's combinations against their equations, written out densely."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.stats import entropy, multivariate_normal, zscore

from pcfast import kendall_score
from pcfast.combination.diffusion import fit_diffusion
from pcfast.combination.joint import fit_joint, joint_step
from pcfast.combination.joint_space import secular_gains
from pcfast.combination.joint_tuning import Judge
from pcfast.combination.relevance import RelevanceLoss, fit_relevance

JOINT = {"strength": 2.0, "noise": 0.1, "n_steps": 3}
DIFFUSION = {"strength": 0.7, "width": 1.5, "n_steps": 3}
METHODS = pytest.mark.parametrize("fit", [fit_joint, fit_diffusion])
FIXED = pytest.mark.parametrize(("fit", "options"), [(fit_joint, JOINT), (fit_diffusion, DIFFUSION)])


def problem(n=150, n_references=6, seed=0):
    """Noisy scores, references of which the first two explain the truth, and the truth."""
    rng = np.random.default_rng(seed)
    references = rng.normal(size=(n, n_references))
    truth = references[:, 0] + np.tanh(2 * references[:, 1])
    return 5 + 3 * (truth + rng.normal(size=n)), references, truth


def hide(truth, n_labels):
    return np.where(np.arange(len(truth)) < n_labels, truth, np.nan)


def kernel(references, relevance):
    stretched = zscore(references) * np.sqrt(relevance)
    return np.exp(-cdist(stretched, stretched, "sqeuclidean"))


def iterate(scores, n_steps, step):
    f = zscore(scores) / np.sqrt(len(scores))
    for _ in range(n_steps):
        new = step(f)
        f = new * np.sign(new @ f) / np.linalg.norm(new)
    return scores.mean() + scores.std() * np.sqrt(len(f)) * f


def top_eigenvector(matrix):
    return np.linalg.eigh(matrix)[1][:, -1]


def dense_joint(scores, H, strength, noise, n_steps):
    smoother, C = np.linalg.solve(H + noise * np.eye(len(H)), H), np.eye(len(H)) - 1 / len(H)
    S = C @ (2 * smoother - smoother @ smoother) @ C
    return iterate(scores, n_steps, lambda f: top_eigenvector(np.outer(f, f) + strength * S))


@pytest.mark.parametrize("strength", [1e-3, 1.0, 30.0])
@pytest.mark.parametrize("noise", [0.01, 10.0])
def test_equals_the_dense_solution(strength, noise):
    scores, references, _ = problem()
    relevance, options = np.linspace(0.05, 0.4, 6), {"strength": strength, "noise": noise, "n_steps": 4}
    fitted = fit_joint(scores, references, relevance=relevance, **options)
    assert_allclose(fitted.scores, dense_joint(scores, kernel(references, relevance), **options), atol=1e-7)


def test_equals_the_supplements_301_by_301_problem():
    scores, references, _ = problem(n=599, n_references=10)
    relevance = np.linspace(0.1, 0.3, 10)  # narrow enough for the explicit inverse below to be accurate
    H_gb = kernel(references, relevance)[:, ::2]
    H_bb = H_gb[::2]
    P = np.linalg.inv(H_gb.T @ H_gb + JOINT["noise"] * H_bb)
    block = (H_gb - H_gb.mean(axis=0)) @ np.linalg.cholesky(2 * P - P @ H_gb.T @ H_gb @ P)

    def step(f):
        Y = np.column_stack([f, np.sqrt(JOINT["strength"]) * block])
        assert Y.shape[1] == 301
        return Y @ top_eigenvector(Y.T @ Y)

    improved = fit_joint(scores, references, relevance=relevance, **JOINT).scores
    assert_allclose(improved, iterate(scores, JOINT["n_steps"], step), atol=1e-7)
    assert_allclose(improved, dense_joint(scores, H_gb @ np.linalg.solve(H_bb, H_gb.T), **JOINT), atol=1e-7)
    stepped = scores
    for _ in range(JOINT["n_steps"]):
        stepped = joint_step(stepped, references, relevance, strength=JOINT["strength"], noise=JOINT["noise"])
    assert_allclose(stepped, improved, atol=1e-9)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 30), st.floats(-6, 4), st.floats(0, 12))
def test_secular_equation_finds_the_top_eigenvector(seed, size, log_scale, decades):
    rng = np.random.default_rng(seed)
    vector = rng.normal(size=size) * 10 ** -rng.uniform(0, decades, size)
    vector /= np.linalg.norm(vector)
    diagonal = rng.integers(0, 8, size) * 10**log_scale
    matrix = np.outer(vector, vector) + np.diag(diagonal)
    found, top = vector * secular_gains(vector[None], diagonal[None])[0], np.linalg.eigvalsh(matrix)[-1]
    assert np.linalg.norm(found) == pytest.approx(1, abs=1e-12)
    assert_allclose(matrix @ found, top * found, atol=1e-12 * top)


def test_diffusion_equals_the_dense_solution():
    scores, references, _ = problem()
    G = zscore(references) / np.sqrt(len(scores))

    def step(f):
        weights = np.exp(-((f[:, None] - G) ** 2).sum(axis=0) / DIFFUSION["width"])
        return top_eigenvector(np.outer(f, f) + DIFFUSION["strength"] * (G * weights) @ G.T)

    assert_allclose(
        fit_diffusion(scores, references, **DIFFUSION).scores, iterate(scores, 3, step), atol=1e-10
    )


def test_relevance_loss_is_the_gaussian_likelihood_with_its_gradient():
    scores, references, _ = problem(n=39)
    f, loss = zscore(scores), RelevanceLoss(zscore(scores), zscore(references), 20, 7.0, 1)

    def dense(parameters):
        K = kernel(references, np.exp(parameters[:-1]))[:, ::2]
        covariance = K @ np.linalg.solve(K[::2] + 1e-6 * np.eye(20), K.T) + np.exp(parameters[-1]) * np.eye(
            39
        )
        amplitude = f @ np.linalg.solve(covariance, f) / 39
        likelihood = multivariate_normal(cov=amplitude * covariance).logpdf(f)
        return -(likelihood + 7.0 * entropy(np.exp(parameters[:-1]))) / 39

    first, second = np.random.default_rng(0).normal(-2, 1, size=(2, 7))
    assert loss(first)[0] - loss(second)[0] == pytest.approx(dense(first) - dense(second), abs=1e-10)
    assert_allclose(loss(first)[1], approx_fprime(first, dense, 1e-7), atol=1e-6)


def test_relevance_finds_the_useful_references_and_entropy_evens_it():
    scores, references, _ = problem(n=400)
    references[:, 5] = 0.1
    plain, even = (fit_relevance(scores, references, entropy_weight=w, n_landmarks=60) for w in (0, 100))
    assert plain[:2].sum() > 0.9 * plain.sum()
    assert even[:2].min() > even[2:].max()
    assert entropy(even) > entropy(plain) + 0.5
    assert plain[5] == even[5] == 0


@METHODS
@pytest.mark.parametrize("labels", ["y", "pairs"])
def test_tuning_improves_unlabelled_rows(fit, labels):
    scores, references, truth = problem(n=300)
    given_labels = {"y": hide(truth, 80), "pairs": np.argwhere(truth[:80, None] > truth[:80])}
    fitted = fit(scores, references, **{labels: given_labels[labels]})
    gain = kendall_score(truth[80:], fitted.scores[80:]) - kendall_score(truth[80:], scores[80:])
    assert gain > 0.15
    assert abs(fitted.gain - gain) < 3 * fitted.gain_stderr
    assert (fitted.scores.mean(), fitted.scores.std()) == pytest.approx((scores.mean(), scores.std()))
    assert_allclose(fit(scores, references, **fitted.settings).scores, fitted.scores, atol=1e-8)


@METHODS
def test_perfect_scores_are_left_alone(fit):
    _, references, truth = problem()
    fitted = fit(truth, references, y=hide(truth, 50))
    assert fitted.settings == {"n_steps": 0}
    assert_array_equal(fitted.scores, truth)
    assert_array_equal(fitted.model.predict(truth, references), truth)


@FIXED
def test_the_model_scores_rows_on_their_own(fit, options):
    scores, references, _ = problem()
    fitted = fit(scores, references, **options)
    assert_allclose(fitted.model.predict(scores[7:9], references[7:9]), fitted.scores[7:9], atol=1e-7)
    with pytest.raises(ValueError, match="references has 2 columns, but the fit had 6"):
        fitted.model.predict(scores, references[:, :2])


@FIXED
@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_units_offsets_and_row_order_do_not_matter(fit, options, unit):
    scores, references, _ = problem()
    moved = fit((scores[::-1] + 1e3) * unit, (references[::-1] - 1e3) / unit * np.arange(1, 7), **options)
    assert_allclose(moved.scores[::-1] / unit - 1e3, fit(scores, references, **options).scores, atol=1e-5)


@FIXED
def test_degenerate_inputs(fit, options):
    scores, references, _ = problem(n=40)
    assert_allclose(fit(scores, np.full((40, 3), 0.1), **options).scores, scores)
    assert_allclose(fit(np.full(40, 0.1), references, **options).scores, 0.1)
    assert_allclose(fit([2.0], [[1.0]], **options).scores, 2.0)
    assert_allclose(fit([1.0, 2.0], [[5.0], [3.0]], **options).scores, [1, 2])
    repeated = fit(np.tile(scores, 3), np.tile(references, (3, 20)), **options).scores.reshape(3, 40)
    assert_allclose(repeated, repeated[::-1])
    assert repeated.std() == pytest.approx(scores.std())
    assert kendall_score(scores, fit(scores, scores, **options).scores) > 0.99


def test_the_choice_is_the_highest_lower_bound():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=300)
    candidates = (
        truth[:, None] + rng.normal(size=(300, 1)) + rng.normal(size=(300, 120)) * np.linspace(0, 0.2, 120)
    )
    judge, order = Judge.from_labels(None, 300, truth, None), np.sign(truth[:, None] - truth)
    agreement = np.array([(order * np.sign(c[:, None] - c)).sum(axis=1) for c in candidates.T]) / 299
    changes = agreement - agreement[0]
    bounds = [changes.mean(axis=1) - k * 2 * changes.std(axis=1) / np.sqrt(300) for k in (0, 1.5, 10)]
    chosen = [judge.choose(candidates, k)[0] for k in (0, 1.5, 10)]
    assert chosen == [bound.argmax() for bound in bounds]
    assert chosen[0] != chosen[2] == 0


def test_many_labels_are_judged_on_a_sample_of_pairs():
    rng = np.random.default_rng(0)
    ratings = rng.choice(3, 20_000, p=[0.001, 0.009, 0.99])
    judge = Judge.from_labels(None, len(ratings), ratings, None)
    higher, lower = judge.rows[judge.pairs.T]
    scores = ratings + rng.normal(size=len(ratings))
    assert len(higher) == 8 * len(ratings)
    assert (ratings[higher] > ratings[lower]).all()
    assert np.sign(scores[higher] - scores[lower]).mean() == pytest.approx(
        kendall_score(ratings, scores), abs=0.01
    )


@FIXED
def test_the_model_matches_pandas_columns(fit, options):
    scores, references, _ = problem()
    frame = pd.DataFrame(references, columns=list("abcdef"))
    fitted = fit(scores, frame, **options)
    assert_array_equal(fitted.model.predict(scores, frame[list("fedcba")]), fitted.scores)


def test_pandas_labels_are_matched():
    scores, references, truth = problem()
    y, relevance = hide(truth, 50), np.arange(1.0, 7.0)
    labelled = fit_joint(
        pd.Series(scores),
        pd.DataFrame(references)[::-1],
        y=pd.Series(y)[::-1],
        relevance=pd.Series(relevance)[::-1],
    )
    assert_array_equal(labelled.scores, fit_joint(scores, references, y=y, relevance=relevance).scores)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"Give labels \(y or pairs\).*strength, noise, n_steps"),
        ({"y": np.full(150, np.nan)}, "two different labels"),
        ({"y": np.ones(150)}, "two different labels"),
        ({"y": np.ones(3)}, "y has 3 entries"),
        ({"pairs": [[0, 150]]}, "pairs must hold row positions"),
        ({**JOINT, "noise": 0}, "noise must be"),
        ({**JOINT, "strength": []}, "strength is empty"),
        ({**JOINT, "n_steps": 1.5}, "n_steps must be a whole number"),
        ({**JOINT, "n_steps": 10**9}, "n_steps is limited"),
        ({**JOINT, "relevance": -np.ones(6)}, "relevance must not be negative"),
        ({**JOINT, "relevance": np.ones(5)}, "relevance has 5 entries"),
        ({"pairs": [[0, 1]], "noise": range(1, 1000)}, "grid .* is limited"),
    ],
)
def test_bad_input(options, message):
    scores, references, _ = problem()
    with pytest.raises(ValueError, match=message):
        fit_joint(scores, references, **options)
