"""RankSVM: the paper's initial predictor."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, gen_batches

from .._inputs.checks import Array, as_pairs, as_vector
from .._inputs.fitted import replace_fitted_state, rows_like_fitted, rows_to_fit
from .._inputs.matching import labels_of, match_labels
from .._inputs.options import Seed, as_generator, check_choice, check_count, check_number
from .._runtime.threads import blas_threads, resolve_threads
from ..kernels.bandwidth import resolve_gamma
from ..kernels.features import NystroemBasis
from ..kernels.matrices import kernel_product
from ..metrics import kendall_score
from .rank_solver import ListedPairs, RatedPairs, minimise_rank_loss

MAX_COMPONENTS = 4096
_WIDEST_COLUMN = 10
_BATCH_ELEMENTS = 1 << 22


class RankSVM(BaseEstimator):
    """A ranking function learnt with the squared hinge loss (Chapelle & Keerthi, 2010).

    It minimises ½‖w‖² + C · n · mean over pairs of max(0, 1 − (f(xᵢ) − f(xⱼ)))², where f(x) = w·φ(x),
    row i ranks above row j, and n counts the rows that occur in a pair. The features φ are centred and
    scaled to a mean squared length of 1, so C depends on neither the units nor the offset of X.
    For "linear", no column may spread over 10 times as far as the columns' lower quartile: a wider one is
    scaled down, lest its units hide the others. "rbf" takes distances as they are: standardise mixed units.
    Ratings stand for all pairs of rows that they do not tie; those pairs are never stored.

    Parameters
    ----------
    kernel : "linear" or "rbf".
    C : the weight of the loss. Larger values fit the labels more closely.
    gamma : for "rbf", the kernel is exp(−gamma·‖a−b‖²). A number, "mean" or "median".
    n_components : for "rbf", the kernel is exact up to this many rows. Beyond, so many rows are drawn as
        Nyström landmarks.
    random_state : seeds that draw.
    n_threads : None uses all cores.

    Attributes
    ----------
    coef_ : one weight a feature ("linear"), or one a landmark ("rbf").
    intercept_ : makes the scores of the training rows average 0.
    landmarks_, gamma_ : the kernel's centres and bandwidth; None for "linear".
    """

    coef_: Array
    intercept_: float
    landmarks_: Array | None
    gamma_: float | None

    def __init__(
        self,
        *,
        kernel: str = "linear",
        C: float = 1.0,
        gamma: float | str = "mean",
        n_components: int = 1000,
        random_state: Seed = 0,
        n_threads: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.n_components = n_components
        self.random_state = random_state
        self.n_threads = n_threads

    def fit(self, X: ArrayLike, y: ArrayLike | None = None, *, pairs: ArrayLike | None = None) -> Self:
        """Learn from ratings `y`, one a row, or from `pairs` of row positions (higher, lower)."""
        kernel = check_choice("kernel", self.kernel, ("linear", "rbf"))
        cost = check_number("C", self.C)
        n_threads = resolve_threads(self.n_threads)
        y = match_labels("y", y, "index", labels_of(X, "index"), "X")
        rows, state = rows_to_fit(X)
        rows, comparisons = _compared_rows(rows, y, pairs)
        basis = self._kernel_basis(rows, n_threads) if kernel == "rbf" else None
        features = rows if basis is None else basis.transform(rows, n_threads=n_threads)
        with blas_threads(n_threads):
            coef, intercept = _fit_linear(features, comparisons, cost, has_units=basis is None)
            coef = coef if basis is None else basis.factor @ coef
        landmarks, gamma = (None, None) if basis is None else (basis.landmarks, basis.gamma)
        state |= {"coef_": coef, "intercept_": intercept, "landmarks_": landmarks, "gamma_": gamma}
        replace_fitted_state(self, state)
        return self

    def predict(self, X: ArrayLike) -> Array:
        """One float64 score a row. Only their order has a meaning."""
        rows, n_threads = rows_like_fitted(self, X), resolve_threads(self.n_threads)
        scores = np.empty(len(rows))
        for batch in gen_batches(len(rows), max(1, _BATCH_ELEMENTS // rows.shape[1])):
            scores[batch] = self._score_rows(rows[batch].astype(np.float64, copy=False), n_threads)
        return scores + self.intercept_

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """`kendall_score` of the predictions."""
        y = match_labels("y", y, "index", labels_of(X, "index"), "X")
        return kendall_score(y, self.predict(X))

    def _score_rows(self, rows: Array, n_threads: int) -> Array:
        if self.landmarks_ is None or self.gamma_ is None:
            return np.einsum("ij,j->i", rows, self.coef_)  # bound by memory: BLAS threads add nothing
        return kernel_product(rows, self.landmarks_, self.coef_, self.gamma_, n_threads)

    def _kernel_basis(self, rows: Array, n_threads: int) -> NystroemBasis:
        size = check_count("n_components", self.n_components, maximum=MAX_COMPONENTS)
        rng = as_generator(self.random_state)
        landmarks = rows if len(rows) <= size else rows[rng.choice(len(rows), size, replace=False)]
        return NystroemBasis.from_landmarks(landmarks, resolve_gamma(self.gamma, rows), n_threads=n_threads)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _compared_rows(rows: Array, y: Any, pairs: Any) -> tuple[Array, ListedPairs | RatedPairs]:
    """A float64 copy of the rows that occur in a pair, and the pairs among them."""
    if y is None and pairs is None:
        raise ValueError("RankSVM requires y to be passed, but the target y is None. Give y or pairs.")
    if pairs is None:
        ratings = as_vector("y", y, length=len(rows))
        if ratings.min() == ratings.max():
            raise ValueError(f"y ties all its rows (n_samples = {len(rows)}), so there is no order to learn.")
        return rows.astype(np.float64), RatedPairs(ratings)
    if y is not None:
        raise ValueError("Give y or pairs, not both.")
    used, positions = np.unique(as_pairs("pairs", pairs, len(rows)), return_inverse=True)
    return rows[used].astype(np.float64, copy=False), ListedPairs(positions.reshape(-1, 2))


def _fit_linear(
    features: Array, pairs: ListedPairs | RatedPairs, cost: float, *, has_units: bool
) -> tuple[Array, float]:
    """The weights and the intercept for `features`, which are overwritten."""
    origin = features[0].copy()  # taken off first, so that constant columns become exactly 0
    features -= origin
    mean = features.mean(axis=0)
    features -= mean
    extent = max(features.max(), -features.min())
    if extent == 0:
        return np.zeros(features.shape[1]), 0.0
    features /= extent  # keeps the squares in range
    excess = _excess_spread(features) if has_units else 1.0
    features /= excess
    length = np.linalg.norm(features) / np.sqrt(len(features))
    features /= length
    coef = minimise_rank_loss(features, pairs, cost * len(features) / pairs.count) / length / extent / excess
    return coef, -float((origin + mean) @ coef)


def _excess_spread(centred: Array) -> Array:
    """How many times too wide each column is, or 1. Like columns keep their spreads, which carry meaning."""
    spreads = np.sqrt(np.einsum("ij,ij->j", centred, centred))
    narrow = np.quantile(spreads[spreads > 0], 0.25, method="lower")
    return np.maximum(spreads / (_WIDEST_COLUMN * narrow), 1)
