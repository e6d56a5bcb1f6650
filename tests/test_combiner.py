"""PredictorCombiner: the whole job, and its manners as a scikit-learn estimator."""

import io
import pickle
import re
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import check_array
from sklearn.utils.estimator_checks import parametrize_with_checks

from pcfast import ChartMap, PredictorCombiner, ReferenceDomain, combine, kendall_score
from pcfast._runtime import progress

RNG = np.random.default_rng(0)
X = RNG.standard_normal((120, 4))
TRUTH = X[:, 0] + np.sin(2 * X[:, 1])
SCORES = X[:, 0] + 0.3 * RNG.standard_normal(120)
Y = np.where(np.arange(120) < 60, TRUTH, np.nan)
OTHER = RNG.gamma(2, size=(50, 3))
QUICK = ChartMap(None, max_iter=2)


def first_column(rows):
    return check_array(rows)[:, 0]


def domain(**options):
    return ReferenceDomain(OTHER, {"first": first_column, "squares": np.square}, chart=QUICK, **options)


def test_it_is_a_chart_then_the_black_boxes_then_combine():
    model = PredictorCombiner(
        [ReferenceDomain(OTHER, {"first": first_column, "squares": np.square}, name="other")]
    )
    improved = model.fit_predict(X, Y, scores=SCORES, references=X[:, 2:3])
    Z = ChartMap(OTHER, match_columns=True).fit_transform(X)
    groups = [("other", "learnt")] * 4 + [("own", "none")]
    by_hand = combine(SCORES, np.c_[Z[:, 0], Z**2, X[:, 2]], y=Y, X=X, reference_groups=groups)
    np.testing.assert_allclose(improved, by_hand.scores, atol=1e-9)
    assert list(model.result_.relevance_by_name) == [
        ("other", "first", 0),
        *(("other", "squares", column) for column in range(3)),
        ("own", 0, 0),
    ]
    assert kendall_score(TRUTH[60:], improved[60:]) > kendall_score(TRUTH[60:], SCORES[60:])
    new = pickle.loads(pickle.dumps(model)).predict(X[:7], scores=SCORES[:7], references=X[:7, 2:3])
    np.testing.assert_allclose(new, improved[:7], atol=1e-5)


def test_score_columns_share_one_chart_and_one_call(monkeypatch):
    fits, calls, fit = [], [], ChartMap.fit
    monkeypatch.setattr(ChartMap, "fit", lambda self, X: fits.append(1) or fit(self, X))
    counted = ReferenceDomain(OTHER, lambda rows: calls.append(len(rows)) or rows[:, 0])
    model = PredictorCombiner([counted]).fit(X, np.c_[Y, -Y], scores=np.c_[SCORES, X[:, 1]])
    assert model.predict(X[:5], scores=X[:5, :2]).shape == (5, 2)
    assert (fits, calls) == ([1], [120, 5])


def test_labels_choose_among_the_charts_of_a_shared_space():
    images, digits = load_digits(return_X_y=True)
    classifier = LogisticRegression(max_iter=200).fit(images[:900] / 16, digits[:900])
    target, truth = images[900:1400] * np.linspace(0.1, 5, 64) - 40, digits[900:1400]
    y, scores = np.where(np.arange(500) < 100, truth, np.nan), truth + 8 * RNG.standard_normal(500)
    expected_digit = lambda rows: classifier.predict_proba(rows) @ np.arange(10)  # noqa: E731
    model = PredictorCombiner([ReferenceDomain(images[:900] / 16, expected_digit)]).fit(
        target, y, scores=scores
    )
    weights = model.result_.chart_weights
    assert set(weights) == {(0, "identity"), (0, "moments"), (0, "learnt")}
    assert weights[0, "identity"] < weights[0, "moments"] + weights[0, "learnt"]
    assert kendall_score(truth[100:], model.result_.scores[100:]) > 0.7


