"""Tasks on real tables and pretrained models: a deployed model's scores, references, features and the truth.

A data folder holds `tables/<name>.csv.gz`, each with a column `target` and a line (name, task) in
`tables/index.csv`, and `models/<name>.npz` with `scores`, `references`, `X` and `y`. The four families:

- alone: a linear, boosted or forest model that was trained on 300 other rows, with no references.
- team: the same, beside five models that saw other rows and 70% of the columns, and three useless ones.
- drift: a model that was trained mostly on the other half of an informative column's range.
- pretrained: a text model's logits or cosines, beside other models' outputs.
"""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax
from scipy.stats import rankdata
from sklearn import ensemble, linear_model
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pcfast._inputs.checks import Array

FAMILIES = ("alone", "team", "drift", "pretrained")
MOST_ROWS, FEWEST_ROWS = 1300, 600  # of a task
DEPLOYED_ROWS, OTHER_ROWS = 300, 600  # that train the deployed model, and any other
USEFUL_REFERENCES, USELESS_REFERENCES = 5, 3


@dataclass(frozen=True)
class Task:
    """`scores` and `goal` are rows × columns. For classes, `y` holds positions and `goal` is one-hot."""

    family: str
    scores: Array
    references: Array | None
    X: Array
    y: Array

    @property
    def has_classes(self) -> bool:
        return self.scores.shape[1] > 1

    @property
    def goal(self) -> Array:
        return _as_columns(self.y, self.scores.shape[1])

    def initial(self, labelled: Array) -> Array:
        """What gains are measured from. A pretrained model's scores first get a line or a temperature."""
        if self.family != "pretrained":
            return self.scores
        if not self.has_classes:
            line = linear_model.LinearRegression().fit(self.scores[labelled], self.goal[labelled])
            return line.predict(self.scores)
        logits = np.multiply.outer(np.geomspace(0.5, 16, 21), self.scores / self.scores.std())
        likelihoods = log_softmax(logits[:, labelled], axis=2)[:, np.arange(len(labelled)), self.y[labelled]]
        return np.exp(log_softmax(logits[likelihoods.sum(axis=1).argmax()], axis=1))


@dataclass(frozen=True)
class Table:
    """`width` is the number of classes, or 1 for values."""

    X: Array
    y: Array
    width: int

    def predictions(self, learner: int, train: Array, rows: Array) -> Array:
        model = _learner(learner, self.width > 1).fit(self.X[train], self.y[train])
        if self.width == 1:
            return model.predict(self.X[rows])[:, None]
        return model.predict_proba(self.X[rows]) @ np.eye(self.width)[model.classes_]


def table_names(data: Path) -> list[str]:
    return list(_index(data).index)


def model_names(data: Path) -> list[str]:
    """The files of `models/` that hold a model's scores. Others hold only features."""
    return [path.stem for path in sorted((data / "models").glob("*.npz")) if "scores" in np.load(path)]


def model_task(data: Path, name: str) -> Task:
    with np.load(data / "models" / f"{name}.npz") as file:
        scores, references, X, y = (file[key].astype(float) for key in ("scores", "references", "X", "y"))
    if scores.ndim == 1:
        return Task("pretrained", scores[:, None], references, X, y)
    return Task("pretrained", scores, references, X, y.astype(int))


def table_tasks(data: Path, name: str, seed: int) -> dict[str, Task]:
    """A task for each family. There is none under drift if one side of the split has a single class."""
    table, rng = read_table(data, name), np.random.default_rng([seed, zlib.crc32(name.encode())])
    n_rows, n_columns = table.X.shape
    n_past = min(n_rows // 2, n_rows - FEWEST_ROWS)
    past, rows = np.split(rng.permutation(n_rows), [n_past])
    rows, learner = rows[:MOST_ROWS], int(rng.integers(3))
    scores = table.predictions(learner, past[:DEPLOYED_ROWS], rows)

    references = []
    for k in range(USEFUL_REFERENCES + USELESS_REFERENCES):
        columns = rng.permutation(n_columns)[: math.ceil(7 * n_columns / 10)]
        y = table.y if k < USEFUL_REFERENCES else rng.permutation(table.y)
        theirs = Table(table.X[:, columns], y, table.width)
        outputs = theirs.predictions(learner + k + 1, rng.permutation(past)[:OTHER_ROWS], rows)
        references.append(outputs[:, 1:] if table.width == 2 else outputs)
    tasks = [
        Task("alone", scores, None, table.X[rows], table.y[rows]),
        Task("team", scores, np.hstack(references), table.X[rows], table.y[rows]),
    ]

    position = rng.choice([-1, 1]) * _informative_ranks(table) + rng.normal(0, 0.1, n_rows)
    past, rows = map(rng.permutation, np.split(position.argsort(), [n_past]))
    past, rows = past[:OTHER_ROWS], rows[:MOST_ROWS]
    if np.ptp(table.y[past]) and np.ptp(table.y[rows]):
        scores = table.predictions(learner, past, rows)
        tasks.append(Task("drift", scores, None, table.X[rows], table.y[rows]))
    return {task.family: task for task in tasks}


def read_table(data: Path, name: str) -> Table:
    """Numbers are standardised, with the median for blanks. Text is one-hot, in at most 12 columns each."""
    frame = pd.read_csv(data / "tables" / f"{name}.csv.gz")
    frame = frame[frame["target"].notna()]
    target = frame.pop("target").to_numpy()
    numbers = frame.select_dtypes(["number", "bool"]).astype(float)
    text = frame.drop(columns=numbers.columns).astype(object).fillna("").astype(str)
    encoders = StandardScaler(), OneHotEncoder(max_categories=12, sparse_output=False)
    parts = zip(encoders, (numbers.fillna(numbers.median()), text), strict=True)
    X = np.hstack([encoder.fit_transform(part) for encoder, part in parts if part.shape[1]])
    if _index(data).loc[name, "task"] == "regression":
        return Table(X, target.astype(float), 1)
    classes, y = np.unique(target, return_inverse=True)
    return Table(X, y, len(classes))


def _index(data: Path) -> pd.DataFrame:
    return pd.read_csv(data / "tables" / "index.csv", index_col="name")


def _as_columns(y: Array, width: int) -> Array:
    return y[:, None] if width == 1 else np.eye(width)[y]


def _informative_ranks(table: Table) -> Array:
    """The ranks, in (0, 1], of the column whose ranks covary most with the target."""
    ranks, goal = rankdata(table.X, axis=0) / len(table.X), _as_columns(table.y, table.width)
    covariances = (goal - goal.mean(axis=0)).T @ (ranks - 0.5)
    return ranks[:, np.abs(covariances).sum(axis=0).argmax()]


def _learner(number: int, for_classes: bool) -> Any:
    """Linear, boosted and forest models in turn."""
    if for_classes:
        models = (
            linear_model.LogisticRegression(C=0.3, max_iter=500),
            ensemble.HistGradientBoostingClassifier(max_iter=25, min_samples_leaf=10),
            ensemble.RandomForestClassifier(40, random_state=0),
        )
    else:
        models = (
            linear_model.RidgeCV(np.logspace(-1, 3, 9)),
            ensemble.HistGradientBoostingRegressor(max_iter=60, min_samples_leaf=10),
            ensemble.RandomForestRegressor(40, max_features=0.4, random_state=0),
        )
    return models[number % len(models)]
