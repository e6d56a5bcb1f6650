"""Pairing the rows or columns of two arguments by their labels."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from .checks import Array


def labels_of(value: Any, axis: Literal["index", "columns"]) -> Any:
    """The row or column labels of a pandas object, or the column names of a Polars or Arrow table."""
    if hasattr(value, "iloc"):
        return getattr(value, axis, None)
    names = getattr(getattr(value, "schema", None), "names", None) if axis == "columns" else None
    return None if names is None else np.array(names() if callable(names) else names, dtype=object)


def positions_of(labels: Any, among: Any) -> Array | None:
    """Where each of `labels` is `among` the others, or None if the two cannot be paired one to one."""
    if len(labels) != len(among):
        return None
    if not hasattr(among, "get_indexer"):
        if list(labels) == list(among):
            return np.arange(len(among))
        places = {label: place for place, label in enumerate(among)}
        order = np.array([places.get(label, -1) for label in labels])
    else:
        import pandas as pd  # already loaded, as `among` is one of its objects

        if not isinstance(labels, pd.Index) and list(labels) == among.tolist():  # far quicker than an Index
            return np.arange(len(among))
        labels = labels if isinstance(labels, pd.Index) else pd.Index(labels, dtype=object)
        if among.equals(labels):
            return np.arange(len(among))
        order = among.get_indexer(labels) if among.is_unique else np.array([-1])
    return order if (np.sort(order) == np.arange(len(order))).all() else None


def column_labels(value: Any) -> tuple[Hashable, ...] | None:
    """A DataFrame's column labels as plain Python values, else None."""
    columns = labels_of(value, "columns")
    return None if columns is None else tuple(columns.tolist())


def match_labels(name: str, value: Any, axis: Literal["index", "columns"], labels: Any, owner: str) -> Any:
    """`value` with its rows or columns in the order of `labels`, which belong to the argument `owner`.

    If either side has no labels, position decides. Labels that cannot be paired one to one are refused.
    """
    own = None if labels is None else labels_of(value, axis)
    if own is None:
        return value
    order = positions_of(labels, own)
    if order is None:
        what = "row" if axis == "index" else "column"
        advice = f"Give both the same labels, or pass {name}.to_numpy() to pair {what}s by position."
        if (name, axis) == ("y", "index") and len(own) < len(labels):
            advice = f"Put NaN where a row has no label, as y.reindex({owner}.index) does."
        raise ValueError(f"The {what} labels of {name} do not match those of {owner}. {advice}")
    if (np.diff(order) == 1).all():
        return value
    return value.take(order, axis=axis) if hasattr(value, "iloc") else value.select(own[order].tolist())


def require_one_row_order(unlabelled: str, **arguments: Any) -> None:
    """Refuse pandas objects whose rows differ, when the argument that sets their order has no labels."""
    indexes = [(name, labels_of(value, "index")) for name, value in arguments.items()]
    for (first, ours), (second, theirs) in pairwise(each for each in indexes if each[1] is not None):
        if not ours.equals(theirs):
            raise ValueError(
                f"The row labels of {second} do not match those of {first}, and {unlabelled} has none to "
                f"say which order it follows. Give it an index, or pass {second}.to_numpy() to pair rows by "
                "position."
            )