def test_pandas_rows_and_columns_are_matched_to_x():
    index = [f"row {i}" for i in range(120)]
    table, own = pd.DataFrame(X, index, list("abcd")), pd.DataFrame(X[:, 2:], index, ["p", "q"])
    expected = PredictorCombiner([domain()]).fit_predict(X, Y, scores=SCORES, references=X[:, 2:])
    model, scores = PredictorCombiner([domain()]), pd.Series(SCORES, index)[::-1]
    improved = model.fit_predict(
        table, pd.Series(Y, index).sample(frac=1), scores=scores, references=own[::-1]
    )
    np.testing.assert_allclose(improved, expected, atol=1e-9)
    again = model.predict(table[list("dcba")], scores=scores, references=own[["q", "p"]])
    np.testing.assert_allclose(again, expected, atol=1e-5)
    with pytest.raises(ValueError, match="row labels of scores"):
        model.predict(table, scores=pd.Series(SCORES))


def test_pairs_classes_and_explicit_settings_reach_combine():
    pairs = np.array([(i, j) for i in range(25) for j in range(25) if TRUTH[i] > TRUTH[j]])
    assert (
        PredictorCombiner([domain()]).fit(X, scores=SCORES, pairs=pairs).score(X, TRUTH, scores=SCORES) > 0.4
    )
    class_scores = pd.DataFrame({"low": -SCORES, "high": SCORES})
    classes = np.where(TRUTH > 0, "high", "low")
    model = PredictorCombiner([domain()]).fit(X, classes, scores=class_scores)
    assert model.score(X, classes, scores=class_scores) == np.mean(
        model.result_.scores.argmax(1) == (TRUTH > 0)
    )
    joint = PredictorCombiner([domain()], method="joint", settings={"strength": 1, "noise": 1, "n_steps": 2})
    assert joint.fit(X, scores=SCORES).result_.method == "joint"


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"y": None}, "labels as y="),
        ({}, {"y": Y[:9]}, "y has 9 rows, but X has 120"),
        ({}, {"scores": None}, "initial scores are missing"),
        ({}, {"references": np.full(120, np.inf)}, "references contains inf"),
        ({}, {"task": "sorting"}, "task must be"),
        ({"method": "best"}, {}, "method must be"),
        ({"domains": [OTHER]}, {}, "list of ReferenceDomain"),
        ({"domains": [domain(name=1), domain()]}, {}, "distinct names"),
        ({"domains": [domain(same_space=True)]}, {}, "same_space=True needs the same features"),
    ],
)
def test_bad_input_is_refused_before_any_chart_and_keeps_the_earlier_model(
    options, arguments, message, monkeypatch
):
    model = PredictorCombiner([domain()]).fit(X, Y, scores=SCORES)
    expected = model.predict(X, scores=SCORES)
    monkeypatch.setattr(ChartMap, "fit", lambda *_: pytest.fail("a chart was fitted"))
    with pytest.raises((TypeError, ValueError), match=message):
        model.set_params(**options).fit(X, **({"y": Y, "scores": SCORES} | arguments))
    np.testing.assert_array_equal(model.predict(X, scores=SCORES), expected)


def test_predict_needs_the_references_of_the_fit():
    model = PredictorCombiner().fit(X, Y, scores=SCORES, references=X[:, :2])
    with pytest.raises(ValueError, match="references has 0 column"):
        model.predict(X, scores=SCORES)


def test_clone_pipeline_and_grid_search_leave_black_boxes_fitted():
    initial, box = Ridge().fit(X, SCORES), Ridge().fit(OTHER, OTHER[:, 0])
    model = PredictorCombiner([ReferenceDomain(OTHER, box, chart=QUICK)], predictor=initial)
    assert clone(model).predictor is initial
    assert clone(model).domains[0].predictors[0] is box
    pipeline = make_pipeline(FunctionTransformer(), model)
    grid = {"predictorcombiner__method": ["auto", "diffusion"]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, TRUTH)
    assert search.best_score_ > kendall_score(TRUTH, initial.predict(X))


