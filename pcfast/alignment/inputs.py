"""The samples and options that ChartMap and ChartObjective share, checked once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._inputs.checks import Array, as_rows
from .._inputs.fitted import rows_to_fit
from .._inputs.matching import labels_of, positions_of
from .._inputs.options import as_generator, check_choice, check_count, check_flag, check_number
from .._runtime.threads import resolve_threads
from ..kernels.landmarks import MAX_LANDMARKS

STARTS = ("axes", "identity", "moments", "random")
HSIC_WEIGHT = 0.1
_DEFAULT_WEIGHTS = {"normalized": HSIC_WEIGHT, "biased": HSIC_WEIGHT, "trace": 1e-8}

PAPER: dict[str, Any] = {
    "objective": "nystroem",
    "hsic": "trace",
    "start": "random",
    "precondition": False,
    "landmarks": "kmeans",
}


class Sides(NamedTuple):
    """Rows of the target, and rows of the reference."""

    target: Array
    reference: Array

    def take(self, ours: Array | slice, theirs: Array | slice) -> Sides:
        return Sides(self.target[ours], self.reference[theirs])

    def times(self, factors: Sides) -> Sides:
        return Sides(self.target * factors.target, self.reference * factors.reference)


@dataclass(frozen=True)
class ChartSettings:
    """See `ChartObjective` for the options, and `shared_columns` for `columns`."""

    start: str
    columns: Array | None
    objective: str
    hsic: str
    hsic_weight: float
    n_landmarks: int
    landmarks: str | Sides
    precondition: bool
    gamma: Any  # both gammas are checked where the rows are measured
    reference_gamma: Any
    correspondence_weight: float
    rng: np.random.Generator
    n_threads: int


class ChartInputs(NamedTuple):
    """`pairs` are positions in `rows`. `column_state` holds the fitted attributes about X's columns."""

    rows: Sides
    pairs: Array
    settings: ChartSettings
    column_state: dict[str, Any]


def check_inputs(
    X: Any, X_reference: Any, correspondences: Any, options: dict[str, Any], starts: tuple[str, ...] = STARTS
) -> ChartInputs:
    """A user's samples and options as clean arrays and settings."""
    target, column_state = rows_to_fit(X)
    reference = as_rows("X_reference", X_reference)
    widths = target.shape[1], reference.shape[1]
    start = check_choice("start", options["start"], starts)
    needed_by = f"start={start!r}" if start in ("identity", "moments") else ""
    hsic, weight = check_choice("hsic", options["hsic"], _DEFAULT_WEIGHTS), options["hsic_weight"]
    settings = ChartSettings(
        start,
        shared_columns(X, X_reference, widths, needed_by=needed_by),
        check_choice("objective", options["objective"], ("sampled", "nystroem", "exact")),
        hsic,
        _DEFAULT_WEIGHTS[hsic] if weight is None else check_number("hsic_weight", weight, allow_zero=True),
        check_count("n_landmarks", options["n_landmarks"], maximum=MAX_LANDMARKS),
        _check_landmarks(options["landmarks"], widths),
        check_flag("precondition", options["precondition"]),
        options["gamma"],
        options["reference_gamma"],
        check_number("correspondence_weight", options["correspondence_weight"], allow_zero=True),
        as_generator(options["random_state"]),
        resolve_threads(options["n_threads"]),
    )
    pairs = _check_correspondences(correspondences, len(target), len(reference))
    return ChartInputs(Sides(target, reference), pairs, settings, column_state)


def _check_landmarks(landmarks: Any, widths: tuple[int, int]) -> str | Sides:
    if isinstance(landmarks, str):
        return check_choice("landmarks", landmarks, ("kmeans", "random"))
    if not isinstance(landmarks, tuple | list) or len(landmarks) != 2:
        raise ValueError("landmarks must be 'kmeans', 'random' or a pair (target's rows, reference's rows).")
    ours, theirs = (as_rows(f"landmarks[{side}]", landmarks[side]) for side in range(2))
    if (ours.shape[1], theirs.shape[1]) != widths:
        raise ValueError(
            f"landmarks have {ours.shape[1]} and {theirs.shape[1]} columns, "
            f"but X and X_reference have {widths[0]} and {widths[1]}."
        )
    check_count("The number of landmarks", max(len(ours), len(theirs)), maximum=MAX_LANDMARKS)
    return Sides(ours, theirs)


def _check_correspondences(correspondences: Any, n_rows: int, n_reference_rows: int) -> Array:
    """Pairs of row positions (in X, in X_reference). None gives no pairs."""
    if correspondences is None:
        return np.empty((0, 2), np.intp)
    pairs = as_rows("correspondences", correspondences, dtype=np.float64)
    if pairs.shape[1] != 2 or (pairs != np.floor(pairs)).any():
        raise ValueError("correspondences must be pairs of whole numbers: a row of X, a row of X_reference.")
    outside = ((pairs < 0) | (pairs >= (n_rows, n_reference_rows))).any(axis=1)
    if outside.any():
        raise ValueError(
            f"correspondences[{outside.argmax()}] is outside the {n_rows} rows of X "
            f"or the {n_reference_rows} rows of X_reference."
        )
    return pairs.astype(np.intp)


def shared_columns(X: Any, X_reference: Any, widths: tuple[int, int], *, needed_by: str = "") -> Array | None:
    """For each column of the reference, the same column of X; None if their features cannot be the same.

    Labels decide where both have them, else positions. With `needed_by`, an error replaces the None.
    """
    ours, theirs = labels_of(X, "columns"), labels_of(X_reference, "columns")
    if widths[0] != widths[1]:
        cause = f"X has {widths[0]} columns and X_reference has {widths[1]}"
    elif ours is None or theirs is None:
        return np.arange(widths[0])
    elif (order := positions_of(theirs, ours)) is not None:
        return order
    else:
        cause = "their column labels differ. Pass X.to_numpy() to pair columns by position"
    if needed_by:
        raise ValueError(f"{needed_by} needs the same features in X and X_reference, but {cause}.")
    return None
