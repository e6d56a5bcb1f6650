"""ChartMap: the scikit-learn transformer that carries rows into a reference's feature space."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._inputs.checks import Array
from .._inputs.fitted import replace_fitted_state, rows_like_fitted
from .._inputs.matching import labels_of
from .._inputs.options import Seed, check_count, check_flag
from .._runtime.threads import blas_threads, resolve_threads
from .fit import fit_chart, fit_matched_chart
from .inputs import PAPER, STARTS, check_inputs
from .maps.affine import Chart
from .maps.columns import ColumnMatch
from .maps.radial import RadialChart
from .samples.selection import select_rows


class ChartMap(TransformerMixin, BaseEstimator):
    """Map rows into a reference's feature space, so that they look like its sample and keep their structure.

    The chart is an affine start plus a kernel correction, A k(landmarks, x). Preconditioned conjugate
    gradients lower the MMD² between the mapped rows and `X_reference`, and raise their HSIC with X.
    If held-out rows then show MMD² over 0.01 or normalised HSIC under 0.9, a radial chart is fitted
    too, and the better is kept. Gross outliers on either side, such as sentinel values, are left out of
    the fit and of its figures, unless `max_rows=None` and `early_stopping=False` ask for all rows.

    Parameters
    ----------
    X_reference : array of shape (M, d_reference)
        A sample of the reference's inputs. The output is in its coordinates.
    start : "auto", "axes", "identity", "moments" or "random"
        "auto" matches principal axes, unless X has the reference's columns and matching their moments
        already gives a good chart, or a better one. With `max_iter=0` the start is the chart.
        The radial chart is tried only after "auto" chose the axes, with early stopping, the default
        energy, no correspondences and at most 2²³ values in the two subsamples.
    max_iter : int
        The most CG iterations of each try.
    max_rows : int or None
        The size of the random subsample of either side that the fit reads. None reads every row.
    early_stopping : bool
        Hold out a sixth of X (at most 500 rows), stop when they no longer improve, and go back to an
        earlier iterate if they got worse. Under 30 rows, or if False, fitted rows give the figures.
    match_columns : bool
        For tables: learn the chart between standardised columns, then give each output column the sample's
        own quantiles, so that it has its range, its spread and its whole numbers, flags and one-hot groups.
        The gammas and the figures are then in standardised units. The plain identity is only clipped and
        rounded. A `ReferenceDomain` turns this on.
    n_landmarks, objective, hsic, hsic_weight, landmarks, precondition, gamma, reference_gamma,
    correspondence_weight, random_state, n_threads
        As in `ChartObjective`, but the defaults here give the best chart soonest.

    Attributes
    ----------
    mmd2_, hsic_ : float
        The exact unbiased MMD² and normalised HSIC of the held-out rows.
    history_ : dict of arrays
        "iteration", "energy", "mmd2" and "hsic", from the start on. A start alone has no energy (NaN).
    start_ : str
        The start that was used, or "radial" if the radial chart was kept.
    gamma_, reference_gamma_ : float
        The two kernels' gammas.
    """

    chart_: Chart | RadialChart
    column_match_: ColumnMatch | None
    n_features_in_: int

    def __init__(
        self,
        X_reference: Any,
        *,
        n_landmarks: int = 500,
        start: str = "auto",
        objective: str = "sampled",
        hsic: str = "normalized",
        hsic_weight: float | None = None,
        landmarks: Any = "random",
        precondition: bool = True,
        gamma: float | str = "mean",
        reference_gamma: float | str = "mean",
        correspondence_weight: float = 1.0,
        max_iter: int = 60,
        max_rows: int | None = 3072,
        early_stopping: bool = True,
        match_columns: bool = False,
        random_state: Seed = 0,
        n_threads: int | None = None,
    ) -> None:
        self.X_reference = X_reference
        self.n_landmarks = n_landmarks
        self.start = start
        self.objective = objective
        self.hsic = hsic
        self.hsic_weight = hsic_weight
        self.landmarks = landmarks
        self.precondition = precondition
        self.gamma = gamma
        self.reference_gamma = reference_gamma
        self.correspondence_weight = correspondence_weight
        self.max_iter = max_iter
        self.max_rows = max_rows
        self.early_stopping = early_stopping
        self.match_columns = match_columns
        self.random_state = random_state
        self.n_threads = n_threads

    @classmethod
    def paper(cls, X_reference: Any, **overrides: Any) -> Self:
        """The paper's literal settings: Eq. 16 on all rows with the raw trace, no affine part, plain CG."""
        settings: dict[str, Any] = PAPER | {"max_iter": 100, "max_rows": None, "early_stopping": False}
        return cls(X_reference, **(settings | overrides))

    def fit(self, X: Any, y: Any = None, *, correspondences: Any = None) -> Self:
        """Learn the chart. `y` is ignored. `correspondences` are pairs of row positions (X, X_reference)."""
        options, starts = self.get_params(deep=False), ("auto", *STARTS)
        rows, pairs, settings, column_state = check_inputs(
            X, self.X_reference, correspondences, options, starts
        )
        max_iter = check_count("max_iter", self.max_iter, minimum=0)
        max_rows = None if self.max_rows is None else check_count("max_rows", self.max_rows, minimum=2)
        early_stopping = check_flag("early_stopping", self.early_stopping)
        is_matched = check_flag("match_columns", self.match_columns)
        is_plain_identity = settings.start == "identity" and not max_iter

        selected = select_rows(rows, pairs, max_rows, early_stopping, settings.rng)
        fit = fit_matched_chart if is_matched and not is_plain_identity else fit_chart
        with blas_threads(1):
            state = fit(selected, settings, max_iter=max_iter, early_stopping=early_stopping)
        if is_matched and is_plain_identity:
            state["column_match_"] = ColumnMatch.bounds(rows.reference, state["chart_"].offset.dtype)
        replace_fitted_state(self, column_state | state)
        return self

    def transform(self, X: Any) -> Array:
        """The rows of X in the reference's coordinates; float32 if both samples of the fit were."""
        rows = rows_like_fitted(self, X)
        match, n_threads = self.column_match_, resolve_threads(self.n_threads)
        with blas_threads(1), np.errstate(over="ignore", invalid="ignore"):
            mapped = self.chart_(rows if match is None else rows * match.factors, n_threads)
        if not np.isfinite([mapped.min(), mapped.max()]).all():
            row = np.isfinite(mapped).all(axis=1).argmin()
            raise ValueError(f"Row {row} of X is so far from the fitted rows that its image overflows.")
        return mapped if match is None else match(mapped)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The reference's column names, or "chartmap0", "chartmap1", ... if it has none."""
        check_is_fitted(self)
        if input_features is not None:
            if len(input_features) != self.n_features_in_:
                raise ValueError(f"input_features should have length equal to {self.n_features_in_}.")
            if list(input_features) != list(getattr(self, "feature_names_in_", input_features)):
                raise ValueError("input_features is not equal to feature_names_in_.")
        names = labels_of(self.X_reference, "columns")
        if names is None or not all(isinstance(name, str) for name in names):
            names = [f"chartmap{column}" for column in range(len(self.chart_.offset))]
        return np.asarray(names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags
