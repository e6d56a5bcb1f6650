"""The options that ChartMap and ChartObjective share, checked once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._inputs.checks import Array, as_rows
from .._inputs.matching import labels_of, positions_of
from .._inputs.options import check_choice, check_count, check_flag, check_number
from ..kernels.landmarks import MAX_LANDMARKS

HSIC_WEIGHT = 0.1
_DEFAULT_WEIGHTS = {"normalized": HSIC_WEIGHT, "biased": HSIC_WEIGHT, "trace": 1e-8}

PAPER: dict[str, Any] = {
    "objective": "nystroem",
    "hsic": "trace",
    "start": "random",
    "precondition": False,
    "landmarks": "kmeans",
}


@dataclass(frozen=True)
class Settings:
    """See `ChartObjective` for the meaning of each."""

    objective: str
    hsic: str
    hsic_weight: float
    n_landmarks: int
    landmarks: str | tuple[Array, Array]
    precondition: bool
    correspondence_weight: float


def check_settings(options: dict[str, Any], widths: tuple[int, int]) -> Settings:
    """Settings from a user's options, for a target and a reference of these numbers of columns."""
    objective = check_choice("objective", options["objective"], ("sampled", "nystroem", "exact"))
    hsic = check_choice("hsic", options["hsic"], _DEFAULT_WEIGHTS)
    weight = options["hsic_weight"]
    return Settings(
        objective,
        hsic,
        _DEFAULT_WEIGHTS[hsic] if weight is None else check_number("hsic_weight", weight, allow_zero=True),
        check_count("n_landmarks", options["n_landmarks"], maximum=MAX_LANDMARKS),
        _check_landmarks(options["landmarks"], widths),
        check_flag("precondition", options["precondition"]),
        check_number("correspondence_weight", options["correspondence_weight"], allow_zero=True),
    )


def _check_landmarks(landmarks: Any, widths: tuple[int, int]) -> str | tuple[Array, Array]:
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
    return ours, theirs


def check_correspondences(correspondences: Any, n_rows: int, n_reference_rows: int) -> Array:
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
