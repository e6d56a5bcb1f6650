"""ChartMap: the scikit-learn transformer that carries rows into a reference's feature space."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._inputs.checks import Array, as_rows
from .._inputs.fitted import replace_fitted_state, rows_like_fitted, rows_to_fit
from .._inputs.matching import labels_of
from .._inputs.options import Seed, as_generator, check_choice, check_count, check_flag
from .._runtime.threads import blas_threads, resolve_threads
from .columns import ColumnMatch, column_factors
from .descent import GOOD_COST, Outcome, cost, descend, judge
from .frame import Frame, frames
from .mapping import Chart
from .outliers import outliers_among
from .problem import ChartProblem
from .radial import RadialChart
from .retry import retry_if_poor
from .sampled import JUDGED_REFERENCE_ROWS, JUDGED_ROWS, JudgedRows
from .settings import HSIC_WEIGHT, PAPER, check_correspondences, check_settings
from .starts import STARTS, columns_for, start_chart

_FEWEST_HELD_OUT, _START_ROWS = 5, 256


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
        rows, state = rows_to_fit(X)
        reference_rows = as_rows("X_reference", self.X_reference)
        widths = rows.shape[1], reference_rows.shape[1]
        settings = check_settings(self.get_params(deep=False), widths)
        start = check_choice("start", self.start, ("auto", *STARTS))
        columns = columns_for(start, X, self.X_reference, widths)
        pairs = check_correspondences(correspondences, len(rows), len(reference_rows))
        max_iter = check_count("max_iter", self.max_iter, minimum=0)
        max_rows = None if self.max_rows is None else check_count("max_rows", self.max_rows, minimum=2)
        early_stopping = check_flag("early_stopping", self.early_stopping)
        is_matched = check_flag("match_columns", self.match_columns)
        is_plain_identity = start == "identity" and not max_iter
        rng, n_threads = as_generator(self.random_state), resolve_threads(self.n_threads)

        fitted, held_out = _split(len(rows), pairs[:, 0], early_stopping, rng)
        has_held_out = len(fitted) < len(rows)
        pairs = pairs[~np.isin(pairs[:, 0], held_out)] if has_held_out else pairs
        order = rng.permutation(len(reference_rows))
        ours = _Positions(fitted[:max_rows], held_out)
        theirs = _Positions(order[:max_rows], order[-JUDGED_REFERENCE_ROWS:])
        if max_rows is not None or early_stopping:
            ours, usable = _without_outliers(rows, ours, pairs[:, 0])
            theirs, usable_there = _without_outliers(reference_rows, theirs, pairs[:, 1])
            pairs = pairs[usable & usable_there]
        judged = JudgedRows(rows[ours.judged], reference_rows[theirs.judged])
        samples = _take(rows, ours.fitted), _take(reference_rows, theirs.fitted)
        partners = rows[pairs[:, 0]], reference_rows[pairs[:, 1]]
        if is_matched and not is_plain_identity:
            factors = column_factors(samples[0]), column_factors(samples[1])
            samples, partners = _scaled(samples, factors), _scaled(partners, factors)
            judged = JudgedRows(*_scaled((judged.target, judged.reference), factors))
            if not isinstance(settings.landmarks, str):
                settings = replace(settings, landmarks=_scaled(settings.landmarks, factors))
        structure_weight = settings.hsic_weight
        if settings.hsic != "normalized" and structure_weight:
            structure_weight = HSIC_WEIGHT
        energy = settings.objective, settings.hsic, settings.hsic_weight
        may_retry = start == "auto" and energy == ("sampled", "normalized", HSIC_WEIGHT)
        may_retry &= has_held_out and not len(pairs)

        with blas_threads(1):
            target, reference = frames(samples, (self.gamma, self.reference_gamma), rng, n_threads)
            if start == "auto":
                start = _choose_start(target, reference, columns, judged, n_threads)
            chart = start_chart(start, target, reference, columns)
            if max_iter or start == "random":
                problem = ChartProblem(target, reference, chart, partners, settings, rng, n_threads)
                outcome = descend(
                    problem,
                    judged,
                    max_iter=max_iter,
                    hsic_weight=structure_weight,
                    early_stopping=early_stopping,
                )
                if may_retry and start == "axes":  # matched moments keep the columns' meaning
                    outcome = retry_if_poor(outcome, (target, reference), judged, max_iter, rng, n_threads)
            else:
                quality = judge(chart, target, reference, judged, n_threads)
                outcome = Outcome(chart, quality, [(np.nan, *quality)])
            state |= fitted_state(outcome, start, target, reference)
            if is_matched and is_plain_identity:
                state["column_match_"] = ColumnMatch.bounds(reference_rows, outcome.chart.offset.dtype)
            elif is_matched:
                read = np.vstack([judged.target, samples[0]]) if has_held_out else samples[0]
                mapped = outcome.chart(read, n_threads)
                match = ColumnMatch.fit(factors[0], mapped, _take(reference_rows, order[:max_rows]))
                quality = judge(
                    lambda *given: match(outcome.chart(*given)) * factors[1],
                    target,
                    reference,
                    judged,
                    n_threads,
                )
                state |= {"column_match_": match, "mmd2_": quality.mmd2, "hsic_": quality.hsic}
        replace_fitted_state(self, state)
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


def fitted_state(outcome: Outcome, start: str, target: Frame, reference: Frame) -> dict[str, Any]:
    """A ChartMap's fitted attributes, but for those that describe X's columns."""
    chart = outcome.chart
    if isinstance(chart, RadialChart):
        start = "radial"
    elif start == "identity" and chart.correction is None:  # leave out the centring, and so its rounding
        chart = replace(chart, center=np.zeros_like(chart.center), offset=np.zeros_like(chart.offset))
    energy, mmd2, hsic = np.array(outcome.history).T.copy()
    return {
        "chart_": chart,
        "column_match_": None,
        "start_": start,
        "mmd2_": outcome.quality.mmd2,
        "hsic_": outcome.quality.hsic,
        "history_": {"iteration": np.arange(len(energy)), "energy": energy, "mmd2": mmd2, "hsic": hsic},
        "n_iter_": len(energy) - 1,
        "gamma_": target.gamma,
        "reference_gamma_": reference.gamma,
    }


def _scaled(sides: tuple[Array, Array], factors: tuple[Array, Array]) -> tuple[Array, Array]:
    return sides[0] * factors[0], sides[1] * factors[1]


class _Positions(NamedTuple):
    """The rows of one side that a fit reads, shuffled."""

    fitted: Array
    judged: Array


def _without_outliers(rows: Array, positions: _Positions, paired: Array) -> tuple[_Positions, Array]:
    """`positions` less the gross outliers, and which of the `paired` rows are none."""
    read = np.concatenate([*positions, paired])
    outliers = outliers_among(rows, read[np.sort(np.unique(read, return_index=True)[1])])
    fitted, judged = (part[~np.isin(part, outliers)] for part in positions)
    kept = _Positions(fitted, judged) if len(fitted) and len(judged) else positions
    return kept, ~np.isin(paired, outliers)


def _split(n_rows: int, paired: Array, hold_out: bool, rng: np.random.Generator) -> tuple[Array, Array]:
    """Shuffled positions of the rows to fit and of those to judge by. Paired rows are held out last."""
    order = rng.permutation(n_rows)
    if len(paired):
        order = order[np.argsort(np.isin(order, paired), kind="stable")]
    n_held_out = min(JUDGED_ROWS, n_rows // 6)
    if hold_out and n_held_out >= _FEWEST_HELD_OUT:
        return order[n_held_out:], order[:n_held_out]
    return order, order[:JUDGED_ROWS]


def _take(rows: Array, positions: Array) -> Array:
    return rows if len(positions) == len(rows) else rows[np.sort(positions)]


def _choose_start(
    target: Frame, reference: Frame, columns: Array | None, judged: JudgedRows, n_threads: int
) -> str:
    few = JudgedRows(judged.target[:_START_ROWS], judged.reference[: 2 * _START_ROWS])

    def cost_of(name: str) -> float:
        chart = start_chart(name, target, reference, columns)
        return cost(judge(chart, target, reference, few, n_threads), HSIC_WEIGHT)

    if columns is None:
        return "axes"
    moments = cost_of("moments")
    return "moments" if moments <= GOOD_COST or moments <= cost_of("axes") else "axes"
