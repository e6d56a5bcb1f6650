"""What the scikit-learn estimators share: the check on X, and fitted state that changes all at once."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .checks import Array, as_floats, as_rows
from .matching import labels_of, match_labels


def rows_to_fit(X: Any) -> tuple[Array, dict[str, Any]]:
    """X as a clean matrix, and the fitted attributes that describe its columns."""
    rows = _as_table(X)
    return rows, column_state(X, rows.shape[1])


def column_state(X: Any, width: int) -> dict[str, Any]:
    """The fitted attributes that describe X's columns."""
    state: dict[str, Any] = {"n_features_in_": width}
    columns = labels_of(X, "columns")
    if columns is not None:
        named = all(isinstance(column, str) for column in columns)
        # scikit-learn reserves feature_names_in_ for text, but other labels must be matched too.
        state["feature_names_in_" if named else "column_labels_"] = np.asarray(columns, dtype=object)
    return state


def rows_like_fitted(estimator: Any, X: Any, *, finite: bool = True) -> Array:
    """X as a clean matrix with the columns that `estimator` was fitted to, in their order."""
    check_is_fitted(estimator)
    labels = getattr(estimator, "feature_names_in_", getattr(estimator, "column_labels_", None))
    rows = _as_table(match_labels("X", X, "columns", labels, "the X given to fit"), finite)
    if rows.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"X has {rows.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return rows


def replace_fitted_state(estimator: Any, state: dict[str, Any]) -> None:
    """Swap in a finished fit. As the last step of `fit`, it leaves the earlier model whole on failure."""
    kept = {name: value for name, value in vars(estimator).items() if not name.endswith("_")}
    estimator.__dict__ = kept | state


def _as_table(X: Any, finite: bool = True) -> Array:
    array = as_floats("X", X)
    if array.ndim == 1 and array.size:
        raise ValueError(
            f"X must have shape (rows, features), but has shape {array.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row."
        )
    return as_rows("X", array, finite=finite)
