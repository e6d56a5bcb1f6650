"""The plots draw the fitted numbers, on the axes that they are given."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from scipy.special import softmax

import pcfast

pytest.importorskip("matplotlib").use("Agg")
pyplot = pytest.importorskip("matplotlib.pyplot")
plot = pcfast.plot

RNG = np.random.default_rng(0)
X, REFERENCE = RNG.normal(size=(120, 4)), RNG.exponential(size=(80, 2))
TRUTH = X[:, :2] + X[:, 2:]
NAMES = ["from $5 to $10", r"$\nonsense{$", "_private", "a very long name " * 5]


@pytest.fixture(scope="module")
def chart():
    return pcfast.ChartMap(REFERENCE, n_landmarks=20, max_iter=4).fit(X)


@pytest.fixture(scope="module")
def result():
    scores = pd.DataFrame(X[:, :2], columns=["$a^$", "b"])
    return pcfast.combine(scores, pd.DataFrame(X[:, ::-1], columns=NAMES), y=TRUTH)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def labels(ax):
    ax.figure.canvas.draw()  # mathtext would fail here
    assert not any(label.get_parse_math() for label in ax.get_yticklabels())
    return [label.get_text() for label in ax.get_yticklabels()]


def test_each_plot_uses_the_axes_it_is_given_or_makes_its_own(chart, result):
    for function, *arguments in [
        (plot.mapped_rows, chart, X),
        (plot.convergence, chart),
        (plot.relevances, result),
        (plot.gains, result),
        (plot.before_after, result),
    ]:
        ax = pyplot.subplots()[1]
        figures = pyplot.get_fignums()
        assert function(*arguments, ax=ax) is ax
        assert ax.has_data()
        assert pyplot.get_fignums() == figures
        assert function(*arguments).figure is not ax.figure


def test_mapped_rows_share_the_references_axes_and_keep_their_colours(chart):
    values = pd.Series(np.arange(120))[::-1]
    reference, mapped = plot.mapped_rows(chart, pd.DataFrame(X), values=values).collections
    drawn = np.vstack([reference.get_offsets(), mapped.get_offsets()[np.argsort(mapped.get_array())]]).data
    true = np.vstack([REFERENCE, chart.transform(X)])  # in two dimensions, the projection is a rotation
    np.testing.assert_allclose(pdist(drawn[80:]), pdist(true[80:]), atol=1e-9)
    np.testing.assert_allclose(np.sort(pdist(drawn)), np.sort(pdist(true)), atol=1e-9)
    assert [len(each.get_offsets()) for each in plot.mapped_rows(chart, X, max_rows=9).collections] == [9, 9]


def test_a_reference_with_one_feature_gives_histograms():
    ax = plot.mapped_rows(pcfast.ChartMap(REFERENCE[:, :1], max_iter=0).fit(X), X)
    assert sum(bar.get_height() * bar.get_width() for bar in ax.containers[0]) == pytest.approx(1)


def test_convergence_draws_the_history(chart):
    distance, loss = plot.convergence(chart).lines
    np.testing.assert_array_equal(distance.get_ydata(), chart.history_["mmd2"])
    np.testing.assert_array_equal(loss.get_ydata(), 1 - chart.history_["hsic"])


def test_relevances_are_sorted_and_names_stay_text(result):
    ax = plot.relevances(result, target=0, top=2)
    assert labels(ax)[::2] == [NAMES[1], "2 more"]
    ranked = np.sort(result.relevance[0])[::-1]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([*ranked[:2], ranked[2:].sum()])
    everything = labels(plot.relevances(result))
    assert set(NAMES[:3]) < set(everything)
    assert max(map(len, everything)) == 40


@pytest.mark.parametrize("method", ["auto", "joint"])
def test_useless_references_have_no_bar(method):
    noise = np.random.default_rng(1).normal(size=(120, 3))
    ax = plot.relevances(pcfast.combine(X[:, 0], noise, y=TRUTH[:, 0], method=method))
    assert [bar.get_width() for bar in ax.patches] == [0, 0, 0]
    assert "no reference helped" in ax.texts[0].get_text()


def test_a_useless_reference_is_small_beside_a_useful_one():
    references = {"noise": lambda rows: np.sin(1e4 * rows[:, 1]), "vendor": lambda rows: rows[:, 2]}
    model = pcfast.CombinedRegressor(
        lambda rows: rows[:, 0], references=references, features=lambda rows: rows[:, :1]
    )
    ax = plot.relevances(model.fit(X, TRUTH[:, 0]))
    assert labels(ax) == ["vendor", "noise"]
    assert ax.patches[1].get_width() < 0.05
    assert ax.get_xlim() == (0, 1)


def test_before_and_after_are_the_residuals_behind_the_metrics(result):
    for points, errors in zip(
        plot.before_after(result, target=1).collections, result.metrics["rmse"], strict=True
    ):
        assert np.sqrt(np.mean(points.get_offsets()[:, 1] ** 2)) == pytest.approx(errors[1])
        np.testing.assert_allclose(np.sort(points.get_offsets().sum(axis=1)), np.sort(TRUTH[:, 1]))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_reliability_curve_shows_overconfidence_and_its_repair(n_classes):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(900, n_classes))
    classes = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    before, after, _ = plot.before_after(pcfast.combine(softmax(6 * logits, axis=1), y=classes)).lines
    assert np.abs(np.diff(before.get_xydata())).mean() > 0.12
    assert np.abs(np.diff(after.get_xydata())).mean() < 0.06


def test_gains_are_named_after_the_score_columns(result):
    ax = plot.gains(result)
    assert labels(ax) == ["$a^$", "b"]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(
        [*result.gain, *result.gain_from_references]
    )


def test_a_combiner_stands_for_its_result():
    domain = pcfast.ReferenceDomain(X, {"sum": lambda rows: rows.sum(1)}, name="d", chart="identity")
    model = pcfast.PredictorCombiner([domain]).fit(X, TRUTH[:, 0], scores=X[:, 0])
    assert labels(plot.relevances(model)) == ["d / sum"]
    assert labels(plot.gains(model)) == ["target 0"]


def test_bad_input_is_refused_before_a_figure_opens(chart, result):
    unlabelled = pcfast.combine(
        X[:, 0], X, method="joint", settings={"strength": 1, "noise": 1, "n_steps": 1}
    )
    for call, message in [
        (lambda: plot.convergence(result), "chart must be a ChartMap"),
        (lambda: plot.convergence(pcfast.ChartMap(X)), "not fitted"),
        (lambda: plot.mapped_rows(chart, X, values=[1, 2]), "values has 2 entries"),
        (lambda: plot.relevances(chart), "result must come from combine"),
        (lambda: plot.relevances(result, target=2), "target is limited to 1"),
        (lambda: plot.relevances(pcfast.combine(X[:, 0], y=TRUTH[:, 0])), "no references"),
        (lambda: plot.gains(result, names="ab"), "names must list"),
        (lambda: plot.gains(unlabelled), "without labels"),
        (lambda: plot.before_after(unlabelled), "no out-of-fold predictions"),
        (lambda: plot.before_after(result, target=2), "target is limited to 1"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    assert not pyplot.get_fignums()
