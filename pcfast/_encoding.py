"""Fitted models as JSON and a list of arrays, and back. Decoding runs no code that a file names."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Mapping
from dataclasses import MISSING
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator

from ._black_box import MAPPING_METHODS, SCORING_METHODS, Absent, as_table
from ._validation import Array, as_floats, labels_of
from .references import ReferenceDomain

_KEPT_PRIVATE = "_sklearn_output_config"


def _is_ours(kind: Any) -> bool:
    """Whether `kind` is one of this package's estimators or records."""
    if not isinstance(kind, type) or not kind.__module__.startswith("pcfast."):
        return False
    return issubclass(kind, BaseEstimator) or dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")


def _field_names(kind: type) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(getattr(kind, "_fields", ()))


class Encoder:
    """Turns values into JSON. Every container is tagged, so no user's text can pass for a tag."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._seen: dict[int, tuple[Any, Any]] = {}  # holds each value, so that its id stays its own

    def __call__(self, value: Any) -> Any:
        if isinstance(value, str | np.number | np.bool_):
            return value if isinstance(value, str) else value.item()
        if value is None or isinstance(value, int | float):
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._encode(value)
        return self._seen[id(value)][1]

    def _encode(self, value: Any) -> Any:
        kind = type(value)
        if _is_ours(kind):
            names = _field_names(kind) or [n for n in vars(value) if n[0] != "_" or n == _KEPT_PRIVATE]
            fields = {name: self(getattr(value, name)) for name in names}
            return ["object", kind.__module__, kind.__qualname__, fields]
        if isinstance(value, Mapping):
            return ["dict", [[self(key), self(item)] for key, item in value.items()]]
        if isinstance(value, list | tuple | range):
            return ["tuple" if isinstance(value, tuple) else "list", [self(item) for item in value]]
        if (columns := labels_of(value, "columns")) is not None:
            return ["table", self(as_floats("A DataFrame", value)), self(columns.tolist())]
        if hasattr(value, "__array__"):
            array = np.asarray(value)
            if array.dtype.kind == "O":
                return ["objects", self(array.ravel().tolist()), list(array.shape)]
            self.arrays.append(array)
            return ["array", len(self.arrays) - 1]
        if isinstance(value, np.random.Generator | np.random.RandomState | os.PathLike | joblib.Memory):
            return None
        if callable(value) or any(hasattr(value, name) for name in SCORING_METHODS + MAPPING_METHODS):
            return self(Absent())
        raise TypeError(
            f"{value!r} cannot be saved. Names and labels must be text, numbers or tuples of them."
        )


def decode(node: Any, arrays: Mapping[int, Array]) -> Any:
    """The value that `Encoder` turned into `node`."""
    match node:
        case None | str() | int() | float():
            return node
        case ["array", int(position)]:
            return arrays[position]
        case ["list", list(items)]:
            return [decode(item, arrays) for item in items]
        case ["tuple", list(items)]:
            return tuple(decode(item, arrays) for item in items)
        case ["dict", list(items)]:
            return {decode(key, arrays): decode(item, arrays) for key, item in items}
        case ["objects", items, list(shape)]:
            return np.fromiter(decode(items, arrays), dtype=object).reshape(shape)
        case ["table", rows, columns]:
            return as_table(decode(rows, arrays), decode(columns, arrays))
        case ["object", str(module), str(name), dict(fields)]:
            # Only modules that are already loaded: a file must not choose what is imported.
            kind = vars(sys.modules[module]).get(name) if module in sys.modules else None
            if not _is_ours(kind):
                raise ValueError(f"{module}.{name} is not a part of a pcfast model")
            return _rebuild(kind, {field: decode(item, arrays) for field, item in fields.items()})
    raise ValueError("it holds an entry of an unknown kind")


def _rebuild(kind: Any, fields: dict[str, Any]) -> Any:
    if issubclass(kind, BaseEstimator):
        options = {name: value for name, value in fields.items() if name[-1] != "_" and name[0] != "_"}
        estimator = kind(**options)
        vars(estimator).update(fields)
        return estimator
    if kind is ReferenceDomain:
        fields["cache"] = None  # a cache unpickles what it finds, so a file may not say where it is
    if dataclasses.is_dataclass(kind):  # a field that is newer than the file has a default
        fields = {f.name: f.default for f in dataclasses.fields(kind) if f.default is not MISSING} | fields
    if set(fields) != set(_field_names(kind)):
        raise ValueError(f"its {kind.__name__} has other fields than this version's")
    if issubclass(kind, tuple):
        return kind(**fields)
    record = object.__new__(kind)
    for name, value in fields.items():
        object.__setattr__(record, name, value)
    return record
