"""The second try: when it runs, what the radial chart gains, and its gradient."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

import pcfast
from pcfast import ChartMap, hsic, mmd2
from pcfast.alignment.descent import descend
from pcfast.alignment.inputs import Sides, check_inputs
from pcfast.alignment.problems.radial import RadialProblem
from pcfast.alignment.quality import hsic_on_more_rows, judge
from pcfast.alignment.samples.scaled import ChartData


def decaying(n, d, power, seed=0):
    return np.random.default_rng(seed).standard_normal((n, d)) * np.arange(1, d + 1) ** -power


def heavy_tailed(n, d):
    return decaying(n, d, 1.0) / np.sqrt(np.random.default_rng(1).chisquare(2, (n, 1)))


DIFFUSE, NARROW = decaying(900, 400, 0.35), decaying(600, 70, 0.5, seed=1)


@pytest.fixture(scope="module")
def radial():
    return ChartMap(NARROW).fit(DIFFUSE[500:])


def figures(chart, X):
    Z, gamma = chart.transform(X), chart.reference_gamma_
    structure = hsic(X, Z, gamma_x=chart.gamma_, gamma_y=gamma, normalize=True)
    return mmd2(Z, chart.X_reference, gamma=gamma), structure


def radial_problem(X, reference):
    options = ChartMap(None, start="axes", n_threads=1).get_params()
    rows, pairs, settings, _ = check_inputs(X, reference, None, options)
    return RadialProblem(ChartData.of(rows, rows.take(*pairs.T), settings))


def test_the_radial_chart_keeps_more_of_a_diffuse_sample(radial):
    first = ChartMap(NARROW, start="axes").fit(DIFFUSE[500:])
    distance, structure = figures(radial, DIFFUSE[:500])
    assert (first.start_, radial.start_) == ("axes", "radial")
    assert figures(first, DIFFUSE[:500])[1] < 0.9 <= structure
    assert distance <= 0.01
    assert (radial.mmd2_, radial.hsic_) == (radial.history_["mmd2"][-1], radial.history_["hsic"][-1])


def test_a_good_chart_is_left_as_it_is():
    X = decaying(600, 90, 0.6)
    charts = [ChartMap(NARROW, start=start).fit_transform(X) for start in ("auto", "axes")]
    np.testing.assert_array_equal(*charts)


@pytest.mark.parametrize(
    ("options", "pairs"), [({"hsic_weight": 0.2}, None), ({"early_stopping": False}, None), ({}, [[0, 0]])]
)
def test_a_users_own_energy_gets_no_second_try(options, pairs):
    assert ChartMap(NARROW, **options).fit(DIFFUSE[500:], correspondences=pairs).start_ == "axes"


def test_a_radial_chart_maps_each_row_alone_and_is_saved(radial, tmp_path):
    expected = radial.transform(DIFFUSE[:20])
    np.testing.assert_allclose(radial.transform(DIFFUSE[3:4]), expected[3:4], atol=1e-10)
    pcfast.save(radial, tmp_path / "chart.npz")
    np.testing.assert_array_equal(pcfast.load(tmp_path / "chart.npz").transform(DIFFUSE[:20]), expected)
    assert np.isfinite(radial.transform(DIFFUSE[:2] * 1e200)).all()


def test_a_radial_chart_is_pickled_and_maps_dask_arrays(radial):
    expected = radial.transform(DIFFUSE[:20])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(radial)).transform(DIFFUSE[:20]), expected)
    rows = pytest.importorskip("dask.array").from_array(DIFFUSE[:20], chunks=(7, 150))
    mapped = pytest.importorskip("pcfast.dask").transform(radial, rows)
    np.testing.assert_allclose(mapped.compute(scheduler="synchronous"), expected, atol=1e-10)


def test_a_radial_chart_is_plotted(radial):
    left, right = pytest.importorskip("matplotlib.figure").Figure().subplots(1, 2)
    plot = pytest.importorskip("pcfast.plot")
    assert len(plot.mapped_rows(radial, DIFFUSE[:20], ax=left).collections[1].get_offsets()) == 20
    np.testing.assert_array_equal(
        plot.convergence(radial, ax=right).lines[0].get_ydata(), radial.history_["mmd2"]
    )


ODD_SAMPLES = {
    "40 rows": DIFFUSE[:40],
    "one feature": heavy_tailed(60, 1),
    "constant columns": np.hstack([heavy_tailed(60, 3), np.full((60, 20), 0.1)]),
    "duplicate rows": np.tile(DIFFUSE[:3], (20, 1)),
    "duplicate columns": np.tile(heavy_tailed(60, 2), 15),
    "constant": np.full((60, 4), 0.1),
}


@pytest.mark.parametrize("theirs", ODD_SAMPLES)
@pytest.mark.parametrize("ours", ODD_SAMPLES)
def test_odd_samples_give_finite_radial_charts(ours, theirs):
    X, reference = ODD_SAMPLES[ours], ODD_SAMPLES[theirs]
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        problem = radial_problem(X[10:], reference)
        rows = Sides(X[:10], reference)
        fit = descend(problem, rows, max_iter=5, early_stopping=False)
        Z = fit.chart(X, 1)
    assert fit.quality.mmd2 == pytest.approx(judge(fit.chart, problem.data, rows).mmd2, abs=1e-4)
    assert abs(Z - reference.mean(axis=0)).max() <= 100 * np.ptp(reference) + 1e-6


def test_a_radial_chart_follows_units_and_precision(radial):
    chart = ChartMap(np.float32(NARROW * 1e10)).fit(np.float32(DIFFUSE[500:] * 1e20))
    unseen = np.float32(DIFFUSE[:500] * 1e20)
    assert (chart.start_, chart.transform(unseen).dtype) == ("radial", np.float32)
    assert figures(chart, unseen) == pytest.approx(figures(radial, DIFFUSE[:500]), rel=0.1)


def test_columns_of_a_badly_scaled_reference_keep_their_order_of_size():
    reference = load_breast_cancer().data
    chart = ChartMap(reference).fit(DIFFUSE[500:])
    Z = chart.transform(DIFFUSE[:500])
    assert chart.start_ == "radial"
    assert (abs(Z.mean(axis=0) - reference.mean(axis=0)) < reference.std(axis=0)).all()
    assert (Z.std(axis=0) < 5 * reference.std(axis=0)).all()


@pytest.mark.parametrize(("d", "d_reference"), [(300, 60), (5, 40), (50, 1)])
def test_gradient_and_figures_match_the_finished_chart(d, d_reference):
    X, reference = heavy_tailed(200, d), decaying(90, d_reference, 0.5)
    problem = radial_problem(X[:120], reference)
    x = 0.02 * np.random.default_rng(2).standard_normal(len(problem.first_guess()))
    gradient = problem(x)[1]
    for step in (gradient, gradient * (np.arange(len(x)) % 2)):
        step = step * 2e-3 / np.linalg.norm(step)
        assert (problem(x + step)[0] - problem(x - step)[0]) / 2 == pytest.approx(gradient @ step, rel=0.01)
    rows = Sides(X[120:], reference)
    assert problem.judge_on(rows)(x) == pytest.approx(judge(problem.chart(x), problem.data, rows), abs=1e-4)


@pytest.mark.parametrize(
    ("X", "Z"),
    [
        (DIFFUSE[:500] / 3.5, DIFFUSE[:500, :40] / 2.5),
        (DIFFUSE[:500, :1] / 3, np.hstack([DIFFUSE[:500, :1] / 3, DIFFUSE[:500, 100:] / 2.5])),
    ],
    ids=["flattered", "wronged"],
)
def test_few_rows_predict_the_hsic_of_many(X, Z):
    def measured(rows):
        return hsic(X[rows], Z[rows], gamma_x=1.0, gamma_y=1.0, normalize=True)

    groups, many = np.arange(500).reshape(10, 50), measured(slice(None))
    predicted = [hsic_on_more_rows(X[rows], Z[rows], (1.0, 1.0), 500, 1) for rows in groups]
    assert abs(np.mean([measured(rows) for rows in groups]) - many) > 0.05
    assert np.mean(predicted) == pytest.approx(many, abs=0.02)
