"""Calling a model that is known only by its outputs."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from ._validation import Array, as_floats, as_rows, labels_of, match_labels

SCORING_METHODS = ("decision_function", "predict_proba", "predict")
MAPPING_METHODS = ("transform",)


class BlackBoxError(RuntimeError, ValueError):
    """A black box raised, or returned values that cannot be used. The message names it."""


@dataclass(frozen=True)
class Absent:
    """Takes a black box's place in a saved model."""

    def __call__(self, rows: Array) -> Array:
        raise LookupError("Black boxes are not saved. Pass them to pcfast.load as domains= or predictor=.")


def check_black_box(name: str, box: Any, methods: Sequence[str] = SCORING_METHODS) -> None:
    """Refuse what cannot be called."""
    if not callable(box) and not any(hasattr(box, method) for method in methods):
        raise TypeError(
            f"{name} must be callable or have one of the methods {', '.join(methods)}, "
            f"got {type(box).__name__}."
        )


def call_black_box(
    name: str,
    box: Any,
    rows: Array,
    columns: Any,
    methods: Sequence[str] = SCORING_METHODS,
    order: Any = None,
) -> Array:
    """The finite outputs of `box`, rows × columns. `columns` are the labels of the rows' columns, or None.

    An output whose columns have the labels in `order` is put in that order.
    """
    try:
        outputs = _call(box, rows.copy(), columns, methods)  # a copy, as the box may write to its input
    except MemoryError:
        raise
    except Exception as error:
        raise BlackBoxError(f"{name} failed with {type(error).__name__}: {error}") from error
    returned = labels_of(outputs, "columns")
    try:
        if isinstance(outputs, list) and outputs and getattr(outputs[0], "shape", ())[:-1] == (len(rows),):
            outputs = np.hstack(outputs)  # scikit-learn's probabilities for several labels
        if order is not None and returned is not None and set(returned) == set(order):
            outputs = match_labels("its output", outputs, "columns", order, "the domain's X")
        values = as_floats("its output", outputs)
        is_squeezed = len(rows) == 1 and values.ndim < 2
        checked = as_rows("its output", values.reshape(1, -1) if is_squeezed else values)
    except (TypeError, ValueError) as error:
        raise BlackBoxError(f"{name} cannot be used: {error}") from error
    if len(checked) != len(rows):
        raise BlackBoxError(f"{name} returned shape {values.shape} for {len(rows)} rows.")
    return checked.copy()  # the box may reuse its output buffer


def classes_of(box: Any) -> list[Hashable] | None:
    """The classes of a classifier with one output, or of its bound method."""
    classes = getattr(getattr(box, "__self__", box), "classes_", None)
    return classes.tolist() if isinstance(classes, np.ndarray) and classes.ndim == 1 else None


def as_table(rows: Array, columns: Any, index: Any = None) -> Any:
    """A DataFrame, for a user who has already given us one or a model that was fitted to one."""
    if find_spec("pandas") is None:
        import polars

        return polars.DataFrame(rows, schema=list(columns), orient="row")
    import pandas as pd

    return pd.DataFrame(rows, columns=columns, index=index, copy=False)


def _call(box: Any, rows: Array, columns: Any, methods: Sequence[str]) -> Any:
    torch = sys.modules.get("torch")  # whoever has a torch module has imported torch
    if torch is not None and isinstance(box, torch.nn.Module):
        return _call_module(torch, box, rows)
    function = next((getattr(box, method) for method in methods if hasattr(box, method)), box)
    names = getattr(getattr(function, "__self__", box), "feature_names_in_", None)
    if names is None:
        names = getattr(box, "feature_names_in_", None)
    if names is None:
        return function(rows)
    table = as_table(rows, names if columns is None else columns)
    return function(table if list(table.columns) == list(names) else table[list(names)])


def _call_module(torch: Any, module: Any, rows: Array) -> Array:
    """Call in evaluation mode, so that dropout is off and batch statistics stay as they are."""
    inputs = torch.from_numpy(rows)
    weight = next((value for value in module.parameters() if value.is_floating_point()), None)
    modes = [(part, part.training) for part in module.modules()]
    try:
        with torch.no_grad():
            outputs = module.eval()(inputs if weight is None else inputs.to(weight))
    finally:
        for part, training in modes:
            part.training = training
    return np.asarray(outputs.cpu().to(torch.promote_types(outputs.dtype, torch.float32)))
