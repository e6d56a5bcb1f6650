"""Rows as users hold them: tables, texts and sparse matrices, encoded for the combination."""

import datetime as dt
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from raw_rows import bookings, reviews

from pcfast import combine
from pcfast._inputs.encoder import RowEncoder

TABLE, PRICE = bookings(400)
FORMS = {
    "pandas": lambda table: table,
    "nullable": lambda table: table.convert_dtypes(),
    "arrow-backed": lambda table: pa.Table.from_pandas(table).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": lambda table: pa.Table.from_pandas(table, preserve_index=False),
    "polars": lambda table: pl.from_pandas(table.assign(floor=table.floor.cat.rename_categories(str))),
}


def error_ratio(X, truth, n_labels=200):
    scores = truth.mean() + 0.1 * np.random.default_rng(0).normal(size=len(truth))
    y = np.where(np.arange(len(truth)) < n_labels, truth, np.nan)
    result = combine(scores, y=y, X=X, task="regression")
    assert_allclose(result.predict(scores[:7], X=X[:7]), result.scores[:7], rtol=1e-4, atol=1e-4)
    return np.mean((result.scores - truth)[n_labels:] ** 2) / np.mean((scores - truth)[n_labels:] ** 2)


@pytest.mark.parametrize("form", FORMS)
def test_every_library_gives_the_same_encoding_in_bulk_and_row_by_row(form):
    expected = RowEncoder.fit_transform(TABLE)[1]
    encoder, encoded = RowEncoder.fit_transform(FORMS[form](TABLE))
    assert np.isfinite(encoded).all()
    assert_array_equal(encoded, expected)
    for row in range(25):
        assert_allclose(encoder.transform(FORMS[form](TABLE[row : row + 1]))[0], expected[row], atol=1e-6)


def test_rows_may_come_in_another_form_than_the_fits():
    encoder, encoded = RowEncoder.fit_transform(TABLE)
    for rows in TABLE.to_dict("records"), TABLE.to_numpy(), TABLE.to_numpy().tolist(), TABLE.astype(object):
        assert_array_equal(encoder.transform(rows), encoded)
    elsewhere = TABLE.assign(booked=TABLE.booked.dt.tz_convert("Asia/Tokyo"), floor=TABLE.floor.astype(float))
    assert_array_equal(encoder.transform(elsewhere), encoded)


@pytest.mark.parametrize(
    ("column", "effect"),
    [
        ("nights", TABLE.nights.isna()),
        ("city", TABLE.city == "Oslo"),
        ("floor", TABLE.floor == 2),
        ("member", TABLE.member),
        ("arrival", TABLE.arrival.dt.day_of_week >= 5),
        ("arrival", TABLE.arrival.dt.month.between(5, 9)),
        ("note", TABLE.note.str.contains("suite", na=False)),
    ],
)
def test_the_combination_learns_from_each_kind_of_column(column, effect):
    assert error_ratio(TABLE[[column]], effect.to_numpy(float)) < 0.35


def test_a_list_of_texts_is_learnt_from_in_any_container():
    texts, mood = reviews(500)
    assert error_ratio(texts, mood) < 0.5
    expected = RowEncoder.fit_transform(texts)[1]
    for form in (
        tuple,
        np.array,
        pd.array,
        pd.Index,
        pd.Series,
        pl.Series,
        pa.array,
        lambda each: pa.chunked_array([each]),
    ):
        assert_array_equal(RowEncoder.fit_transform(form(texts))[1], expected)


def test_a_blank_never_becomes_a_value():
    codes = pd.DataFrame({"code": pd.Categorical([1, None, 2, 1, None, 2]), "count": range(6)})
    words = pa.table({"code": pa.array(["a", None, "b"] * 2).dictionary_encode(), "count": range(6)})
    for table in codes, words:
        assert_array_equal(RowEncoder.fit_transform(table)[1][:3], [[0, 0, 1, 0], [1, 1, 0, 0], [2, 0, 0, 1]])


def test_unseen_categories_and_new_blanks_are_encoded():
    encoder, _ = RowEncoder.fit_transform(pd.DataFrame({"size": [1, 2, 2, 9], "kind": [*"abab"]}))
    new = pd.DataFrame({"size": [None, 5], "kind": ["z", None]})
    assert_array_equal(encoder.transform(new), [[2, 0, 0], [5, 0, 0]])
    with pytest.raises(ValueError, match="Column 'size' of X held numbers in the fit, but now holds 'big'"):
        encoder.transform(new.assign(size="big"))


def test_python_values_are_encoded_by_their_types():
    rows = [[Decimal(k), dt.timedelta(minutes=k), dt.time(k), k > 1, None] for k in range(3)]
    assert_array_equal(RowEncoder.fit_transform(rows)[1][2], [2, 120, 7200, 1])
    days = [dt.date(2024, 1, 5), dt.date(2024, 1, 6), None]
    assert_array_equal(RowEncoder.fit_transform(days)[1], RowEncoder.fit_transform(pl.Series(days))[1])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_finite_matrix_is_not_copied(dtype):
    X = np.random.default_rng(0).normal(size=(50, 3)).astype(dtype)
    encoder, encoded = RowEncoder.fit_transform(X)
    assert np.shares_memory(encoded, X)
    assert np.shares_memory(encoder.transform(X), X)
    assert_array_equal(RowEncoder.fit_transform(scipy.sparse.coo_array(X))[1], X)


def test_a_million_sparse_columns_are_never_dense():
    rng = np.random.default_rng(0)
    topic, size = rng.integers(4, size=600), rng.normal(2000, 1, 600)
    words = rng.integers(1, 10**6, (4, 150))[topic[:, None], rng.integers(150, size=(600, 20))]
    columns, values = np.c_[np.zeros(600, int), words], np.c_[size, np.ones(words.shape)]
    X = scipy.sparse.csr_matrix((values.ravel(), columns.ravel(), 21 * np.arange(601)), (600, 10**6))
    RowEncoder.fit_transform(X[:50])  # imports
    tracemalloc.start()
    RowEncoder.fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6  # one dense row
    assert error_ratio(X, 2.0 * (topic == 1) + size - 2000) < 0.3


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ("one text", TypeError, "X must be a table"),
        ([[1, 2], [3]], ValueError, "differ in length"),
        (pd.DataFrame({"a": ["x", "y"], "b": [0, np.inf]}), ValueError, r"inf in row 1 \(column 1\)"),
        (scipy.sparse.diags_array([1] * 200 + [np.inf]), ValueError, r"inf in row 200 \(column 200\)"),
    ],
)
def test_what_cannot_be_rows_is_refused(X, error, message):
    with pytest.raises(error, match=message):
        RowEncoder.fit_transform(X)


def test_a_tables_rows_and_columns_are_matched_by_label():
    scores, y = pd.Series(PRICE / 2), pd.Series(PRICE).where(TABLE.index < 100)
    result = combine(scores, y=y, X=TABLE[::-1], task="regression")
    assert_allclose(result.predict(scores, X=TABLE.iloc[::-1, ::-1]), result.scores)
    assert_allclose(result.predict(PRICE / 2, X=FORMS["polars"](TABLE.iloc[:, ::-1])), result.scores)


def test_many_categories_that_share_their_words_stay_apart():
    rng = np.random.default_rng(0)
    grades = np.array([letter + sign for letter in "ABCDEFGHIJKL" for sign in ("", "+", "-", "--")])
    codes = rng.integers(48, size=1000)
    assert error_ratio(pd.DataFrame({"grade": grades[codes]}), rng.normal(size=48)[codes]) < 0.2
