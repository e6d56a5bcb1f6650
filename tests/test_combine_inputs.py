"""`combine` on every usual form of input, on degenerate data, and on input that it must refuse."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pcfast import combine, kendall_score

N = 160
_rng = np.random.default_rng(0)
X = _rng.normal(size=(N, 4))
TRUTH = X[:, 0] + X[:, 1] ** 2
SCORES = 10 * (TRUTH + _rng.normal(size=N))
REFERENCES = _rng.normal(size=(N, 3)) + TRUTH[:, None] * [1, 0, 0]
Y = np.where(np.arange(N) < 70, TRUTH, np.nan)
CLASSES = np.where(np.isnan(Y), np.nan, TRUTH > 1)


@pytest.fixture(scope="module")
def plain():
    return combine(SCORES, REFERENCES, y=Y, X=X)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**31), decades=st.integers(0, 30))
def test_units_offsets_and_row_order_do_not_matter(plain, seed, decades):
    rng = np.random.default_rng(seed)
    order = rng.permutation(N)

    def in_other_units(values):
        shape = values.shape[1:]
        return (values[order] + rng.uniform(-1e3, 1e3, shape)) * 10 ** rng.uniform(-decades, decades, shape)

    unit = 10.0**-decades
    result = combine(*map(in_other_units, (SCORES, REFERENCES)), y=(Y[order] + 7) * unit, X=in_other_units(X))
    assert_allclose(result.scores / unit - 7, plain.scores[order], atol=5e-3)


def test_any_layout_gives_the_same_and_inputs_stay_whole(plain, tmp_path):
    np.save(tmp_path / "X.npy", np.asfortranarray(X))
    strided = np.repeat(REFERENCES, 2, axis=1)[:, ::2].astype(">f8")
    y = [None if np.isnan(value) else value for value in Y]
    result = combine(SCORES.tolist(), strided, y=y, X=np.load(tmp_path / "X.npy", mmap_mode="r"))
    assert_allclose(result.scores, plain.scores)
    single = combine(SCORES[:, None], REFERENCES.astype("f4"), y=Y, X=X.astype("f4"))
    assert_allclose(single.scores[:, 0], plain.scores, atol=0.02)


def test_pandas_rows_and_columns_are_matched(plain):
    references, features = pd.DataFrame(REFERENCES, columns=[*"abc"]), pd.DataFrame(X, columns=[*"wxyz"])
    scores = pd.Series(SCORES)
    result = combine(scores, references[::-1], y=pd.Series(Y, dtype="Float64")[::-1], X=features[::-1])
    assert_allclose(result.scores, plain.scores)
    assert result.reference_names == ("a", "b", "c")
    assert_allclose(result.predict(scores, references[[*"cab"]], features[[*"zyxw"]]), plain.scores)
    with pytest.raises(ValueError, match="column labels of references"):
        result.predict(scores, references.rename(columns={"a": "d"}), features)
    with pytest.raises(ValueError, match="row labels of y"):
        combine(scores, y=pd.Series(Y, index=range(1, N + 1)))


def test_targets_and_classes_are_matched_by_name():
    scores = pd.DataFrame({"low": 10 - SCORES, "high": SCORES - 10})
    y = pd.DataFrame({"high": Y, "low": -Y})
    assert_allclose(combine(scores, y=y).scores, combine(scores.to_numpy(), y=np.c_[-Y, Y]).scores)
    names = pd.Series(CLASSES).map({0: "low", 1: "high"})
    assert_allclose(combine(scores, y=names, X=X).scores, combine(scores.to_numpy(), y=CLASSES, X=X).scores)
    with pytest.raises(ValueError, match="'tall'"):
        combine(scores, y=names.replace("high", "tall"))


def with_outlier(values, row=3):
    values = values.copy()
    values[row] = 1e9
    return values


@pytest.mark.parametrize(
    "change",
    [
        {"references": np.c_[REFERENCES, REFERENCES, np.ones(N)]},
        {"references": np.ones((N, 2))},
        {"references": np.empty((N, 0))},
        {"references": with_outlier(REFERENCES)},
        {"X": np.zeros((N, 200))},
        {"X": np.sign(X[:, 0])},
        {"X": np.tile(X, 100) + _rng.normal(size=(N, 400))},
        {"X": with_outlier(X)},
        {"y": with_outlier(Y)},
        {"scores": with_outlier(SCORES)},
        {"scores": np.zeros(N)},
        {"scores": np.sign(SCORES - 10)},
    ],
)
def test_degenerate_columns_still_gain(change):
    inputs = {"scores": SCORES, "references": REFERENCES, "y": Y, "X": X} | change
    result = combine(**inputs)
    assert kendall_score(TRUTH[70:], result.scores[70:]) > kendall_score(TRUTH[70:], SCORES[70:]) + 0.02
    assert np.isfinite([result.gain, result.gain_stderr, *result.relevance]).all()


@pytest.mark.parametrize("n_rows", [2, 3, 9, 10, 13])
def test_a_handful_of_rows_keep_their_order_or_nearly(n_rows):
    result = combine(SCORES[:n_rows], REFERENCES[:n_rows], y=Y[:n_rows], X=X[:n_rows])
    assert abs(kendall_score(SCORES[:n_rows], result.scores)) >= (1 if n_rows < 10 else 0.8)


def test_duplicate_rows_get_equal_scores():
    twice = np.tile(np.arange(N), 2)
    result = combine(SCORES[twice], REFERENCES[twice], y=np.r_[Y, np.full(N, np.nan)], X=X[twice])
    assert_allclose(result.scores[:N], result.scores[N:], atol=1e-3)


def test_perfect_scores_are_kept():
    assert_allclose(combine(TRUTH, REFERENCES, y=Y, X=X).scores, TRUTH, atol=1e-2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": None}, "y= or pairs=.*settings="),
        ({"y": None, "method": "joint"}, "y= or pairs=.*settings="),
        ({"y": np.full(N, np.nan)}, "two different labels"),
        ({"y": np.ones(N)}, "two different labels"),
        ({"y": Y[:70]}, "y has 70 rows.*NaN"),
        ({"y": np.c_[Y, Y]}, "y has 2 column"),
        ({"y": np.where(np.isnan(Y), np.inf, Y)}, "y contains inf in row 70"),
        ({"scores": Y}, "scores contains NaN in row 70"),
        ({"scores": np.c_[SCORES, SCORES]}, "classes from 0 to 1"),
        ({"references": REFERENCES[1:]}, "references has 159 rows"),
        ({"references": np.zeros((N, 5000))}, "limited to 4,096"),
        ({"X": np.c_[X, np.where(np.isnan(Y), np.inf, 0)]}, "X contains inf in row 70"),
        ({"X": X + 0j}, "X holds complex"),
        ({"pairs": [(0, 1)]}, "not both"),
        ({"y": None, "pairs": [(0, N)]}, "pairs must hold row positions"),
        ({"y": None, "pairs": [(0, 1)], "task": "regression"}, "only give an order"),
        ({"y": None, "pairs": [(0, 1)], "scores": X}, "list of 4 arrays"),
        ({"trained_on": np.arange(N)}, "trained_on must be a mask"),
        ({"task": "rating"}, "task must be one of"),
        ({"method": "best"}, "method must be one of"),
        ({"settings": {"noise": 1}}, "settings apply to"),
        ({"settings": {"nois": 1}, "method": "joint"}, "'nois'"),
        ({"references": None, "method": "joint"}, "needs references"),
        ({"method": "joint", "trained_on": np.ones(N)}, "outside trained_on"),
        ({"reference_names": ["a"]}, "reference_names must list"),
        ({"reference_groups": [1, 2, 3]}, r"\(domain, chart\)"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": "a"}, "random_state"),
    ],
)
def test_bad_input_is_refused_by_name(change, message):
    with pytest.raises(ValueError, match=message):
        combine(**{"scores": SCORES, "references": REFERENCES, "y": Y} | change)


def test_predict_needs_the_inputs_of_the_fit(plain):
    with pytest.raises(ValueError, match="X is missing"):
        plain.predict(SCORES, REFERENCES)
    with pytest.raises(ValueError, match="references has 2 column"):
        plain.predict(SCORES, REFERENCES[:, :2], X)


def test_plain_scores_cannot_settle_rows_that_disagree(plain):
    table, backwards = pd.DataFrame(X), pd.DataFrame(REFERENCES)[::-1]
    with pytest.raises(ValueError, match="row labels of y do not match those of X, and scores has none"):
        combine(SCORES, y=pd.Series(Y)[::-1], X=table)
    with pytest.raises(ValueError, match="row labels of references do not match those of X"):
        plain.predict(SCORES, backwards, table)
    assert_allclose(combine(SCORES, pd.DataFrame(REFERENCES), y=pd.Series(Y), X=table).scores, plain.scores)


def test_a_column_of_classes_is_matched_by_name():
    logits = np.column_stack([SCORES - 10, 10 - SCORES])
    by_name = combine(pd.DataFrame(logits, columns=[1, 0]), y=pd.DataFrame(CLASSES))
    assert_allclose(by_name.scores, combine(logits, y=1 - CLASSES).scores)


def test_tiny_float32_columns_keep_their_meaning(plain):
    tiny = [(1e-39 * each).astype(np.float32) for each in (REFERENCES, X)]
    assert_allclose(combine(SCORES, tiny[0], y=Y, X=tiny[1]).scores, plain.scores, atol=0.01)


def test_errors_say_what_to_do_about_dropped_labels_dates_and_named_classes():
    scores = pd.Series(np.arange(20.0))
    with pytest.raises(ValueError, match=r"y.reindex\(scores.index\)"):
        combine(scores, y=scores[::2])
    with pytest.raises(ValueError, match=r"references .* holds a time: .* \(column 1\)"):
        combine(scores, pd.DataFrame({"size": scores, "day": pd.date_range("2020", periods=20)}), y=scores)
    with pytest.raises(ValueError, match="Pass scores as a DataFrame"):
        combine(np.c_[scores, -scores], y=["yes", "no"] * 10)
