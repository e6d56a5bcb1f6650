"""Values as a JSON manifest and a list of arrays, and back. Reading runs no code that a file names."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import joblib
import numpy as np

from .._inputs.arrays import as_array
from .._inputs.checks import Array, as_floats
from .._inputs.forms import TableForm, as_table
from .._inputs.matching import labels_of
from ..references.black_box import Absent
from ..references.interfaces import MAPPING_METHODS, SCORING_METHODS
from .schema import KINDS

_KIND_OF_CLASS = {kind.holder: kind for kind in KINDS.values()}


class ManifestWriter:
    """Turns values into JSON. Every container is tagged, so no user's text can pass for a tag."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._seen: dict[int, tuple[Any, Any]] = {}  # holds each value, so that its id stays its own

    def write(self, value: Any) -> Any:
        if isinstance(value, str | np.number | np.bool_):
            return value if isinstance(value, str) else value.item()
        if value is None or isinstance(value, int | float):
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._tagged(value)
        return self._seen[id(value)][1]

    def _tagged(self, value: Any) -> Any:
        if kind := _KIND_OF_CLASS.get(type(value)):
            fields = kind.fields_of(value)
            return ["record", kind.name, {name: self.write(item) for name, item in fields.items()}]
        if isinstance(value, Mapping):
            return ["dict", [[self.write(key), self.write(item)] for key, item in value.items()]]
        if isinstance(value, list | tuple | range):
            return ["tuple" if isinstance(value, tuple) else "list", [self.write(item) for item in value]]
        if (columns := labels_of(value, "columns")) is not None:
            parts = as_floats("A DataFrame", value), columns.tolist(), *TableForm.of(value)
            return ["table", *map(self.write, parts)]
        if hasattr(value, "__array__"):
            array = as_array(value)
            if array.dtype.kind == "O":
                return ["objects", self.write(array.ravel().tolist()), list(array.shape)]
            self.arrays.append(array)
            return ["array", len(self.arrays) - 1]
        if isinstance(value, np.random.Generator | np.random.RandomState | os.PathLike | joblib.Memory):
            return None
        if callable(value) or any(hasattr(value, name) for name in SCORING_METHODS + MAPPING_METHODS):
            return self.write(Absent())
        raise TypeError(
            f"{value!r} cannot be saved. Names and labels must be text, numbers or tuples of them."
        )


def _build_record(header: list[Any], fields: dict[str, Any]) -> Any:
    match header:
        case ["record", str(name)] if name in KINDS:
            return KINDS[name].build(fields)
    raise ValueError(f"{header[-1]} is not a part of a pcfast model")


def read_manifest(
    manifest: Any, arrays: Sequence[Array], build: Callable[[list[Any], dict[str, Any]], Any] = _build_record
) -> Any:
    """The value that was written as `manifest`. `build` makes a record from its header and its fields."""

    def read(node: Any) -> Any:
        match node:
            case None | str() | int() | float():
                return node
            case ["array", int(position)]:
                return arrays[position]
            case ["list", list(items)]:
                return [read(item) for item in items]
            case ["tuple", list(items)]:
                return tuple(read(item) for item in items)
            case ["dict", list(items)]:
                return {read(key): read(item) for key, item in items}
            case ["objects", items, list(shape)]:
                return np.fromiter(read(items), dtype=object).reshape(shape)
            case ["table", rows, columns, str(library), types]:
                return TableForm(library, read(types)).build(read(rows), read(columns))
            case ["table", rows, columns]:  # version 1
                return as_table(read(rows), read(columns))
            case [_, *_, dict(fields)]:
                return build(node[:-1], {name: read(item) for name, item in fields.items()})
        raise ValueError("it holds an entry of an unknown kind")

    return read(manifest)
