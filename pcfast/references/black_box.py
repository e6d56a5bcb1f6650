"""Calling a model that is known only by its outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import gen_batches

from .._inputs.arrays import as_cells
from .._inputs.checks import Array, require_finite
from .._inputs.containers import copy_rows, shape_of, take_rows
from .._inputs.forms import as_table
from .._inputs.matching import labels_of
from . import neural
from .interfaces import (
    CLASS_METHODS,
    MAPPING_METHODS,
    SCORING_METHODS,
    fitted_columns,
    function_of,
    predicted_classes,
)
from .outputs import Names, Outputs, matched_to_rows, read_outputs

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
    allow_nan: bool = False,
) -> Outputs:
    """The checked outputs of one call."""
    returned, n_rows = call(name, box, rows, columns, methods), shape_of(rows)[0]
    try:
        returned = matched_to_rows(returned, rows)
        if methods is CLASS_METHODS and (classes := predicted_classes(box)):
            returned = as_cells(returned).reshape(-1, 1) == np.array(classes, dtype=object)
        outputs = read_outputs(
            returned, n_rows, takes_labels=methods is CLASS_METHODS, flatten=methods is MAPPING_METHODS
        )
        require_finite("its output", outputs.values, allow_nan=allow_nan)
    except (TypeError, ValueError) as error:
        raise BlackBoxError(f"{name} cannot be used: {error}") from error
    if len(outputs.values) != n_rows:
        shape = tuple(getattr(returned, "shape", (len(outputs.values),)))
        raise BlackBoxError(f"{name} returned shape {shape} for {n_rows} rows.")
    return outputs


def call_in_batches(
    name: str, box: Any, rows: Any, columns: Any, methods: Sequence[str], *, allow_nan: bool = False
) -> Outputs:
    """`call_black_box` on the user's own rows, as they came."""
    n_rows, size = shape_of(rows)[0], BATCH_SIZE if callable(box) else _MODEL_BATCH_SIZE
    if n_rows <= size:
        return call_black_box(name, box, rows, columns, methods, allow_nan=allow_nan)
    batches = []
    for run in gen_batches(n_rows, size):
        title = f"{name}, on the batch from row {run.start}," if run.start else name
        batches.append(
            call_black_box(title, box, take_rows(rows, run), columns, methods, allow_nan=allow_nan)
        )
    first = next((each for each in batches if not np.isnan(each.values).all()), batches[0])
    if first.are_labels:
        first = first.in_order(
            tuple(sorted({label for each in batches for label in each.names or ()}, key=str))
        )
    values = [like_before(name, each, first.names, first.values.shape[1]) for each in batches]
    return first._replace(values=np.vstack(values))


def like_before(title: str, outputs: Outputs, names: Names | None, width: int) -> Array:
    """The values of `outputs`, in the columns of an earlier call."""
    values = outputs.in_order(names).values
    if values.shape[1] != width and np.isnan(values).all():  # no answer shows no width
        return np.full((len(values), width), np.nan)
    check_width(title, values, width)
    return values


def _with_columns(rows: Any, columns: Any, names: Any) -> Any:
    """The rows for a model that was fitted to a table with the columns `names`."""
    if names is None:
        return rows
    if isinstance(rows, np.ndarray | list) and len(shape_of(rows)) == 2:
        rows = as_table(rows, names if columns is None else columns)
    given, names = labels_of(rows, "columns"), list(names)
    if given is None or (given := given.tolist()) == names:
        return rows
    # LightGBM reports its names with underscores for spaces.
    labels = {str(label).replace(" ", "_"): label for label in given} | {label: label for label in given}
    if not all(name in labels for name in names) or (wanted := [labels[name] for name in names]) == given:
        return rows
    return rows[wanted] if hasattr(rows, "iloc") else rows.select(wanted)
