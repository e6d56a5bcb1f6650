"""The data sets, their splits, and the predictors that the experiments start from.

A data folder holds one `<name>.npz` a set, with features `X` and either targets `Y` (rows × targets, named
by `target_names`) or classes `y`. The sets of ResNet features are in `models/`, and also hold ImageNet
`logits`. `tasks.py` describes the rest of `models/`, and `tables/`. docs/results.md lists the sets' sources.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import joblib
import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.preprocessing import scale

import pcfast
from pcfast._inputs.checks import Array

T = TypeVar("T")

AMAZON, CALTECH = "office_amazon_surf", "office_caltech_surf"
REFERENCE_SETS = ("pubfig", "osr", "isolet", "coil20", "usps", "scene", "yeast", CALTECH, "atp1d", "oes10")
REGRESSION_SETS = ("atp1d", "oes10")
RESNET_SETS = ("pubfig_resnet", "osr_resnet")
# For each target, the set of ResNet features that shows other images.
OTHER_RESNET = {
    "pubfig": "osr_resnet",
    "pubfig_resnet": "osr_resnet",
    "osr": "pubfig_resnet",
    "osr_resnet": "pubfig_resnet",
}
_SAME_SUBJECTS = {"pubfig900": "pubfig", "pubfig_resnet": "pubfig", "osr_resnet": "osr"}


@dataclass(frozen=True)
class Dataset:
    name: str
    X: Array
    Y: Array
    target_names: tuple[str, ...]
    classes: Array | None


@dataclass(frozen=True)
class Split:
    """Disjoint rows: those that train the initial predictor, those whose labels are given, and the rest."""

    train: Array
    labelled: Array
    test: Array

    def visible(self, Y: Array) -> Array:
        """`Y` with NaN outside the labelled rows."""
        y = np.full(Y.shape, np.nan)
        y[self.labelled] = Y[self.labelled]
        return y


@dataclass(frozen=True)
class KernelRankers:
    """RBF rankers that share their landmarks, as one black box with a column each."""

    landmarks: Array
    gamma: float
    coef: Array

    def __call__(self, X: Array) -> Array:
        return pcfast.kernel_matmul(X.astype(np.float64), self.landmarks, self.coef, gamma=self.gamma)


class Study:
    """A data folder, with whatever is slow to compute kept in a cache folder.

    The cache knows entries by name alone: empty it when the data or the code changes.
    """

    def __init__(
        self,
        data: str | Path,
        cache: str | Path,
        n_train: int = 300,
        label_counts: tuple[int, ...] = (20, 50, 100, 300),
    ) -> None:
        self.data, self.cache = Path(data), Path(cache)
        self.n_train, self.label_counts = n_train, label_counts
        self.dataset = functools.cache(self._load)

    def __reduce__(self) -> tuple[Any, ...]:
        """Worker processes load the sets again."""
        return Study, (self.data, self.cache, self.n_train, self.label_counts)

    def cached(self, key: str, compute: Callable[[], T], *, refresh: bool = False) -> T:
        path = self.cache / f"{key}.joblib"
        if refresh or not self.is_cached(key):
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{os.getpid()}")
            joblib.dump(compute(), partial)
            partial.replace(path)
        return joblib.load(path)

    def is_cached(self, key: str) -> bool:
        return (self.cache / f"{key}.joblib").exists()

    def path(self, name: str) -> Path:
        return (self.data / "models" if name in RESNET_SETS else self.data) / f"{name}.npz"

    def has(self, name: str) -> bool:
        return self.path(name).exists()

    def unrelated(self, name: str) -> list[str]:
        """The sets in the folder that serve as unrelated references for `name`."""
        excluded = (name, _SAME_SUBJECTS.get(name))
        return [other for other in REFERENCE_SETS if other not in excluded and self.has(other)]

    def split(self, name: str, seed: int, n_labels: int = 100) -> Split:
        """The training rows depend on the seed alone, and smaller sets of labels nest in larger ones."""
        order = np.random.default_rng(seed).permutation(len(self.dataset(name).X))
        n_train = self.n_train // 3 if name in REGRESSION_SETS else self.n_train
        return Split(*np.split(order, [n_train, n_train + n_labels]))

    def initial_scores(self, name: str, seed: int) -> Array:
        """Rows × targets: the scores of the predictors trained on the split's training rows."""
        rows = self.split(name, seed).train
        return self.cached(f"initial/{name}-{seed}", lambda: train_and_score(self.dataset(name), rows))

    def reference_predictor(self, name: str) -> KernelRankers:
        """One RBF RankSVM for each target or class of a set, trained on `n_train` of its rows."""

        def train() -> KernelRankers:
            data = self.dataset(name)
            rows = np.random.default_rng(0).permutation(len(data.X))[: self.n_train]
            rankers = [pcfast.RankSVM(kernel="rbf").fit(data.X[rows], y) for y in data.Y[rows].T]
            coef = np.column_stack([ranker.coef_ for ranker in rankers])
            return KernelRankers(rankers[0].landmarks_, rankers[0].gamma_, coef)

        return self.cached(f"predictors/{name}", train)

    def caltech_classifier(self) -> Callable[[Array], Array]:
        """The class probabilities of a logistic regression on all Caltech images."""
        data = self.dataset(CALTECH)
        model = LogisticRegression(C=10, max_iter=1000)
        return self.cached(
            "predictors/caltech-classes", lambda: model.fit(data.X, data.classes)
        ).predict_proba

    def imagenet_logits(self, name: str) -> Array:
        """ResNet's own outputs on the images of PubFig or OSR."""
        with np.load(self.path(name if name in RESNET_SETS else f"{name}_resnet")) as file:
            return file["logits"].astype(np.float64)

    def imagenet_classifier(self) -> Callable[[Array], Array]:
        """ResNet's last layer, which is linear, recovered from both sets' features and logits."""

        def recover() -> Ridge:
            X = np.vstack([self.dataset(name).X for name in RESNET_SETS])
            return Ridge(alpha=1e-3).fit(X, np.vstack([self.imagenet_logits(name) for name in RESNET_SETS]))

        return self.cached("predictors/imagenet", recover).predict

    def _load(self, name: str) -> Dataset:
        with np.load(self.path(name)) as file:
            fields = dict(file)
        X, classes = fields["X"].astype(np.float64), fields.get("y")
        if name in (AMAZON, CALTECH):  # word counts
            X = np.sqrt(X / X.sum(axis=1, keepdims=True))
        elif name in REGRESSION_SETS:  # columns in mixed units
            X = scale(X)
        Y, names = _targets(name, fields)
        return Dataset(name, X, Y.astype(np.float64), tuple(map(str, names)), classes)


def _targets(name: str, fields: dict[str, Array]) -> tuple[Array, Any]:
    if "Y" in fields:
        return fields["Y"], fields["target_names"]
    classes = fields["y"]
    n_classes = classes.max() + 1
    if name == AMAZON:
        rng = np.random.default_rng(0)
        orders = np.column_stack([rng.permutation(n_classes) for _ in range(n_classes // 2)])
        return orders[classes], [f"order {k + 1}" for k in range(orders.shape[1])]
    return np.eye(n_classes)[classes], [f"class {k}" for k in range(n_classes)]


def initial_predictor(name: str) -> Any:
    """Ridge regression for continuous targets, an RBF RankSVM for OSR's GIST features, else a linear one."""
    if name in REGRESSION_SETS:
        return RidgeCV(alphas=np.logspace(-1, 4, 11))
    return pcfast.RankSVM(kernel="rbf" if name == "osr" else "linear")


def train_and_score(data: Dataset, rows: Array) -> Array:
    """Rows × targets: the scores of initial predictors that are trained on `rows`."""
    models = (initial_predictor(data.name).fit(data.X[rows], y) for y in data.Y[rows].T)
    return np.column_stack([model.predict(data.X) for model in models])
