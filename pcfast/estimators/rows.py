"""The checks at an estimator's door. They leave the rows as the kind of object that they came as."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

from .._inputs.containers import as_container, shape_of
from .._inputs.fitted import column_state
from .._inputs.matching import labels_of, match_labels, require_one_row_order


def raw_rows_to_fit(X: Any) -> tuple[Any, dict[str, Any]]:
    """The rows, and the fitted attributes that describe their columns."""
    rows, shape = _checked(X)
    if shape[0] == 1:
        raise ValueError("X has 1 sample, but a combination needs at least two rows.")
    return rows, column_state(rows, shape[1]) if len(shape) > 1 else {}


def raw_rows_like_fitted(estimator: Any, X: Any) -> Any:
    """The rows, with the columns that `estimator` was fitted to, in their order."""
    rows, shape = _checked(X)
    labels, given = columns_of(vars(estimator)), labels_of(rows, "columns")
    if labels is not None and given is not None and given.tolist() != labels.tolist():
        for what, some, others in ("lacks", labels, set(given)), ("also has", given, set(labels)):
            if odd := [label for label in some if label not in others]:
                raise ValueError(
                    f"The column labels of X do not match those of the fit: it {what} {odd[0]!r}."
                )
        rows = match_labels("X", rows, "columns", labels, "the X given to fit")
    expected = getattr(estimator, "n_features_in_", None)
    if expected not in (None, 1) and len(shape) == 1 and hasattr(rows, "iloc"):
        raise ValueError("X is a Series, but the fit had a table. For one row, pass X.iloc[[position]].")
    if expected is not None and len(shape) > 1 and shape[1] != expected:
        raise ValueError(
            f"X has {shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{expected} features as input."
        )
    return rows


def columns_of(state: dict[str, Any]) -> Any:
    """The column labels among an estimator's fitted attributes, or None."""
    return state.get("feature_names_in_", state.get("column_labels_"))


def in_row_order(X: Any, **arguments: Any) -> dict[str, Any]:
    """The arguments, each with X's rows in X's order. If X has no labels, those of `scores` decide."""
    owner, index, n_rows = "X", labels_of(X, "index"), shape_of(X)[0]
    if index is None:
        owner, index = "scores", labels_of(arguments.get("scores"), "index")
    if index is None:
        require_one_row_order("X", **arguments)
    for name, value in arguments.items():
        n_given = len(value) if isinstance(value, list | tuple) else (*getattr(value, "shape", ()), n_rows)[0]
        if n_given != n_rows:
            hint = " Put NaN where a row has no label." if name == "y" else ""
            raise ValueError(f"{name} has {n_given} rows, but X has {n_rows}.{hint}")
        arguments[name] = match_labels(name, value, "index", index, owner)
    return arguments


def _checked(X: Any) -> tuple[Any, tuple[int, ...]]:
    if X is None:
        raise ValueError("X is None, but rows are needed.")
    rows = as_container(X)
    shape = shape_of(rows)
    kind = rows.dtype.kind if isinstance(rows, np.ndarray) or scipy.sparse.issparse(rows) else "O"
    if kind == "c":
        raise ValueError("X holds complex numbers. Complex data not supported.")
    if 0 in shape:
        lacking = "feature(s)" if shape[0] else "sample(s)"
        raise ValueError(f"X is empty: it has 0 {lacking} (shape={shape}) while a minimum of 1 is required.")
    if not shape or (len(shape) == 1 and kind in "fiub"):
        raise ValueError(
            f"X must have shape (rows, features), but has shape {shape}. Reshape your data: "
            "X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row."
        )
    return rows, shape
