"""Checks of options: numbers, counts, flags, choices and seeds."""

from __future__ import annotations

import math
import numbers
from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np

Seed: TypeAlias = "int | np.integer[Any] | np.random.Generator | np.random.RandomState | None"


def check_number(name: str, value: Any, *, allow_zero: bool = False) -> float:
    """A finite number above zero, or from zero."""
    is_number = isinstance(value, float | numbers.Real) and not isinstance(value, bool)
    if not (is_number and math.isfinite(value) and (value > 0 or (allow_zero and value == 0))):
        bound = "of at least 0" if allow_zero else "above 0"
        raise ValueError(f"{name} must be a finite number {bound}, got {value!r}.")
    return float(value)


def check_count(name: str, value: Any, *, minimum: int = 1, maximum: int | None = None) -> int:
    """A whole number within the bounds."""
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, got {value!r}.")
    if maximum is not None and value > maximum:
        raise ValueError(f"{name} is limited to {maximum:,}, got {value:,}.")
    return int(value)


def check_flag(name: str, value: Any) -> bool:
    """True or False, and nothing that merely converts to them, such as "no"."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """One of the named options."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")
    return value


def as_generator(random_state: Seed) -> np.random.Generator:
    """A NumPy generator from None, a seed, a Generator or a RandomState."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"random_state must be None, a whole number from 0 or a NumPy generator, got {random_state!r}."
        ) from error
