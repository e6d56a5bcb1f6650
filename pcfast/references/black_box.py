"""Calling a model that is known only by its outputs."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils import gen_batches

from .._inputs.checks import Array, as_floats, as_rows, require_finite
from .._inputs.containers import copy_rows, shape_of, take_rows
from .._inputs.forms import as_table
from .._inputs.matching import column_labels, labels_of, match_labels
from . import neural
from .interfaces import (
    CLASS_METHODS,
    MAPPING_METHODS,
    SCORING_METHODS,
    fitted_columns,
    function_of,
    predicted_classes,
)

BATCH_SIZE = 1024
_MODEL_BATCH_SIZE = 16 * BATCH_SIZE  # a pipeline's call costs milliseconds, however few the rows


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
        function = function_of(box, methods)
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
        if methods is CLASS_METHODS and (classes := predicted_classes(box)):
            outputs = np.asarray(outputs, dtype=object).reshape(-1, 1) == np.array(classes, dtype=object)
        elif isinstance(outputs, list) and outputs:
            outputs, names = _from_list(outputs, n_rows)
        if order is not None and names is not None and set(names) == set(order):
            outputs, names = match_labels("its output", outputs, "columns", order, "before"), tuple(order)
        values = as_floats("its output", outputs)
        matrix = values.reshape(1, -1) if n_rows == 1 and values.ndim < 2 else values  # it was squeezed
        checked = as_rows("its output", matrix, finite=False, flatten=methods is MAPPING_METHODS)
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
    for run in gen_batches(n_rows, size):
        title = f"{name}, on the batch from row {run.start}," if run.start else name
        batch = take_rows(rows, run)
        batches.append(call_black_box(title, box, batch, columns, methods, allow_nan=allow_nan))
        check_width(name, batches[-1].values, batches[0].values.shape[1])
    return Outputs(np.vstack([each.values for each in batches]), batches[0].names)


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
