"""Black boxes: the kinds that serve, how they are called, and what happens when they fail."""

import json
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from pcfast import ChartMap, PredictorCombiner, ReferenceDomain
from pcfast.references import BlackBoxError

RNG = np.random.default_rng(0)
X, OTHER = RNG.standard_normal((50, 4)), RNG.standard_normal((40, 3))
Y = np.where(np.arange(50) < 30, X[:, 0] + X[:, 1], np.nan)
QUICK = ChartMap(None, max_iter=1)


def outputs(predictors, sample=OTHER, **options):
    """What the predictors give on OTHER itself."""
    domain = ReferenceDomain(sample, predictors, **options)
    return list(domain.evaluate("d", {"same": lambda rows: rows}, OTHER, None).values())


def fit(*domains, model=None, rows=X):
    return (model or PredictorCombiner()).set_params(domains=domains).fit(rows, Y, scores=X[:, 0])


@pytest.fixture
def chart_fits(monkeypatch):
    fits, original = [], ChartMap.fit
    monkeypatch.setattr(ChartMap, "fit", lambda self, X: fits.append(1) or original(self, X))
    return fits


def test_fitted_scikit_learn_models_serve_as_they_are():
    classes = OTHER[:, 0] > 0
    linear, ridge = LogisticRegression().fit(OTHER, classes), Ridge().fit(OTHER, OTHER[:, 1])
    forest = RandomForestClassifier(3).fit(OTHER, classes)
    expected = linear.decision_function(OTHER), ridge.predict(OTHER), forest.predict_proba(OTHER)
    for found, wanted in zip(outputs([linear, ridge, forest]), expected, strict=True):
        np.testing.assert_allclose(found, wanted.reshape(40, -1))


@pytest.mark.filterwarnings("error")
def test_models_fitted_to_dataframes_get_their_columns_by_name():
    table = pd.DataFrame(OTHER, columns=list("abc"))
    model = make_pipeline(make_column_transformer(("passthrough", ["a"])), Ridge())
    model.fit(table[["c", "a", "b"]], table["a"])
    for found in outputs([model, model.predict], table):
        np.testing.assert_allclose(found[:, 0], model.predict(table))
    unlabelled = outputs(Ridge().fit(table, table["a"]))[0]
    np.testing.assert_allclose(unlabelled[:, 0], OTHER[:, 0], atol=0.2)


def test_torch_modules_run_in_evaluation_mode_and_are_left_as_they_were():
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2), torch.nn.Dropout())
    (found,) = outputs(module)
    assert all(part.training for part in module.modules())
    assert module[1].num_batches_tracked == 0
    np.testing.assert_allclose(found, module.eval()(torch.tensor(OTHER).float()).detach(), atol=1e-6)


