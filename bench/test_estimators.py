"""Fits and predictions through the estimators, on a table of 20 columns and on texts.

The black boxes return stored scores, so the times are what pcfast adds. The peer is a short scikit-learn
pipeline that also learns from the labels: the encoded rows and the scores into gradient boosting.
"""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import pcfast

N_LABELS = 300


@cache
def make_rows(kind, n_rows):
    """Rows, the truth, and the scores of a deployed model and of a reference."""
    rng = np.random.default_rng(0)
    if kind == "texts":
        words = np.minimum(rng.zipf(1.3, (n_rows, 15)), 20_000)
        rows = pd.DataFrame({"text": [" ".join(f"w{word}" for word in row) for row in words]})
        truth = (words == 5).any(axis=1) - 1.0 * (words == 9).any(axis=1)
    else:
        numbers, codes = rng.normal(size=(n_rows, 12)), rng.integers(6, size=(n_rows, 8))
        truth = numbers[:, 0] * numbers[:, 1] + np.sin(codes[:, 0])
        numbers[rng.random(numbers.shape) < 0.05] = np.nan
        rows = pd.DataFrame(numbers).add_prefix("number ")
        rows = rows.join(pd.DataFrame(np.array([*"abcdef"])[codes]).add_prefix("category "))
    return rows, truth, truth[:, None] + rng.normal(size=(n_rows, 2))


class Boosted:
    def __init__(self, task, scores):
        self.task, self.scores = task, scores

    def fit(self, rows, y):
        if "text" in rows:
            encoding = make_pipeline(TfidfVectorizer(), TruncatedSVD(100, random_state=0)), "text"
        else:
            one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
            encoding = one_hot, make_column_selector(dtype_exclude="number")
        self.encoder = make_column_transformer(encoding, remainder="passthrough").fit(rows)
        kind = HistGradientBoostingClassifier if self.task == "classifier" else HistGradientBoostingRegressor
        self.model = kind().fit(self.features(rows[:N_LABELS]), y[:N_LABELS])
        return self

    def features(self, rows):
        return np.hstack([self.encoder.transform(rows), self.scores[rows.index]])

    def predict(self, rows):
        return self.model.predict(self.features(rows))


@pytest.mark.parametrize("contender", ["pcfast", "scikit-learn"])
@pytest.mark.parametrize("step", ["fit", "predict", "predict one row"])
@pytest.mark.parametrize(
    ("task", "kind", "n_rows"),
    [
        ("regressor", "table", 2_000),
        ("classifier", "table", 2_000),
        ("regressor", "table", 200_000),
        ("classifier", "texts", 20_000),
    ],
)
def test_estimators(race, size, task, kind, n_rows, step, contender):
    rows, truth, scores = make_rows(kind, size(n_rows, 400))
    y = np.where(np.arange(len(rows)) < N_LABELS, truth > 0 if task == "classifier" else truth, np.nan)
    model = Boosted(task, scores)
    if contender == "pcfast":
        estimator = pcfast.CombinedClassifier if task == "classifier" else pcfast.CombinedRegressor
        model = estimator(lambda some: scores[some.index, 0], references=lambda some: scores[some.index, 1])
    model.fit(rows, y)

    name, first = f"{task}, {kind} of {n_rows:,} rows, {step}", rows[:1]
    if step == "fit":  # pcfast's fit also scores all the rows, so the peer's does too
        fit = (
            (lambda: model.fit(rows, y).predict(rows))
            if contender != "pcfast"
            else lambda: model.fit(rows, y).result_.scores
        )
        assert len(race(name, contender, fit, rounds=3)) == len(rows)
    elif step == "predict":
        assert len(race(name, contender, lambda: model.predict(rows), rounds=3)) == len(rows)
    else:
        assert len(race(name, contender, lambda: model.predict(first))) == 1
