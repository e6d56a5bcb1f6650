"""The default combination's numerics against plain refits and general optimisers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax

import pcfast
from pcfast.combination.encoding import Scaler, principal_axes
from pcfast.combination.evidence import PairJudge, standard_error, weigh_candidates
from pcfast.combination.labels import Labels
from pcfast.combination.smoothing import GaussianProcess, match_columns, select_columns
from pcfast.combination.stacking import LINEAR_LASSO, LOGIT_LASSO, RIDGE, stack_linear, stack_logits
from pcfast.combination.views import Graph


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("shape", [(25, 8), (12, 30)])
def test_leave_one_out_equals_refitting(rng, shape):
    features, response = rng.normal(size=shape), rng.normal(size=(shape[0], 3))
    fit = GaussianProcess(features, 10).fit([response], noise=0.7)[0]
    centred = response - response.mean(axis=0)

    def ridge(rows):
        part = features[rows]
        return np.linalg.solve(part.T @ part + 0.7 * np.eye(shape[1]), part.T @ centred[rows])

    refits = [features[row] @ ridge(np.arange(shape[0]) != row) for row in range(10)]
    assert_allclose(fit.held_out - fit.intercept, refits, atol=1e-10)
    assert_allclose(fit.coefficients, ridge(slice(None)), atol=1e-10)


def test_noise_level_follows_the_response(rng):
    features = rng.normal(size=(200, 20)) / np.sqrt(20)
    clean, noise = features @ rng.normal(size=(20, 1)), rng.normal(size=(200, 1))
    fits = GaussianProcess(features, 200).fit([clean, noise])
    assert np.std(fits[0].held_out - clean) < 0.05
    assert np.std(fits[1].held_out) < 0.2


def test_selection_finds_the_columns_that_matter(rng):
    design, own = rng.normal(size=(150, 300)), rng.normal(size=(150, 1))
    design[:, 7] += own[:, 0]
    response = 2 * (design[:, [7]] - own) - design[:, [40]] + 0.3 * rng.normal(size=(150, 1))
    fit = select_columns(design, response, own, 150)
    assert_allclose(fit.coefficients[[7, 40], 0], [2, -1], atol=0.1)
    assert np.abs(np.delete(fit.coefficients, [7, 40])).max() < 0.05
    fitted = design @ fit.coefficients + own * fit.own + fit.intercept
    assert_allclose(np.c_[own, np.ones(150)].T @ fitted, 0, atol=1e-9)


def test_selection_earns_nothing_from_noise(rng):
    response = rng.normal(size=(60, 40))
    fit = select_columns(rng.normal(size=(60, 500)), response, np.zeros_like(response), 60)
    assert np.mean((response - response.mean(axis=0) - fit.held_out) ** 2) > response.var(axis=0).mean()


def test_levels_are_matched_to_the_columns_that_detect_them(rng):
    outcome, design = np.eye(3)[rng.integers(3, size=90)], rng.normal(size=(90, 30))
    design[:, [5, 9, 2]] += outcome * [2, -2, 2]
    fit = match_columns(design, outcome, 90)
    assert_allclose(fit.coefficients[[5, 9, 2]], np.diag([1, -1, 1]), atol=0.02)
    assert np.mean(fit.held_out.argmax(axis=1) == outcome.argmax(axis=1)) > 0.75


def test_linear_stack_minimises_its_objective(rng):
    steps = rng.normal(size=(80, 4))
    residual = steps @ [0.5, -0.5, 0.2, 0] + rng.normal(size=80)
    weights, held_out = stack_linear(list(steps.T), residual)
    noise = np.std(residual - steps @ weights)
    design, target = steps / noise, residual / noise

    def objective(w):
        prior = RIDGE * w @ w / 2 + LINEAR_LASSO * np.linalg.norm(design, axis=0) @ w
        return np.sum((design @ w - target) ** 2) / 2 + prior

    assert_allclose(weights, minimize(objective, np.ones(4), bounds=[(0, None)] * 4, tol=1e-12).x, atol=1e-5)
    assert weights[1] == 0
    assert np.var(residual - steps @ weights) < np.var(residual - held_out) < np.var(residual)


def test_logit_stack_minimises_its_objective(rng):
    outcome = np.eye(3)[rng.integers(3, size=120)]
    initial, *votes = (strength * outcome + rng.normal(size=(120, 3)) for strength in (1, 1.5, -1))
    sizes = np.array([np.std(vote - vote.mean(axis=1, keepdims=True)) + 0.02 for vote in votes])

    def objective(w):
        logits = w[0] * initial + np.tensordot(w[1:] / sizes, votes, 1)
        prior = RIDGE * ((w[0] - 1) ** 2 / 2 + w[1:] @ w[1:]) / 2 + LOGIT_LASSO * w[1:].sum()
        return prior - np.sum(outcome * log_softmax(logits, axis=1))

    best = minimize(objective, np.ones(3), bounds=[(0, None)] * 3, tol=1e-12).x
    first, weights, held_out = stack_logits(initial, votes, 0.0, outcome)
    assert_allclose([first, *weights * sizes], best, atol=2e-3)
    assert_allclose(held_out.sum(axis=1), 1)


@pytest.mark.parametrize(("n_rows", "tolerance"), [(60, 1e-12), (3000, 0.01)])
def test_row_shares_average_to_kendall_score(rng, n_rows, tolerance):
    truth = rng.integers(5, size=n_rows).astype(float)
    scores = truth + rng.normal(size=n_rows)
    shares = PairJudge.from_values(truth)(scores)
    assert shares.mean() == pytest.approx(pcfast.kendall_score(truth, scores), abs=tolerance)


def test_standard_error_matches_the_spread_between_samples(rng):
    truths = rng.normal(size=(300, 80))
    shares = np.array([PairJudge.from_values(truth)(truth + rng.normal(size=80)) for truth in truths])
    assert standard_error(shares, 2).mean() == pytest.approx(shares.mean(axis=1).std(), rel=0.15)


def test_candidates_are_weighed_by_evidence(rng):
    noise = rng.normal(size=200)
    noise -= noise.mean()
    for gain, low, high in [(1.0, 1, 1), (0.0, 0.2, 0.6), (-1.0, 0, 0)]:
        weights = weigh_candidates(np.array([np.zeros(200), gain + noise]), 1, rng)
        assert low <= weights[0, 1] <= high
        assert_allclose(weights.sum(axis=1), 1)


def test_all_pairs_give_back_the_ranks(rng):
    truth = rng.permutation(60)
    pairs = np.argwhere(truth[:, None] > truth)
    labels = Labels.from_pairs(pairs, truth + 20 * rng.normal(size=60), *np.zeros((2, 60), dtype=bool))
    assert_allclose(labels.values, (2 * truth - 59) / 59, atol=0.05)


def test_a_limit_on_pairs_keeps_partners_together(rng):
    labels = Labels.from_pairs(
        np.arange(400).reshape(-1, 2), rng.normal(size=400), *np.zeros((2, 400), dtype=bool)
    )
    kept = labels.arranged(rng.permutation(400), 100)
    assert (len(kept.rows), len(kept.pairs)) == (100, 50)


def test_principal_axes_of_wide_data_match_the_exact_ones(rng):
    centred = rng.normal(size=(300, 200)) / np.sqrt(np.arange(1, 201))
    axes, spread = principal_axes(centred, 10, rng)
    assert_allclose(spread, np.linalg.svd(centred, compute_uv=False)[:10] / np.sqrt(300), rtol=1e-3)
    assert_allclose(axes.T @ axes, np.eye(10), atol=1e-10)


def test_scaler_survives_outliers_rare_values_and_constants(rng):
    values = np.column_stack([rng.normal(size=500), np.arange(500) == 3, np.full(500, 0.1)])
    values[0, 0] = 1e12
    scaled = Scaler.fit(values)(values)
    assert scaled[1:, 0].std() == pytest.approx(1, abs=0.05)
    assert scaled[3, 1] > scaled[4, 1]
    assert not scaled[:, 2].any()


def test_graph_separates_rings_that_distance_does_not(rng):
    angle, ring = rng.uniform(0, 2 * np.pi, 600), np.arange(600) % 2
    points = (1 + ring[:, None]) * np.column_stack([np.cos(angle), np.sin(angle)])
    coordinates = Graph.fit(points[:400], rng)(points[400:])
    similarity = coordinates @ coordinates.T
    assert np.abs(similarity[::2, 1::2]).max() < 0.3
    assert np.sort(similarity[::2, ::2], axis=1)[:, -2].min() > 0.7
