"""Calling a model that is known only by its outputs."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from .._inputs.checks import Array, as_floats, as_rows, column_labels, labels_of, match_labels, require_finite
from .._inputs.containers import as_table, copy_rows, shape_of, take_rows
from . import neural

BATCH_SIZE = 1024
_MODEL_BATCH_SIZE = 16 * BATCH_SIZE  # a pipeline's call costs milliseconds, however few the rows

# An XGBoost Booster's `predict` takes no plain rows, but its `inplace_predict` does.
SCORING_METHODS = ("decision_function", "predict_proba", "inplace_predict", "predict")
CLASS_METHODS = ("predict_proba", "decision_function", "inplace_predict", "predict")
MAPPING_METHODS = ("transform",)


class BlackBoxError(RuntimeError, ValueError):
    """A black box raised, or returned values that cannot be used. The message names it."""


class _BlackBoxTypeError(BlackBoxError, TypeError):
    """Rows of the wrong type stay a TypeError, as scikit-learn expects."""


@dataclass(frozen=True)
class Absent:
    """Takes a black box's place in a saved model."""

    def __call__(self, rows: Any) -> Array:
        raise LookupError(
            "Black boxes are not saved. Pass them to pcfast.load as domains=, predictor=, references= "
            "or features=."
        )


class Outputs(NamedTuple):
    """A black box's outputs, rows × columns, and the names that it gave the columns."""

    values: Array
    names: tuple[Hashable, ...] | None = None


def check_black_box(name: str, box: Any, methods: Sequence[str] = SCORING_METHODS) -> None:
    """Refuse what cannot be called."""
    if not callable(box) and not any(hasattr(box, method) for method in methods):
        raise TypeError(
            f"{name} must be callable or have one of the methods {', '.join(methods)}, "
            f"got {type(box).__name__}."
        )


def check_width(title: str, outputs: Array, expected: int) -> None:
    """Refuse a black box whose number of columns changes."""
    if outputs.shape[1] != expected:
        raise BlackBoxError(f"{title} returned {outputs.shape[1]} column(s), but {expected} before.")


def call(name: str, box: Any, rows: Any, columns: Any, methods: Sequence[str]) -> Any:
    """Whatever `box` returns for its own copy of the rows. `columns` label those of an array, or are None."""
    try:
        if neural.is_module(box):
            return neural.without_tensors(neural.call_module(box, copy_rows(rows)))
        if neural.is_text_pipeline(box):
            return neural.call_text_pipeline(box, rows)
        function = _function_of(box, methods)
        return neural.without_tensors(function(_with_columns(copy_rows(rows), columns, fitted_columns(box))))
    except MemoryError:
        raise
    except Exception as error:
        where = " on sparse rows" if scipy.sparse.issparse(rows) else ""
        kind = _BlackBoxTypeError if isinstance(error, TypeError) else BlackBoxError
        raise kind(f"{name} failed{where} with {type(error).__name__}: {error}") from error


def call_black_box(
    name: str,
    box: Any,
    rows: Any,
    columns: Any,
    methods: Sequence[str] = SCORING_METHODS,
    *,
    order: Any = None,
    allow_nan: bool = False,
) -> Outputs:
    """The checked outputs of one call. Columns with the labels in `order` are put in that order."""
    outputs, n_rows = call(name, box, rows, columns, methods), shape_of(rows)[0]
    names = column_labels(outputs)
    try:
        if methods is CLASS_METHODS and (classes := _predicted_classes(box)):
            outputs = np.asarray(outputs, dtype=object).reshape(-1, 1) == np.array(classes, dtype=object)
        elif isinstance(outputs, list) and outputs:
            outputs, names = _from_list(outputs, n_rows)
        if order is not None and names is not None and set(names) == set(order):
            outputs, names = match_labels("its output", outputs, "columns", order, "before"), tuple(order)
        values = as_floats("its output", outputs)
        is_squeezed = n_rows == 1 and values.ndim < 2
        checked = as_rows("its output", values.reshape(1, -1) if is_squeezed else values, finite=False)
        require_finite("its output", checked, allow_nan=allow_nan)
    except (TypeError, ValueError) as error:
        raise BlackBoxError(f"{name} cannot be used: {error}") from error
    if len(checked) != n_rows:
        raise BlackBoxError(f"{name} returned shape {values.shape} for {n_rows} rows.")
    return Outputs(checked.copy(), names)  # the box may reuse its output buffer


