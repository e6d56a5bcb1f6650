"""The rules that turn a `gamma` option into numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .. import _native
from .._inputs.checks import Array, as_rows, require_finite
from .._inputs.options import check_number
from .._runtime.threads import resolve_threads

Gamma: TypeAlias = float | str | Sequence[float] | Array

MEDIAN_ROWS = 1024
MAX_BANDWIDTHS = 256
_WIDEST_RATIO = 1e24


def resolve_gamma(gamma: float | str, X: Any, *, n_threads: int | None = None) -> float:
    """The number that `gamma` stands for on the rows X, in the kernel exp(-gamma |a - b|²).

    "mean" is 1 / (mean distance to the mean)². "median" is 1 / (median positive pair distance)², from a
    repeatable subsample beyond 1,024 rows. Either gives 1 if all rows are equal.
    """
    if not isinstance(gamma, str):
        return check_number("gamma", gamma)
    samples, threads = {"X": as_rows("X", X, finite=False)}, resolve_threads(n_threads)
    return gammas_for("gamma", gamma, samples, measure(samples, threads), threads)[0]


def measure(samples: dict[str, Array], n_threads: int) -> _native.Spread:
    """The spread of the pooled samples, which is also their check for NaN and inf."""
    spread = _native.Spread(tuple(samples.values()), n_threads)
    if not math.isfinite(spread.mean_square + spread.max_square):
        for name, rows in samples.items():
            require_finite(name, rows)
        raise ValueError(f"The squared distances in {' and '.join(samples)} overflow. Rescale the data.")
    return spread


def gammas_for(
    name: str, gamma: Any, samples: dict[str, Array], spread: _native.Spread, n_threads: int
) -> tuple[float, ...]:
    """The one or more numbers that the option `name` stands for on the pooled samples."""
    if isinstance(gamma, str):
        return (_apply_rule(name, gamma, samples, spread, n_threads),)
    if isinstance(gamma, float) or np.ndim(gamma) == 0:
        return (check_number(name, gamma.item() if hasattr(gamma, "item") else gamma),)
    values = gamma if isinstance(gamma, list | tuple) else np.asarray(gamma).tolist()
    if not 1 <= len(values) <= MAX_BANDWIDTHS:
        raise ValueError(f"{name} must list 1 to {MAX_BANDWIDTHS} bandwidths, but lists {len(values)}.")
    gammas = tuple(check_number(f"Each entry of {name}", value) for value in values)
    if max(gammas) > _WIDEST_RATIO * min(gammas):
        raise ValueError(f"The entries of {name} must lie within a factor of {_WIDEST_RATIO:g}.")
    return gammas


def _apply_rule(
    name: str, rule: str, samples: dict[str, Array], spread: _native.Spread, n_threads: int
) -> float:
    if rule not in ("mean", "median"):
        raise ValueError(f"{name} must be a number above 0, 'mean' or 'median', got {rule!r}.")
    arrays, distance = list(samples.values()), spread.mean_distance
    if distance == 0 and all((rows == arrays[0][0]).all() for rows in arrays):
        return 1.0
    if rule == "median" and distance > 1e-150:
        distance = _median_distance(arrays, spread, n_threads)
    if distance <= 1e-150:
        raise ValueError(f"The squared distances in {' and '.join(samples)} underflow. Rescale the data.")
    return distance**-2


def _median_distance(samples: list[Array], spread: _native.Spread, n_threads: int) -> float:
    rows = _subsample(samples)
    gamma = spread.mean_distance**-2
    frame = _native.Frame(spread, (gamma,), 8, goal="distances")
    exponents = np.empty((len(rows), len(rows)))
    _native.kernel_store(frame.pack(rows, None, n_threads), None, exponents, True, n_threads)
    pairs = np.concatenate([row[:i] for i, row in enumerate(exponents)])
    positive = np.count_nonzero(pairs)  # the most negative exponents come first
    if not positive:  # the subsample missed the few rows that differ
        others = _subsample([part[(part != rows[0]).any(1)] for part in samples])
        return float(np.median(np.linalg.norm(others - rows[0], axis=1)))
    pairs.partition(positive // 2)
    middle = pairs[positive // 2], pairs[: (positive + 1) // 2].max()
    return float(np.sqrt(np.multiply(middle, -math.log(2) / gamma)).mean())


def median_rows(n_rows: int) -> Array:
    """The positions that the median rule reads among more than `MEDIAN_ROWS` rows."""
    return np.sort(np.random.default_rng(0).choice(n_rows, MEDIAN_ROWS, replace=False))


def _subsample(samples: list[Array]) -> Array:
    ends = np.cumsum([len(rows) for rows in samples])
    if ends[-1] > MEDIAN_ROWS:
        chosen = median_rows(ends[-1])
        parts = np.split(chosen, np.searchsorted(chosen, ends[:-1]))
        samples = [rows[part - end] for rows, part, end in zip(samples, parts, ends, strict=True)]
    return np.asarray(samples[0], np.float64) if len(samples) == 1 else np.vstack(samples, dtype=np.float64)
