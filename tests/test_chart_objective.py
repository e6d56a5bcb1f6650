"""ChartObjective against dense NumPy energies of its own charts, and against finite differences."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from pcfast import ChartObjective


def samples(d=7, d_reference=30, n=90, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d)) * np.linspace(1, 3, d) + 5
    return X, rng.gamma(2, size=(n - 20, d_reference)) * np.linspace(2, 0.5, d_reference)


def kernel(A, B, gamma):
    return np.exp(-gamma * cdist(A, B, "sqeuclidean"))


def nystroem_kernel(landmarks, gamma):
    root = np.linalg.inv(np.linalg.cholesky(kernel(landmarks, landmarks, gamma)))
    return lambda A, B: (root @ kernel(landmarks, A, gamma)).T @ (root @ kernel(landmarks, B, gamma))


def dense_statistics(objective, X, Z, Y, form, nystroem):
    if nystroem:
        k_x = nystroem_kernel(objective.landmarks, objective.gamma)
        k_z = nystroem_kernel(objective.reference_landmarks, objective.reference_gamma)
    else:
        k_x = lambda A, B: kernel(A, B, objective.gamma)  # noqa: E731
        k_z = lambda A, B: kernel(A, B, objective.reference_gamma)  # noqa: E731
    C = np.eye(len(X)) - 1 / len(X)
    K, L = C @ k_x(X, X) @ C, C @ k_z(Z, Z) @ C
    divisor = {"trace": 1, "biased": len(X) ** 2, "normalized": np.linalg.norm(K) * np.linalg.norm(L)}[form]
    return k_z(Z, Z).mean() - 2 * k_z(Z, Y).mean() + k_z(Y, Y).mean(), np.sum(K * L) / divisor


def nearby(objective, size=0.3):
    step = np.random.default_rng(1).standard_normal(len(objective.x0))
    return objective.x0 + size * step / np.linalg.norm(step)


def assert_gradient(objective, x, step, rtol):
    gradient = objective(x)[1]
    random = np.random.default_rng(2).standard_normal(len(x))
    for direction in (gradient, random):
        direction = direction / np.linalg.norm(direction)
        slope = (objective(x + step * direction)[0] - objective(x - step * direction)[0]) / (2 * step)
        assert abs(slope - gradient @ direction) <= rtol * np.linalg.norm(gradient)


@pytest.mark.parametrize("kind", ["nystroem", "exact"])
@pytest.mark.parametrize("form", ["biased", "normalized", "trace"])
@pytest.mark.parametrize(("start", "precondition"), [("axes", True), ("axes", False), ("random", False)])
def test_energy_is_that_of_the_chart_it_stands_for(kind, form, start, precondition):
    X, Y = samples()
    weight = 1e-4 if form == "trace" else 0.7
    objective = ChartObjective(
        X,
        Y,
        n_landmarks=12,
        objective=kind,
        hsic=form,
        hsic_weight=weight,
        start=start,
        precondition=precondition,
    )
    x = nearby(objective)
    mmd2, hsic = dense_statistics(
        objective, X, objective.to_chart(x).transform(X), Y, form, kind == "nystroem"
    )
    assert objective(x)[0] == pytest.approx(mmd2 - weight * hsic, abs=1e-10)
    assert_gradient(objective, x, 1e-5, 1e-6)


@pytest.mark.parametrize("start", ["axes", "moments", "identity"])
@pytest.mark.parametrize("form", ["biased", "normalized"])
def test_sampled_energy_is_exact_in_the_full_space(start, form):
    X, Y = samples(300, 300)
    X = X / 2 - 0.2
    objective = ChartObjective(X, Y, objective="sampled", hsic=form, hsic_weight=0.7, start=start)
    x = nearby(objective, 2.0)
    mmd2, hsic = dense_statistics(objective, X, objective.to_chart(x).transform(X), Y, form, False)
    expected = np.linalg.norm([mmd2, 0.7 * (1 - hsic)], 3) if form == "normalized" else mmd2 - 0.7 * hsic
    assert objective(x)[0] == pytest.approx(expected, abs=1e-5)
    assert_gradient(objective, x, 1e-2, 2e-3)


@settings(derandomize=True, deadline=None, max_examples=20, database=None)
@given(st.integers(1, 40), st.integers(1, 40), st.integers(24, 70), st.integers(1, 5))
def test_any_pair_of_dimensions(d, d_reference, n, n_landmarks):
    X, Y = samples(d, d_reference, n)
    objective = ChartObjective(X, Y, n_landmarks=n_landmarks)
    x = nearby(objective)
    mmd2, hsic = dense_statistics(objective, X, objective.to_chart(x).transform(X), Y, "biased", True)
    assert objective(x)[0] == pytest.approx(mmd2 - 0.1 * hsic, abs=1e-8)
    assert_gradient(objective, x, 1e-5, 1e-5)


@pytest.mark.parametrize(("d", "d_reference"), [(2, 3), (20, 90)])
def test_float32_agrees_with_float64_on_offset_data(d, d_reference):
    X, Y = (np.float32(rows + 1000) for rows in samples(d, d_reference, 300))
    landmarks = X[:10], Y[:10]
    single = ChartObjective(X, Y, landmarks=landmarks)
    double = ChartObjective(np.float64(X), np.float64(Y), landmarks=landmarks)
    (energy, gradient), (expected, expected_gradient) = single(single.x0), double(double.x0)
    assert energy == pytest.approx(expected, abs=1e-5)
    assert np.linalg.norm(gradient) == pytest.approx(np.linalg.norm(expected_gradient), rel=1e-3)


@pytest.mark.parametrize("make", [ChartObjective, ChartObjective.paper])
@pytest.mark.parametrize(("d", "d_reference"), [(1, 1), (3, 2), (40, 50)])
def test_float32_samples_keep_the_error_budget_with_nearly_dependent_landmarks(make, d, d_reference):
    X, Y = (np.float32(rows) for rows in samples(d, d_reference, 300))
    objective = make(X, Y, hsic="biased")
    Z = objective.to_chart(objective.x0).transform(X)
    mmd2, hsic = dense_statistics(objective, X, Z, Y, "biased", True)
    assert objective(objective.x0)[0] == pytest.approx(mmd2 - 0.1 * hsic, abs=1e-6)


def test_the_papers_form_has_no_affine_part_and_weighs_the_raw_trace():
    X, Y = samples()
    objective = ChartObjective.paper(X, Y, n_landmarks=12)
    x = nearby(objective)
    Z = objective.to_chart(x).transform(X)
    basis = kernel(X, objective.landmarks, objective.gamma)
    np.testing.assert_allclose(basis @ np.linalg.lstsq(basis, Z, rcond=None)[0], Z, atol=1e-9)
    mmd2, trace = dense_statistics(objective, X, Z, Y, "trace", True)
    assert objective(x)[0] == pytest.approx(mmd2 - 1e-8 * trace, abs=1e-11)


@pytest.mark.parametrize("kind", ["nystroem", "exact", "sampled"])
def test_correspondences_add_their_mean_squared_distance(kind):
    X, Y = samples()
    pairs = np.array([[0, 5], [3, 3], [89, 69]])
    plain = ChartObjective(X, Y, n_landmarks=12, objective=kind)
    paired = ChartObjective(
        X, Y, n_landmarks=12, objective=kind, correspondences=pairs, correspondence_weight=2
    )
    x = nearby(plain)
    gaps = plain.to_chart(x).transform(X[pairs[:, 0]]) - Y[pairs[:, 1]]
    expected = 2 * plain.reference_gamma * np.square(gaps).sum(axis=1).mean()
    assert paired(x)[0] - plain(x)[0] == pytest.approx(expected, rel=1e-5)
    assert_gradient(paired, x, 1e-2, 2e-3)


def test_defaults_do_not_depend_on_units():
    X, Y = samples()
    energies = [
        objective(objective.x0)[0]
        for objective in (
            ChartObjective(X, Y, n_landmarks=12),
            ChartObjective(X * 1e7, Y / 1e7 + 1, n_landmarks=12),
        )
    ]
    assert energies[0] == pytest.approx(energies[1], abs=1e-7)


def test_another_optimiser_can_drive_it_and_threads_can_share_it():
    objective = ChartObjective(*samples(n=400), n_landmarks=40)
    found = minimize(objective, objective.x0, jac=True, method="L-BFGS-B", options={"maxiter": 5})
    assert found.fun < objective(objective.x0)[0] - 1e-3
    points = [nearby(objective, size) for size in np.linspace(0, 1, 16)]
    with ThreadPoolExecutor(4) as pool:
        for x, (_, gradient) in zip(points, pool.map(objective, points), strict=True):
            np.testing.assert_array_equal(gradient, objective(x)[1])


def test_bad_parameter_vectors_are_refused():
    objective = ChartObjective(*samples(), n_landmarks=5)
    with pytest.raises(ValueError, match="x has 3 entries"):
        objective(np.zeros(3))
    with pytest.raises(ValueError, match="x contains NaN"):
        objective.to_chart(objective.x0 * np.nan)


@pytest.mark.parametrize("form", ["nystroem", "exact", "sampled"])
def test_an_objective_can_be_sent_to_another_process(form):
    objective = ChartObjective(*samples(), n_landmarks=20, objective=form, correspondences=[(0, 1)])
    x = nearby(objective)
    np.testing.assert_equal(pickle.loads(pickle.dumps(objective))(x), objective(x))