def test_grid_search_can_route_the_scores():
    with sklearn.config_context(enable_metadata_routing=True):
        model = PredictorCombiner([domain()]).set_fit_request(scores=True).set_score_request(scores=True)
        search = GridSearchCV(model, {"random_state": [0]}, cv=2, error_score="raise").fit(
            X, TRUTH, scores=SCORES
        )
    assert search.best_score_ > 0.5


def _fit_two_targets(n_jobs):
    model = PredictorCombiner([domain(), domain(name="b")], n_jobs=n_jobs, n_threads=1)
    return model.fit_predict(X, np.c_[Y, -Y], scores=np.c_[SCORES, X[:, 1]])


def test_workers_on_a_dask_cluster_give_the_same_scores():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        with joblib.parallel_config("dask"):
            spread = _fit_two_targets(2)
        assert any(client.run(lambda: "pcfast.alignment.chart" in sys.modules).values())
    np.testing.assert_allclose(spread, _fit_two_targets(None), atol=1e-6)


def test_threads_give_the_same_scores():
    with joblib.parallel_config("threading"):
        np.testing.assert_allclose(_fit_two_targets(2), _fit_two_targets(None), atol=1e-6)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_at_a_terminal(is_terminal, monkeypatch):
    screen = type("Screen", (io.StringIO,), {"isatty": lambda self: is_terminal})()
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    PredictorCombiner([domain()]).fit(X, Y, scores=SCORES)
    assert ("Fitting charts" in screen.getvalue()) == is_terminal


def test_the_demonstration_improves_held_out_rows():
    output = subprocess.run(
        [sys.executable, "-m", "pcfast"], capture_output=True, text=True, check=True
    ).stdout
    errors = [float(each) for each in re.findall(r"(\d+\.\d)%", output)]
    deployed, retrained, alone, forest, with_forest, svm, with_chart = errors
    assert (
        with_chart
        < min(alone, with_forest)
        <= max(alone, with_forest)
        < min(deployed, retrained, forest, svm)
    )
    assert "archive / svm" in output
    assert "\nsimd " in output


@parametrize_with_checks(
    [PredictorCombiner([domain()], predictor=first_column)],
    # A repeated row falls into several folds, where a weighted row falls into one.
    expected_failed_checks=lambda _: {"check_sample_weight_equivalence_on_dense_data": "cross-validation"},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classes", [[1, 2, 3], ["high", "low", "middle"], ["no", "yes"]])
def test_y_may_hold_the_classes_of_the_predictor(classes):
    positions = np.digitize(TRUTH, [0, 1][: len(classes) - 1])
    names = np.array(classes)[positions]
    classifier = LogisticRegression().fit(X, names)
    by_name = PredictorCombiner(predictor=classifier).fit(X, np.where(np.isnan(Y), None, names))
    by_position = clone(by_name).fit(X, np.where(np.isnan(Y), np.nan, positions))
    np.testing.assert_array_equal(by_name.result_.scores, by_position.result_.scores)
    assert by_name.score(X, names) == by_position.score(X, positions) > 0.7


def test_rows_that_disagree_are_refused_if_neither_x_nor_the_scores_have_labels():
    with pytest.raises(ValueError, match="row labels of y do not match those of references"):
        PredictorCombiner().fit(X, pd.Series(Y)[::-1], scores=SCORES, references=pd.DataFrame(X))


@pytest.mark.parametrize("columns", [list("aabb"), ["nnz", "mask", "size", "rank"]])
def test_any_column_names_serve(columns):
    model = PredictorCombiner([ReferenceDomain(OTHER, first_column, chart=QUICK)])
    found = model.fit_predict(pd.DataFrame(X, columns=columns), Y, scores=SCORES)
    np.testing.assert_array_equal(found, model.fit_predict(X, Y, scores=SCORES))


def test_score_says_that_labels_are_missing():
    with pytest.raises(ValueError, match="y is None"):
        PredictorCombiner().fit(X, Y, scores=SCORES).score(X, None, scores=SCORES)
