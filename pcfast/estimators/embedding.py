"""The user's `features`: a transformer or a callable from rows to numbers."""

from __future__ import annotations

from typing import Any

from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from .._inputs.checks import as_rows
from .._inputs.containers import copy_rows, shape_of, take_rows
from ..references.black_box import BlackBoxError, call, call_in_batches
from ..references.interfaces import (
    MAPPING_METHODS,
    check_black_box,
)
from ..references.neural import is_module


def fitted_features(features: Any, rows: Any) -> Any:
    if features is None:
        return None
    check_black_box("features", features, MAPPING_METHODS)
    if hasattr(features, "fit"):
        try:
            call("features", features, take_rows(rows, slice(2)), None, MAPPING_METHODS)
        except BlackBoxError as error:
            if isinstance(error.__cause__, NotFittedError):
                return clone(features).fit(copy_rows(rows))
    return features


def embed(features: Any, rows: Any, columns: Any) -> Any:
    if features is None:
        return rows
    if is_module(features):
        return call_in_batches("features", features, rows, columns, MAPPING_METHODS).values
    embedded = call("features", features, rows, columns, MAPPING_METHODS)
    if embedded is None or shape_of(embedded)[:1] != shape_of(rows)[:1]:
        raise BlackBoxError(f"features must return a row for each of the {shape_of(rows)[0]} rows of X.")
    is_nested = isinstance(embedded, list) and isinstance(embedded[0], list)
    if is_nested and embedded[0] and isinstance(embedded[0][0], list):  # as a vector for each token is
        return as_rows("The output of features", embedded)
    return embedded
