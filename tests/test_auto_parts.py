"""The parts of the default combination, against plain NumPy and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import log_softmax

from pcfast import kendall_score
from pcfast._steps import source, step
from pcfast._steps.graph import in_order
from pcfast._steps.merging import merge_products
from pcfast.combination.auto import coverage, heads, process, report, screening, tuning, views
from pcfast.combination.auto.batch import Batch, product
from pcfast.combination.auto.folds import Folds
from pcfast.combination.auto.process import KernelTerm, Prediction, Prior, Regression
from pcfast.combination.auto.weighing import weigh
from pcfast.combination.labels import Labels, RowMarks
from pcfast.combination.scaling import Scaler, principal_axes

POINTS = source("features", 3)
ONES = step("constant", POINTS, values=[1.0])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def marks(n_rows):
    return RowMarks(np.zeros(n_rows, bool), np.zeros(n_rows, bool), np.ones(n_rows), np.arange(n_rows))


def regression(X, outcome, groups=None, weights=None, scale=ONES):
    groups = np.arange(len(X)) if groups is None else groups
    weights = np.ones(len(X)) if weights is None else weights
    return Regression(Batch({POINTS: X}), outcome, scale, weights, Folds.of(groups, len(X), outcome))


@pytest.mark.parametrize("group_size", [1, 3])
def test_out_of_fold_predictions_equal_refitting(rng, group_size):
    X, groups, weights = rng.normal(size=(30, 3)), np.arange(30) // group_size, rng.uniform(0.2, 2, 30)
    outcome = rng.normal(size=(30, 2)) + rng.normal(size=(30, 2))[groups]
    scale = step("exp", step("take", POINTS, columns=[0]))
    data = regression(X, outcome, groups, weights, scale)
    prior = Prior(ONES, [KernelTerm(POINTS, 0.4, 2.0), KernelTerm(POINTS, None, 0.3)])
    fit = data.cross_fit(lambda rows: np.zeros(1), lambda settings: prior)

    def refit(known, rows):
        def kernel(a, b):
            return (2 * np.exp(-0.4 * cdist(a, b, "sqeuclidean")) + 0.3 * a @ b.T) * np.exp(
                a[:, :1] + b[:, 0]
            )

        noise = np.diag((np.exp(2 * X[:, 0]) / weights / data.folds.shares)[known])
        return 1 + kernel(rows, X[known]) @ np.linalg.solve(
            kernel(X[known], X[known]) + noise, outcome[known] - 1
        )

    assert_allclose(fit.out_of_fold, [refit(groups != groups[i], X[[i]])[0] for i in range(30)], atol=1e-8)
    new = rng.normal(size=(5, 3))
    assert_allclose(Batch({POINTS: new})[fit.model], refit(groups >= 0, new), atol=1e-8)


def test_landmarks_come_close_to_the_exact_fit(rng, monkeypatch):
    X = rng.normal(size=(400, 3))
    outcome, weights = np.sin(X[:, :1]) + 0.3 * rng.normal(size=(400, 1)), rng.uniform(0.5, 2, 400)
    fits = []
    for limit in 400, 150:
        monkeypatch.setattr(process, "MAX_EXACT", limit)
        data = regression(X, outcome, weights=weights)
        fit = data.cross_fit(lambda rows: np.zeros(1), lambda _: Prior(ONES, [KernelTerm(POINTS, 0.1, 5.0)]))
        fits.append((data.rows[fit.model], fit.out_of_fold))
    assert_allclose(fits[1][0], fits[0][0], atol=0.005)
    assert np.abs(fits[1][1] - fits[0][1]).mean() < 0.05


def test_no_fold_is_tuned_on_its_own_groups(rng):
    groups, seen = rng.integers(12, size=60), []
    data = regression(rng.normal(size=(60, 3)), rng.normal(size=(60, 1)), groups)
    data.cross_fit(lambda rows: seen.append(rows) or np.zeros(1), lambda _: Prior(ONES, [KernelTerm(POINTS)]))
    assert_array_equal(data.folds.validated, np.arange(60))
    for tuned, (_, validation) in zip(seen, data.folds.splits, strict=True):
        assert not set(groups[tuned]) & set(groups[validation])


def test_copies_count_once_and_unrelated_members_in_full(rng):
    groups = np.arange(400) // 4
    copies, unrelated = (
        Folds.of(groups, 400, rng.normal(size=(400, 1))[rows]) for rows in (groups, slice(None))
    )
    assert (copies.is_distinct.sum(), copies.shares.sum()) == (100, 100)
    assert unrelated.is_distinct.all()


def test_amplitudes_reach_the_mode_of_their_posterior(rng):
    X = rng.normal(size=(80, 4))
    grams = np.array([X[:, :2] @ X[:, :2].T, np.exp(-0.5 * cdist(X[:, 2:], X[:, 2:], "sqeuclidean"))])
    residual, prior = 0.6 * X[:, :1] + rng.normal(size=(80, 1)), np.array([-2.0, -2.0])
    penalty = np.linalg.inv(tuning.AMPLITUDE_SPREAD**2 * (np.eye(2) + 1))

    def energy(logs):
        covariance = np.eye(80) + np.tensordot(np.exp(logs), grams, 1)
        misfit = np.vdot(residual, np.linalg.solve(covariance, residual))
        return (
            np.linalg.slogdet(covariance)[1] + 80 * np.log(misfit) + (logs - prior) @ penalty @ (logs - prior)
        )

    found = tuning.tune_amplitudes(grams, np.zeros((0, 80, 1)), residual, prior)[0]
    assert_allclose(found, minimize(energy, prior).x, atol=0.05)


def test_length_scales_have_the_right_gradient_and_find_the_feature(rng, monkeypatch):
    X = rng.normal(size=(90, 4)) / 2
    residual = np.sin(5 * X[:, [2]]) + 0.2 * rng.normal(size=(90, 1))

    def checked(energy, start, **options):
        point = 0.3 * rng.normal(size=len(start))
        steps = [energy(point + h)[0] - energy(point - h)[0] for h in 0.01 * np.eye(len(point))]
        assert_allclose(energy(point)[1], np.divide(steps, 0.02), rtol=0.01, atol=0.02)
        return minimize(energy, start, **options)

    monkeypatch.setattr(tuning, "minimize", checked)
    logs = tuning.tune_length_scales(X, np.array([0, 0, 1, 2]), X @ X.T, rng.uniform(0.7, 1.3, 90), residual)
    assert logs[3] > max(logs[2], logs[4]) + 2


def test_one_effect_is_found_among_many_and_none_in_noise(rng):
    candidates, known, noise = (
        rng.normal(size=(200, 20, 1)),
        rng.normal(size=(1, 20, 1)),
        rng.normal(size=(20, 1)),
    )
    chosen, beside = tuning.single_effect(candidates, known, 2 * candidates[7] - known[0] + 0.1 * noise)
    assert_allclose(np.r_[chosen, beside], np.r_[2 * np.eye(200)[7], -1], atol=0.06)
    assert np.abs(tuning.single_effect(candidates, known, noise)[0]).sum() < 0.15


def test_a_head_minimises_its_objective(rng):
    logits = rng.normal(size=(80, 3))
    outcome = np.eye(3)[(2 * logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    data, other = regression(logits, outcome), step("square", POINTS)
    inputs = [(1.0, Prediction(POINTS, logits)), (0.5, Prediction(other, logits**2))]

    def energy(weights):
        fit = (outcome * log_softmax(weights[0] * logits + weights[1] * logits**2, axis=1)).sum()
        return heads.RIDGE * ((weights - [1, 0.5]) ** 2).sum() / 2 - fit

    best = minimize(energy, [1, 1], bounds=[(0, None)] * 2).x
    expected = log_softmax(best[0] * logits + best[1] * logits**2, axis=1)
    assert_allclose(data.rows[heads.softmax_head(inputs, outcome, data).model], np.exp(expected), atol=0.005)


def test_weights_follow_the_strength_of_the_evidence(rng):
    def moved(n_rows, gain):
        truth, noise, error = rng.normal(size=(3, n_rows, 1))
        predictions = np.array([truth + noise, truth + np.sqrt(1 - gain) * error])
        return weigh(regression(np.zeros((n_rows, 3)), truth), predictions, [1, 1], None, 0)[0, 1]

    assert moved(15, 0.98) > 0.85
    assert moved(1000, 0.0) == pytest.approx(0.5, abs=0.06)  # independent errors of one size
    assert moved(1000, -99) < 0.03


@pytest.mark.parametrize(("n_rows", "tolerance"), [(60, 1e-12), (2000, 0.01)])
def test_row_shares_add_up_to_kendall_score(rng, n_rows, tolerance):
    truth = rng.integers(5, size=n_rows).astype(float)
    scores, pairs = (
        truth + rng.normal(size=n_rows),
        report.pairs_among(Labels.from_values(truth, marks(n_rows))),
    )
    shares = report.kendall_shares(pairs, scores, np.ones(n_rows))
    assert shares.sum() == pytest.approx(kendall_score(truth, scores), abs=tolerance)


def test_standard_error_matches_the_spread_between_samples_of_groups(rng):
    groups = np.arange(120) // 4
    parts = (rng.normal(size=(400, 120)) + rng.normal(size=(400, 30))[:, groups]) / 120
    errors = [report.standard_error(each, np.ones(120), groups) for each in parts]
    assert np.mean(errors) == pytest.approx(parts.sum(axis=1).std(), rel=0.1)


def test_distance_matching_joins_copies_and_leaves_a_fair_sample(rng):
    subjects, others, alone = rng.normal(size=(30, 8)), rng.normal(size=(300, 8)), np.arange(120)
    joined = coverage.matched_groups(np.repeat(subjects, 4, axis=0) + 0.05 * others[:120], others, alone, 120)
    assert_array_equal(joined[:, None] == joined, alone[:, None] // 4 == alone // 4)
    assert coverage.matched_groups(rng.normal(size=(120, 8)), others, alone, 120) is alone


def test_only_a_few_unexplained_values_are_wild(rng):
    values, noise = rng.normal(10, 1, 100), rng.normal(size=(100, 1))
    values[:3] = -999, -999, 9999
    assert_array_equal(np.flatnonzero(screening.wild(values, noise)), [0, 1, 2])
    assert not screening.wild(values, values[:, None]).any()
    values[:5] = rng.normal(500, 1, 5)
    assert not screening.wild(values, noise).any()


def test_all_pairs_give_back_the_ranks(rng):
    truth = rng.permutation(40)
    labels = Labels.from_pairs(
        np.argwhere(truth[:, None] > truth), truth + 10 * rng.normal(size=40), marks(40)
    )
    assert_allclose(labels.values, (2 * truth - 39) / 39, atol=0.05)


def test_a_limit_on_pairs_keeps_partners_together(rng):
    pairs = np.arange(2000).reshape(-1, 2)
    kept = Labels.from_pairs(pairs, rng.normal(size=2000), marks(2000)).arranged(rng.permutation(2000), 200)
    assert (len(kept), len(kept.pairs)) == (200, 100)


def test_graph_separates_rings_that_distance_does_not(rng):
    angle, ring = rng.uniform(0, 2 * np.pi, 800), np.arange(800) % 2
    rows = np.c_[np.cos(angle), np.sin(angle), 0 * angle] * (1 + ring[:, None]) + 0.03 * rng.normal(
        size=(800, 3)
    )
    pool = Batch({POINTS: rows})
    distances = cdist(*[pool[views._graph(pool, POINTS, rng)]] * 2)
    is_near = distances < 1
    assert is_near.sum(axis=1).min() > 10
    assert (ring[:, None] == ring)[is_near].all()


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


def test_the_variance_of_shared_errors_matches_a_simulation(rng):
    weights = rng.normal(size=(70, 2)) @ rng.normal(size=(2, 20)) / 4 + np.eye(70, 20)
    errors = weights @ rng.normal(size=(20, 40_000))
    errors[20:] += rng.normal(size=(50, 40_000))
    sizes = errors**2 / errors.var(axis=1, keepdims=True)
    simulated = np.var(sizes[:20].mean(axis=0) - sizes.mean(axis=0)) / 2  # a square's own variance is 2
    assert screening._variance(weights) == pytest.approx(simulated, rel=0.05)


def test_merged_and_folded_products_keep_their_values(rng):
    x, landmarks = rng.normal(size=(20, 3)), rng.normal(size=(5, 3))
    centred = step("affine", step("take", POINTS, columns=[2, 0, 2]), center=1e-9, scale=[1.0, 2.0, 3.0])
    inner = step("add", centred, step("matmul", POINTS, weights=rng.normal(size=(3, 3))))
    weights = rng.normal(size=(3, 2))
    parts = [product(inner, weights), product(step("affine", inner, center=5.0), weights)]
    for width, gamma in [(1, 0.5), (2, 2.0)] * 35:
        coefficients = rng.normal(size=(5, width))
        parts.append(step("rbf", inner, landmarks=landmarks, coefficients=coefficients, gamma=gamma))
    whole, rows = step("concat", *parts), Batch({POINTS: x})
    merged = merge_products(whole)
    assert_allclose(rows[merged][:, :4], np.c_[rows[inner] @ weights, (rows[inner] - 5) @ weights])
    assert_allclose(rows[merged], rows[whole], atol=1e-12)
    assert sum(node.op == "rbf" for node in in_order([merged])) == 4
