"""The Nyström map as a scikit-learn transformer."""

from __future__ import annotations

from typing import Any

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .._inputs.checks import Array, as_rows
from .._inputs.fitted import replace_fitted_state, rows_like_fitted, rows_to_fit
from .._inputs.matching import labels_of, match_labels
from .._inputs.options import Seed, check_choice, check_count
from .bandwidth import resolve_gamma
from .features import NystroemBasis
from .landmarks import MAX_LANDMARKS, select_landmarks


class Nystroem(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Features whose dot products approximate the Gaussian kernel: F Fᵀ = K_xb K_bb⁻¹ K_bx.

    Parameters
    ----------
    kernel : only "rbf", for code written for scikit-learn's class.
    n_components : the number of landmarks and of output columns, at most one for each row given to `fit`.
        Landmarks that add nothing, such as duplicates, leave columns of zeros at the end.
    gamma : a number, "mean" or "median", or None for scikit-learn's 1 / d.
    landmarks : "kmeans", "random", or an array of them, which overrides `n_components`.
    random_state, n_threads : the draw of the landmarks, and the threads (all cores by default).
    n_jobs : ignored, for code written for scikit-learn's class.

    Attributes
    ----------
    components_, normalization_ : the landmarks in use, and the matrix with which the non-zero columns of
        `transform(X)` are `rbf_kernel(X, components_, gamma_) @ normalization_.T`.
    gamma_ : the number that `gamma` stood for.
    """

    basis_: NystroemBasis
    n_components_: int

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        n_components: int = 500,
        gamma: float | str | None = "mean",
        landmarks: Any = "kmeans",
        random_state: Seed = 0,
        n_threads: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.n_components = n_components
        self.gamma = gamma
        self.landmarks = landmarks
        self.random_state = random_state
        self.n_threads = n_threads
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Nystroem:
        """Choose the landmarks and factor their kernel matrix. y is ignored."""
        check_choice("kernel", self.kernel, ("rbf",))
        rows, state = rows_to_fit(X)
        gamma = 1 / rows.shape[1] if self.gamma is None else self.gamma
        gamma = resolve_gamma(gamma, rows, n_threads=self.n_threads)
        if isinstance(self.landmarks, str):
            method = check_choice("landmarks", self.landmarks, ("kmeans", "random"))
            width = min(len(rows), check_count("n_components", self.n_components))
            check_count("n_components", width, maximum=MAX_LANDMARKS)
            points = select_landmarks(
                rows, width, method, random_state=self.random_state, n_threads=self.n_threads
            )
        else:
            given = match_labels("landmarks", self.landmarks, "columns", labels_of(X, "columns"), "X")
            points = as_rows("landmarks", given, dtype=rows.dtype)
            width = len(points)
            if points.shape[1] != rows.shape[1]:
                raise ValueError(f"landmarks has {points.shape[1]} features, but X has {rows.shape[1]}.")
        basis = NystroemBasis.from_landmarks(points, gamma, n_threads=self.n_threads)
        replace_fitted_state(self, state | {"basis_": basis, "n_components_": width})
        return self

    def transform(self, X: Any) -> Array:
        """The features of X's rows, in X's precision."""
        rows = rows_like_fitted(self, X, finite=False)
        return self.basis_.transform(rows, width=self.n_components_, n_threads=self.n_threads)

    @property
    def components_(self) -> Array:
        return self.basis_.landmarks

    @property
    def normalization_(self) -> Array:
        return self.basis_.factor.T

    @property
    def gamma_(self) -> float:
        return self.basis_.gamma

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
