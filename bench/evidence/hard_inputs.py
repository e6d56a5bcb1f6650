"""Seeded inputs for the hard cases, and what a combination makes of their unlabelled rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.datasets import load_diabetes, load_digits
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

import pcfast
from pcfast._inputs.checks import Array

from .data import Study
from .peers import peer_predictions
from .tasks import Task

Figures = dict[str, float]
N_TRAIN = 100


@dataclass(frozen=True)
class Problem:
    """Scores are one value a row, or a probability for each class. `labelled` holds row positions."""

    scores: Array
    truth: Array
    X: Array | None
    labelled: Array
    references: Array | None = None

    @property
    def unlabelled(self) -> Array:
        return np.setdiff1d(np.arange(len(self.truth)), self.labelled)

    @property
    def y(self) -> Array:
        y = np.full(len(self.truth), np.nan)
        y[self.labelled] = self.truth[self.labelled]
        return y

    def lowest(self, key: Array, n_labels: int) -> Problem:
        """The same, with labels on the rows where `key` is lowest."""
        return replace(self, labelled=np.argsort(key, kind="stable")[:n_labels])

    def combine(self, **options: Any) -> pcfast.CombinationResult:
        return pcfast.combine(self.scores, self.references, **{"y": self.y, "X": self.X} | options)

    def squared_errors(self, scores: Array) -> Array:
        if self.scores.ndim == 1:
            return (scores.ravel() - self.truth) ** 2
        return ((scores - np.eye(scores.shape[1])[self.truth]) ** 2).sum(axis=1)

    def error_ratio(self, scores: Array) -> float:
        after, before = (self.squared_errors(s)[self.unlabelled].mean() for s in (scores, self.scores))
        return after / before

    def real_gain(self, scores: Array) -> float:
        """In Kendall's τ, or in accuracy for classes."""
        truth, both = self.truth[self.unlabelled], (scores[self.unlabelled], self.scores[self.unlabelled])
        after, before = (
            pcfast.kendall_score(truth, s) if s.ndim == 1 else np.mean(s.argmax(axis=1) == truth)
            for s in both
        )
        return after - before

    def figures(self, result: pcfast.CombinationResult) -> Figures:
        real = self.real_gain(result.scores)
        return {"MSE ×": self.error_ratio(result.scores), "`gain`": result.gain, "real": real}

    def measure(self, **options: Any) -> Figures:
        return self.figures(self.combine(**options))

    def beside_ensemble(self, **options: Any) -> Figures:
        """With the peers' ensemble as the yardstick of what is on offer."""
        task = Task("alone", self.scores.reshape(len(self.truth), -1), self.references, self.X, self.truth)
        offered = self.error_ratio(peer_predictions(task, self.labelled)["ensemble"])
        return self.measure(**options) | {"ensemble's ×": offered}


def deployed(X: Array, truth: Array, rng: Generator, model: Any = None, n_labels: int = 100) -> Problem:
    """A model, by default a small forest, that was trained on other rows. Labels fall at random."""
    train, rows = np.split(rng.permutation(len(X)), [min(N_TRAIN, len(X) // 3)])
    has_classes = truth.dtype.kind == "i"
    if model is None:
        model = (RandomForestClassifier if has_classes else RandomForestRegressor)(30, random_state=0)
    model.fit(X[train], truth[train])
    scores = model.predict_proba(X[rows]) if has_classes else model.predict(X[rows])
    return Problem(scores, truth[rows], X[rows], np.arange(n_labels))


def tickets(study: Study, rng: Generator) -> Problem:
    """One of atp1d's six prices, by the seed."""
    data = study.dataset("atp1d")
    return deployed(data.X, rng.choice(data.Y.T), rng, n_labels=min(100, len(data.X) // 3))


def diabetes(rng: Generator, model: Any = None, n_labels: int = 100) -> Problem:
    X, y = load_diabetes(return_X_y=True)
    return deployed(scale(X), y, rng, model, n_labels)


def digits(rng: Generator) -> Problem:
    X, y = load_digits(return_X_y=True)
    return deployed(X, y.astype(int), rng)


def smooth(rng: Generator, n_rows: int = 1000) -> tuple[Array, Array]:
    """Six features and a signal of about unit variance, which a small forest learns only in part."""
    X = rng.normal(size=(n_rows, 6))
    return X, 0.6 * X[:, 0] + 0.5 * X[:, 1] - 0.4 * X[:, 2] + 0.3 * X[:, 3] + 0.5 * np.sin(2 * X[:, 4])


def near_ten(rng: Generator) -> Problem:
    X, signal = smooth(rng)
    return deployed(X, 10 + signal + rng.normal(0, 0.3, len(X)), rng)


def prices(rng: Generator, n_labels: int) -> Problem:
    X, signal = smooth(rng, 2000)
    return deployed(X, np.exp(4 + 1.3 * rng.normal(signal, 0.3)), rng, n_labels=n_labels)


def rates(rng: Generator) -> Problem:
    X, signal = smooth(rng)
    return deployed(X, expit(3 * signal + rng.normal(0, 0.5, len(X))), rng)


def series(rng: Generator, trend: float = 0.0, period: int = 365, n_days: int = 1500) -> Problem:
    """The scores are the true seasonal mean, and the noise has autocorrelation 0.9. X is the day."""
    day = np.arange(n_days, dtype=float)
    season = 20 + 10 * np.sin(2 * np.pi * day / period)
    noise = lfilter([1], [1, -0.9], rng.normal(size=n_days))
    return Problem(season, season + noise + trend * day / n_days, day[:, None], np.arange(100))


def repeated(subjects: Problem, rng: Generator, times: int = 5) -> tuple[Problem, Array]:
    """Each row `times` times with 10% jitter in X, all labelled or none, and each row's subject."""
    subject = np.repeat(np.arange(len(subjects.truth)), times)
    X = subjects.X[subject] + 0.1 * rng.normal(size=(len(subject), subjects.X.shape[1]))
    slope = Ridge(1e-6).fit(subjects.X, subjects.scores).coef_
    scores = subjects.scores[subject] + (X - subjects.X[subject]) @ slope
    return Problem(
        scores, subjects.truth[subject], X, np.flatnonzero(np.isin(subject, subjects.labelled))
    ), subject