def call_in_batches(
    name: str, box: Any, rows: Any, columns: Any, methods: Sequence[str], *, allow_nan: bool = False
) -> Outputs:
    """`call_black_box` on the user's own rows, as they came."""
    n_rows, size = shape_of(rows)[0], BATCH_SIZE if callable(box) else _MODEL_BATCH_SIZE
    if n_rows <= size:
        return call_black_box(name, box, rows, columns, methods, allow_nan=allow_nan)
    batches: list[Outputs] = []
    for start in range(0, n_rows, size):
        batch, title = take_rows(rows, slice(start, start + size)), name
        if start:
            title = f"{name}, on the batch from row {start},"
        batches.append(call_black_box(title, box, batch, columns, methods, allow_nan=allow_nan))
        check_width(name, batches[-1].values, batches[0].values.shape[1])
    return Outputs(np.vstack([each.values for each in batches]), batches[0].names)


def fitted_columns(model: Any) -> Any:
    """The column names of the table that a model, or a bound method's, was fitted to, or None."""
    return getattr(getattr(model, "__self__", model), "feature_names_in_", None)


def classes_of(box: Any) -> list[Hashable] | None:
    """The classes of a classifier with one output, or of its bound method."""
    if neural.is_text_pipeline(box):
        return list(neural.pipeline_labels(box))
    classes = getattr(getattr(box, "__self__", box), "classes_", None)
    return classes.tolist() if isinstance(classes, np.ndarray) and classes.ndim == 1 else None


def scores_class_pairs(box: Any, methods: Sequence[str]) -> bool:
    """Whether `box` gives a column for each pair of classes, as `SVC(decision_function_shape="ovo")` does."""
    if _method_name(box, methods) != "decision_function" or len(classes_of(box) or ()) < 3:
        return False
    model = getattr(box, "__self__", box)
    while not hasattr(model, "decision_function_shape"):
        inner = getattr(model, "best_estimator_", getattr(model, "final_estimator_", None))
        if inner is None and not hasattr(model, "steps"):
            return False
        model = model.steps[-1][1] if inner is None else inner
    return bool(model.decision_function_shape == "ovo")


def votes_by_class(margins: Array) -> Array:
    """Margins for each pair of classes as each class's wins. Its summed margins, kept under ½, break ties."""
    n_classes = int(np.ceil(np.sqrt(2 * margins.shape[1])))
    first, second = (np.eye(n_classes)[side] for side in np.triu_indices(n_classes, 1))
    summed = margins @ (first - second)
    return (margins >= 0) @ first + (margins < 0) @ second + summed / (3 * (1 + np.abs(summed)))


def _function_of(box: Any, methods: Sequence[str]) -> Any:
    for method in methods:
        if (function := getattr(box, method, None)) is not None:
            return function
    return box


def _method_name(box: Any, methods: Sequence[str]) -> str | None:
    return next((method for method in methods if hasattr(box, method)), getattr(box, "__name__", None))


def _predicted_classes(box: Any) -> list[Hashable] | None:
    """The classes of a classifier that gives labels and no scores."""
    is_labeller = _method_name(box, CLASS_METHODS) == "predict" and not neural.is_text_pipeline(box)
    return classes_of(box) if is_labeller else None


def _with_columns(rows: Any, columns: Any, names: Any) -> Any:
    """The rows for a model that was fitted to a table with the columns `names`."""
    if names is None:
        return rows
    if isinstance(rows, np.ndarray | list) and len(shape_of(rows)) == 2:
        rows = as_table(rows, names if columns is None else columns)
    given, names = labels_of(rows, "columns"), list(names)
    if given is None or (given := given.tolist()) == names or not set(names) <= set(given):
        return rows  # LightGBM, for one, reports other names than it was given
    return rows[names] if hasattr(rows, "iloc") else rows.select(names)


def _from_list(outputs: list[Any], n_rows: int) -> tuple[Any, tuple[Hashable, ...] | None]:
    first = outputs[0]
    if getattr(first, "shape", ())[:-1] == (n_rows,):  # scikit-learn's probabilities for several labels
        return np.hstack(outputs), None
    if isinstance(first, Mapping) and set(first) == {"label", "score"}:
        raise ValueError("it returned the best label alone. Call the pipeline with top_k=None.")
    if isinstance(first, list) and first and isinstance(first[0], Mapping):  # a Hugging Face pipeline's
        rows = [{entry.get("label"): entry.get("score") for entry in row} for row in outputs]
        names = tuple(sorted(rows[0]))
        return [[row.get(name) for name in names] for row in rows], names
    if any(each is None for each in outputs):  # no answer for that row
        blank = np.full(np.shape(next((each for each in outputs if each is not None), 0)), np.nan)
        return [blank if each is None else each for each in outputs], None
    return outputs, None
