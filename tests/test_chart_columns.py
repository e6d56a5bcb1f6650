"""Charts into tables: a black box gets rows that could be its own, whatever the units."""

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, load_wine

from pcfast import ChartMap, PredictorCombiner, ReferenceDomain, load, save

X, Y = load_diabetes(return_X_y=True)
_rng, _N = np.random.default_rng(0), 3000
PEOPLE = pd.DataFrame(
    {
        "income": _rng.lognormal(10, 1.5, _N),
        "age": _rng.integers(18, 90, _N),
        "owner": _rng.random(_N) < 0.3,
        "plan": _rng.choice([10, 20, 50], _N),
        "planet": 3,
    }
).join(pd.get_dummies(_rng.choice([*"abcd"], _N, p=[0.6, 0.25, 0.1, 0.05]), dtype="u1"))


def rows_given(sample, **options):
    """What a black box is called with under each chart, and the combiner."""
    seen = []
    domain = ReferenceDomain(sample, lambda rows: seen.append(rows) or rows[:, 0], **options)
    return seen, PredictorCombiner([domain]).fit(X, Y, scores=X[:, 2])


@pytest.mark.parametrize("sample", [load_wine().data, PEOPLE.to_numpy(float)], ids=["wine", "people"])
def test_every_column_has_the_samples_range_spread_and_kind(sample):
    (rows,), model = rows_given(sample)
    model.predict(np.vstack([-50 * X[:9], 1e6 * X[:9]]), scores=np.zeros(18))
    far = model.charts_[0]["learnt"].transform(np.vstack([-50 * X, 1e6 * X]))
    for each in rows, far:
        assert ((each >= sample.min(axis=0)) & (each <= sample.max(axis=0))).all()
        assert (each % 1 == 0)[:, (sample % 1 == 0).all(axis=0)].all()
    assert (rows.std(axis=0) <= 1.5 * sample.std(axis=0)).all()
    assert (rows.std(axis=0) >= sample.std(axis=0) / 1.5).all()
    assert_allclose(np.median(rows, axis=0), np.median(sample, axis=0), rtol=0.1)


def test_codes_and_one_hot_groups_stay_valid():
    many = np.random.default_rng(0).multivariate_normal(X.mean(axis=0), np.cov(X.T), 4000)
    rows = ChartMap(PEOPLE, match_columns=True).fit(many[:1000]).transform(many[1000:])
    assert set(rows[:, 3]) == {10, 20, 50}
    assert_array_equal(rows[:, 5:].sum(axis=1), 1)
    assert_allclose(rows[:, 5:].mean(axis=0), [0.6, 0.25, 0.1, 0.05], atol=0.06)


def test_units_do_not_matter():
    sample, ours, theirs = load_wine().data / 3, 4.0 ** np.arange(10), 8.0 ** -np.arange(13)
    chart = ChartMap(sample, match_columns=True).fit(X)
    assert chart.mmd2_ < 0.01
    assert chart.hsic_ > 0.9
    in_other_units = ChartMap(sample * theirs, match_columns=True).fit_transform(X * ours)
    assert_allclose(in_other_units / theirs, chart.transform(X), rtol=1e-3)


def test_a_guessed_identity_stays_in_range_and_one_that_is_asked_for_is_untouched():
    sample = PEOPLE.assign(extra=_rng.random(_N)).to_numpy(float)
    for rows in rows_given(sample)[0]:
        assert ((rows >= sample.min(axis=0)) & (rows <= sample.max(axis=0))).all()
        assert (rows[:, 1:9] % 1 == 0).all()
    assert_array_equal(rows_given(sample, same_space=True)[0][0], X)
    assert_array_equal(
        rows_given(sample, match_columns=False)[0][2], ChartMap(sample, start="auto").fit_transform(X)
    )


@pytest.mark.parametrize(
    "sample", [PEOPLE.astype({"plan": "category"}), pl.from_pandas(PEOPLE), pa.table(PEOPLE)]
)
def test_a_model_of_a_table_gets_that_kind_of_table(sample, tmp_path):
    class Model:
        feature_names_in_ = np.array(PEOPLE.columns, dtype=object)

        def predict(self, rows):
            assert type(rows) is type(sample)
            assert nw.from_native(rows).schema == nw.from_native(sample).schema
            return rows["age"]

    model = PredictorCombiner([ReferenceDomain(sample, Model())]).fit(X, Y, scores=X[:, 2])
    save(model, tmp_path / "model.npz")
    model = load(tmp_path / "model.npz", [Model()])
    assert model.predict(X[:1], scores=X[:1, 2]) == pytest.approx(model.result_.scores[:1])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_matched_chart_is_saved_and_maps_each_row_alone(dtype, tmp_path):
    chart = ChartMap(PEOPLE.to_numpy(dtype), match_columns=True).fit(X.astype(dtype))
    save(chart, tmp_path / "chart.npz")
    expected = chart.transform(X)
    assert expected.dtype == dtype
    assert_array_equal(load(tmp_path / "chart.npz").transform(X), expected)
    assert_allclose(chart.transform(X[:1]), expected[:1], rtol=1e-4)