def test_each_black_box_has_its_batch_size_and_its_own_copy_of_the_rows():
    sizes = {"small": [], "default": []}

    def box(name):
        def call(rows):
            sizes[name].append(len(rows))
            rows *= 2
            return rows

        return call

    for found in outputs({name: box(name) for name in sizes}, batch_size={"small": 16}):
        np.testing.assert_array_equal(found, 2 * OTHER)
    assert sizes == {"small": [16, 16, 8], "default": [40]}


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        (lambda rows: 1 / 0, "ZeroDivisionError"),
        (lambda rows: np.where(np.arange(len(rows)) == 3, np.nan, 0), "NaN in row 3"),
        (lambda rows: rows[1:], r"shape \(29, 3\) for 30 rows"),
        (lambda rows: rows[:, :, None], "must have shape"),
        (lambda rows: ["yes"] * len(rows), "holds text"),
        (lambda rows: None, "is None"),
        (lambda rows: rows[:, : len(rows) // 10], r"2 column\(s\), but 3 before"),
    ],
)
def test_errors_name_the_reference(box, cause):
    with pytest.raises(BlackBoxError, match=f"Reference 'furry' of domain 'animals'.*{cause}"):
        fit(
            ReferenceDomain(OTHER, {"fine": np.sin, "furry": box}, name="animals", chart=QUICK, batch_size=30)
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": [[np.nan]]}, "X contains NaN"),
        ({"predictors": {}}, "predictors is empty"),
        ({"predictors": {"a": 3}}, r"predictors\['a'\] must be callable"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"batch_size": {"typo": 5}}, "batch_size names 'typo'"),
        ({"same_space": "no"}, "same_space must be"),
        ({"chart": "best"}, "chart must be"),
        ({"cache": True}, "cache must be"),
    ],
)
def test_bad_domains_are_refused_when_they_are_made(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ReferenceDomain(**({"X": OTHER, "predictors": np.sin} | options))


@pytest.mark.parametrize(
    ("sample", "options", "expected"),
    [
        (X + 1, {}, ["identity", "moments", "learnt"]),
        (pd.DataFrame(X, columns=list("dcba")), {}, ["identity", "moments", "learnt"]),
        (pd.DataFrame(X, columns=list("wxyz")), {}, ["learnt"]),
        (X + 1, {"same_space": False}, ["learnt"]),
        (X + 1, {"chart": "identity"}, ["identity"]),
        (OTHER, {"chart": {"pca": PCA(3).fit(X), "cut": lambda rows: rows[:, :3]}}, ["pca", "cut"]),
    ],
)
def test_candidate_charts(sample, options, expected):
    model = fit(ReferenceDomain(sample, np.sin, **options), rows=pd.DataFrame(X, columns=list("abcd")))
    assert list(model.charts_[0]) == expected


def test_a_given_chart_is_used_as_it_is(chart_fits):
    chart, seen = ChartMap(OTHER, max_iter=1).fit(X[:20]), []
    fit(ReferenceDomain(OTHER, lambda rows: seen.append(rows) or rows, chart=chart))
    np.testing.assert_array_equal(seen[0], chart.transform(X))
    assert len(chart_fits) == 1
    with pytest.raises(BlackBoxError, match="Chart 'given' of domain 0 returned 4 column"):
        fit(ReferenceDomain(OTHER, np.sin, chart=np.negative))


def test_charts_of_a_failed_fit_are_not_reused_for_other_data(chart_fits):
    model = PredictorCombiner()
    with pytest.raises(BlackBoxError):
        fit(ReferenceDomain(OTHER, lambda rows: None, chart=QUICK), model=model)
    fit(ReferenceDomain(OTHER, np.sin, chart=QUICK), model=model, rows=X**3)
    assert len(chart_fits) == 2


@pytest.fixture
def service():
    """A scoring service on loopback that fails its third request. Yields its address and the batch sizes."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            rows = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(len(rows))
            self.send_response(503 if len(requests) == 3 else 200)
            self.end_headers()
            self.wfile.write(json.dumps([row[0] for row in rows]).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()
        thread.join()


def test_a_retry_after_a_service_fails_repeats_neither_charts_nor_calls(service, tmp_path, chart_fits):
    address, requests = service
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(rows):
        with opener.open(address, json.dumps(rows.tolist()).encode(), timeout=10) as response:
            return json.load(response)

    remote = ReferenceDomain(OTHER, {"remote": call}, chart=QUICK, batch_size=15, cache=tmp_path)
    model = PredictorCombiner()
    with pytest.raises(BlackBoxError, match=r"'remote'.*503"):
        fit(remote, model=model)
    fit(remote, model=model)
    assert (len(chart_fits), requests) == (1, [15, 15, 15, 15, 5])
    local = fit(ReferenceDomain(OTHER, lambda rows: rows[:, 0], chart=QUICK))
    np.testing.assert_array_equal(model.result_.scores, local.result_.scores)
    fit(remote)
    assert len(requests) == 5


def test_domains_with_the_same_names_do_not_share_cached_outputs(tmp_path):
    outputs(np.sin, cache=tmp_path)
    np.testing.assert_array_equal(outputs(np.cos, OTHER + 1, cache=str(tmp_path))[0], np.cos(OTHER))


@pytest.mark.parametrize("columns", [slice(1), slice(2)])
def test_a_batch_of_one_row_may_come_back_squeezed(columns):
    (found,) = outputs(lambda rows: rows[:, columns].squeeze(), batch_size=len(OTHER) - 1)
    np.testing.assert_array_equal(found, OTHER[:, columns])


def test_the_columns_of_a_given_chart_are_matched_to_the_sample():
    sample, seen = pd.DataFrame(OTHER, columns=list("abc")), []

    def backwards(rows):
        return pd.DataFrame(rows[:, :3], columns=list("cba"))

    fit(ReferenceDomain(sample, lambda rows: seen.append(rows) or rows, chart=backwards))
    np.testing.assert_array_equal(seen[0], X[:, 2::-1])


def test_clip_serves_a_predictor_of_positive_values():
    sample, seen = np.exp(X), []

    def logarithm(rows):
        seen.append(rows)
        return np.log(np.where(rows > 0, rows, np.nan))

    with pytest.raises(BlackBoxError) as failure:
        fit(ReferenceDomain(sample, logarithm, chart="identity"))
    assert "clip=True" in failure.value.__notes__[0]
    fit(ReferenceDomain(sample, logarithm, chart="identity", clip=True))
    fit(ReferenceDomain(sample, logarithm))
    for rows in seen[1:3]:
        np.testing.assert_array_equal(rows, np.clip(X, sample.min(axis=0), sample.max(axis=0)))


def test_a_retry_keeps_charts_apart_that_differ_only_in_their_seed():
    charts = {seed: ChartMap(None, max_iter=1, random_state=seed) for seed in (0, 1)}
    model = PredictorCombiner()
    with pytest.raises(BlackBoxError):
        fit(ReferenceDomain(OTHER, lambda rows: None, chart=charts), model=model)
    fit(ReferenceDomain(OTHER, np.sin, chart=charts), model=model)
    assert [chart.random_state for chart in model.charts_[0].values()] == [0, 1]


def test_a_forest_with_several_labels_gives_a_column_for_each_class_of_each():
    X = np.random.default_rng(0).normal(size=(60, 3))
    domain = ReferenceDomain(X, RandomForestClassifier(3, random_state=0).fit(X, X > 0), chart="identity")
    model = PredictorCombiner([domain]).fit(X, X[:, 0] + X[:, 1], scores=X[:, 0])
    assert len(model.result_.relevance) == 6
    assert model.predict(X[:1], scores=X[:1, 0]) == pytest.approx(model.result_.scores[:1])
