"""What a saved field may hold.

A rule takes a value and the record's sizes so far, and raises ValueError. Shapes are written as names, such
as "landmarks features": within one record, a name stands for one size.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Sizes = dict[str, int]
Rule = Callable[[Any, Sizes], None]


def require(condition: Any, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


def _bind(name: str, found: int, sizes: Sizes) -> None:
    wanted = int(name) if name.isdigit() else sizes.setdefault(name, found)
    require(found == wanted, f"has {found} for {name!r}, where {wanted} is needed")


def _satisfies(test: Callable[[Any], bool], wanted: str) -> Rule:
    return lambda value, sizes: require(test(value), f"must be {wanted}")


def instance(*classes: type) -> Rule:
    """A value of one of these classes, such as another record."""
    names = " or ".join(each.__name__ for each in classes)
    return _satisfies(lambda value: type(value) in classes, f"a {names}")


ANY = _satisfies(lambda value: True, "anything")
TEXT = _satisfies(lambda value: isinstance(value, str), "text")
FLAG = instance(bool)
NUMBER = _satisfies(lambda value: isinstance(value, int | float), "a number")
POSITIVE = _satisfies(lambda value: isinstance(value, int | float) and 0 < value < math.inf, "above 0")
COUNT = _satisfies(lambda value: type(value) is int and value >= 0, "a whole number from 0")


def size(name: str) -> Rule:
    """A whole number that is the size `name`."""

    def check(value: Any, sizes: Sizes) -> None:
        COUNT(value, sizes)
        _bind(name, value, sizes)

    return check


def array(shape: str, dtypes: str = "f8") -> Rule:
    """An array of this shape, and one of these dtypes. The default is float64, and "O" holds labels."""

    def check(value: Any, sizes: Sizes) -> None:
        names = shape.split()
        require(isinstance(value, np.ndarray) and value.ndim == len(names), f"must have shape ({shape})")
        require(value.dtype.str[1:] in dtypes.split(), f"must have dtype {dtypes}, but has {value.dtype}")
        for name, found in zip(names, value.shape, strict=True):
            _bind(name, found, sizes)

    return check


def floats(shape: str) -> Rule:
    """An array of float32 or float64, as the record's other `floats` are."""

    def check(value: Any, sizes: Sizes) -> None:
        array(shape, "f4 f8")(value, sizes)
        _bind("bytes a float", value.itemsize, sizes)

    return check


def positions(shape: str, below: str | None = None) -> Rule:
    """An array of positions, within a size that an earlier field has set."""

    def check(value: Any, sizes: Sizes) -> None:
        array(shape, "i4 i8")(value, sizes)
        limit = math.inf if below is None else sizes[below]
        require(((value >= 0) & (value < limit)).all(), "holds a position that is out of range")

    return check


def either(*rules: Rule) -> Rule:
    """What one of the rules allows."""

    def check(value: Any, sizes: Sizes) -> None:
        complaints = []
        for rule in rules:
            tried = dict(sizes)
            try:
                rule(value, tried)
            except ValueError as error:
                complaints.append(str(error))
            else:
                return sizes.update(tried)
        raise ValueError(", or ".join(complaints))

    return check


def optional(rule: Rule) -> Rule:
    return lambda value, sizes: None if value is None else rule(value, sizes)


def tuple_of(rule: Rule, length: str | None = None) -> Rule:
    def check(value: Any, sizes: Sizes) -> None:
        instance(tuple)(value, sizes)
        if length is not None:
            _bind(length, len(value), sizes)
        for item in value:
            rule(item, sizes)

    return check


def dict_of(rule: Rule) -> Rule:
    def check(value: Any, sizes: Sizes) -> None:
        instance(dict)(value, sizes)
        for item in value.values():
            rule(item, sizes)

    return check


def ragged(rule: Rule) -> Rule:
    """`rule` with sizes of its own, for the items of a tuple or a dict that need not agree."""
    return lambda value, sizes: rule(value, {})
