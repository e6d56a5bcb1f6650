import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pcfast import kendall_score


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 6)), min_size=2, max_size=40))
def test_equals_the_count_over_all_pairs(rows):
    truth, scores = np.array(rows).T
    pairs = np.argwhere(truth[:, None] > truth)
    assume(len(pairs))
    expected = np.sign(scores[pairs[:, 0]] - scores[pairs[:, 1]]).mean()
    assert kendall_score(truth, scores) == expected


def test_ties_in_the_truth_do_not_count():
    assert kendall_score([1, 1, 2, 2], [1, 2, 3, 4]) == 1.0
    assert kendall_score([1, 1, 2, 2], [5, 5, 5, 5]) == 0.0


def test_many_rows():
    n = 100_000
    truth = np.arange(n)
    assert kendall_score(truth, -truth) == -1.0
    assert kendall_score(truth, np.roll(truth, n // 2)) == pytest.approx(-1 / (n - 1), rel=1e-12)


def test_pandas_rows_are_matched_or_refused():
    truth = pd.Series([1.0, 2.0, 3.0], index=list("abc"))
    assert kendall_score(truth, truth[::-1]) == 1.0
    with pytest.raises(ValueError, match="row labels of scores"):
        kendall_score(truth, truth.reset_index(drop=True))


@pytest.mark.parametrize(
    ("truth", "scores", "message"),
    [
        ([1, 1, 1], [1, 2, 3], "y_true ties all"),
        ([1, 2, 3], [1, 2], "scores has 2 entries"),
        ([1, np.nan, 3], [1, 2, 3], "y_true contains NaN in row 1"),
        ([], [], "y_true is empty"),
    ],
)
def test_bad_input(truth, scores, message):
    with pytest.raises(ValueError, match=message):
        kendall_score(truth, scores)
