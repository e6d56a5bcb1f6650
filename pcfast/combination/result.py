"""What `combine` returns."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from .._inputs.encoder import RowEncoder
from .._steps import StepModel
from .._threads import resolve_threads
from .._validation import Array, labels_of, match_labels, require_one_row_order
from .columnwise import ColumnwiseModel
from .encoding import Rows
from .inputs import check_rows, row_matched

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
        return self.predict_rows(rows, resolve_threads(n_threads))

    def predict_rows(self, rows: Rows, n_threads: int) -> Array:
        """`predict` on inputs that are already checked."""
        improved = self.rule.predict(rows, n_threads)
        return improved[:, 0] if self.returns_vector else improved


@dataclass(frozen=True, eq=False, repr=False)
class CombinationResult:
    """The improved scores, and what improved them.

    For several targets, `relevance` has a row for each, and the three gains are arrays.

    Attributes
    ----------
    scores : the improved scores, in the shape of the initial ones.
    relevance : each reference's share of the references' influence on the scores. All 0 if they have none.
        It says which references were used; `gain_from_references` says whether that helped.
    gain, gain_stderr : the cross-validated gain in `metric` over the initial scores, and its standard error.
    gain_from_references : the part of `gain` that is lost without the references and other score columns.
    metric : "kendall" (as `kendall_score`, so 0.01 is one point) or "accuracy".
    method : the method that was used.
    reference_names, reference_groups : the name and the (domain, chart) of each column of the references.
    model : scores new rows, as `predict` does.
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

    def __repr__(self) -> str:
        head = f"CombinationResult(method={self.method!r}, scores of shape {self.scores.shape}, {self.metric}"
        if isinstance(self.gain, float):
            added = f"{self.gain_from_references:+.4f} from references"
            return f"{head} gain {self.gain:+.4f} ± {self.gain_stderr:.4f}, {added})"
        return f"{head} gain {self.gain.mean():+.4f} on average over {len(self.gain)} targets)"
