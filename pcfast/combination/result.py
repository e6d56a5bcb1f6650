"""What `combine` returns."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike

from .._inputs.checks import Array
from .._inputs.encoder import RowEncoder
from .._inputs.matching import labels_of, match_labels, require_one_row_order
from .._inputs.options import check_number
from .._runtime.threads import resolve_threads
from .._steps import StepModel
from .columnwise import ColumnwiseModel
from .inputs import Rows, check_rows, row_matched
from .intervals import Intervals
from .out_of_fold import Validation
from .printing import summary

_ARGUMENTS = ("scores", "references", "X")


@dataclass(frozen=True, eq=False, repr=False)
class CombinationModel:
    """A fitted combination. `widths` and `columns` describe the scores, references and X of the fit.

    X's width is that of its encoding. Without a `row_encoder`, X is a finite numeric matrix.
    """

    rule: StepModel | ColumnwiseModel
    widths: tuple[int, int, int]
    columns: tuple[tuple[Hashable, ...] | None, ...]
    returns_vector: bool
    row_encoder: RowEncoder | None = None
    intervals: Intervals | None = None

    def predict(
        self,
        scores: ArrayLike,
        references: ArrayLike | None = None,
        X: Any = None,
        *,
        n_threads: int | None = None,
    ) -> Array:
        """Improved scores for any rows, each independent of the others.

        Pass the same kinds of input as to `combine`. DataFrame columns are matched by name, and several
        score columns come back in the order of the fit.
        """
        return self.predict_rows(self._checked(scores, references, X), resolve_threads(n_threads))

    def predict_interval(
        self,
        scores: ArrayLike,
        references: ArrayLike | None = None,
        X: Any = None,
        *,
        coverage: float = 0.9,
        n_threads: int | None = None,
    ) -> Array:
        """For each improved score, a (low, high) on the last axis that holds the label by `coverage`.

        They are conformal intervals from the out-of-fold errors, for rows like the labelled ones.
        """
        if check_number("coverage", coverage) >= 1:
            raise ValueError(f"coverage must lie between 0 and 1, got {coverage!r}.")
        if self.intervals is None:
            raise ValueError(
                "This fit has no intervals. They need method='auto', values as y, and for each target 10 "
                "labels that did not train the model: see the result's notes. A model saved by pcfast 0.1 "
                "must be fitted again."
            )
        rows, threads = self._checked(scores, references, X), resolve_threads(n_threads)
        ends = self.intervals.predict(rows, self.rule.predict(rows, threads), coverage, threads)
        return ends[:, 0] if self.returns_vector else ends

    def _checked(self, scores: Any, references: Any, X: Any) -> Rows:
        given = (scores, references, X if self.widths[2] else None)
        matched = [
            match_labels(name, value, "columns", None if columns is None else list(columns), "the fit")
            for name, value, columns in zip(_ARGUMENTS, given, self.columns, strict=True)
        ]
        if self.row_encoder is not None and matched[2] is not None:
            if labels_of(scores, "index") is None:
                require_one_row_order("scores", X=X, references=references)
            matched[2] = self.row_encoder.transform(row_matched("X", matched[2], scores))
        rows = check_rows(*matched)
        for name, width, fitted in zip(_ARGUMENTS, rows.widths, self.widths, strict=True):
            if width != fitted:
                found = f"has {width} column(s)" if width else "is missing"
                raise ValueError(f"{name} {found}, but the fit had {fitted} column(s).")
        return rows

    def predict_rows(self, rows: Rows, n_threads: int) -> Array:
        """`predict` on inputs that are already checked."""
        improved = self.rule.predict(rows, n_threads)
        return improved[:, 0] if self.returns_vector else improved


@dataclass(frozen=True, eq=False, repr=False)
class CombinationResult:
    """The improved scores, and what improved them.

    For several targets, `relevance` has a row for each, the gains and metrics are arrays, and `validation` is
    a tuple. Print a result for a summary.

    Attributes
    ----------
    scores : the improved scores, in the shape of the initial ones.
    relevance : each reference's share of the references' influence on the scores. Under "auto", all are 0
        unless the references lowered the cross-validated error by 1% and a standard error.
    gain, gain_stderr : the cross-validated gain in `metric` over the initial scores, and its standard error.
    gain_from_references : the part of `gain` that is lost without the references and other score columns.
    metric : "kendall" (as `kendall_score`, so 0.01 is one point) or "accuracy".
    method : the method that was used.
    reference_names, reference_groups : the name and the (domain, chart) of each column of the references.
    model : scores new rows, as `predict` does.
    metrics : the cross-validated (before, after) of "rmse", "mae" and "kendall", or of "accuracy", "log_loss"
        and "brier". Pairs have only "kendall", and the paper's methods none.
    notes : sentences on what was set aside or held back, and why.
    validation : the out-of-fold predictions behind `metrics`, or None.
    """

    scores: Array
    relevance: Array
    gain: float | Array
    gain_stderr: float | Array
    gain_from_references: float | Array
    metric: str
    method: str
    reference_names: tuple[Hashable, ...]
    reference_groups: tuple[tuple[Hashable, Hashable], ...]
    model: CombinationModel
    metrics: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    validation: Validation | tuple[Validation | None, ...] | None = None

    @property
    def relevance_by_name(self) -> dict[Hashable, Any]:
        """The relevance of each reference, summed over its charts."""
        return self._relevance_by(self.reference_names)

    @property
    def chart_weights(self) -> dict[Hashable, Any]:
        """The relevance of each (domain, chart), summed over its references."""
        return self._relevance_by(self.reference_groups)

    def _relevance_by(self, tags: Sequence[Hashable]) -> dict[Hashable, Any]:
        totals: dict[Hashable, Any] = {}
        for tag, share in zip(tags, self.relevance.T, strict=True):
            totals[tag] = totals.get(tag, 0.0) + (share if share.ndim else float(share))
        return totals

    def predict(
        self,
        scores: ArrayLike,
        references: ArrayLike | None = None,
        X: Any = None,
        *,
        n_threads: int | None = None,
    ) -> Array:
        """Improved scores for new rows, without a refit. See `CombinationModel.predict`."""
        return self.model.predict(scores, references, X, n_threads=n_threads)

    def predict_interval(
        self,
        scores: ArrayLike,
        references: ArrayLike | None = None,
        X: Any = None,
        *,
        coverage: float = 0.9,
        n_threads: int | None = None,
    ) -> Array:
        """Rows × (low, high). See `CombinationModel.predict_interval`."""
        return self.model.predict_interval(scores, references, X, coverage=coverage, n_threads=n_threads)

    def __repr__(self) -> str:
        return summary(self)
