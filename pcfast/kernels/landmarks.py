"""Choosing the rows that a low-rank kernel is built on."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .. import _native
from .._inputs.checks import Array, as_rows
from .._inputs.options import Seed, as_generator, check_choice, check_count
from .._runtime.threads import resolve_threads

MAX_LANDMARKS = 10_000
_ROWS_PER_LANDMARK = 16
_MAX_ITERATIONS = 8
_SETTLED = 0.02  # the share of rows that may still change their cluster
_SLAB_NUMBERS = 1 << 20


def select_landmarks(
    X: Any,
    n_landmarks: int,
    method: str = "kmeans",
    *,
    random_state: Seed = 0,
    n_threads: int | None = None,
) -> Array:
    """Up to `n_landmarks` distinct points that stand for the rows X: fewer if X has fewer distinct rows.

    "random" draws rows. "kmeans" then moves them by a few of Lloyd's steps on a subsample of 16 rows a
    landmark, beyond which the kernel's approximation hardly improves.
    """
    rows, threads = as_rows("X", X), resolve_threads(n_threads)
    count = check_count("n_landmarks", n_landmarks, maximum=MAX_LANDMARKS)
    check_choice("method", method, ("kmeans", "random"))
    order = as_generator(random_state).permutation(len(rows))
    landmarks = rows[_first_distinct(rows, order, count)]
    if method == "random" or len(landmarks) < count or len(rows) == count:
        return landmarks
    return _lloyd(rows[np.sort(order[: _ROWS_PER_LANDMARK * count])], landmarks, threads)


def _first_distinct(rows: Array, order: Array, count: int) -> list[int]:
    found: dict[bytes, int] = {}
    for index in order:
        found.setdefault(rows[index].tobytes(), index)
        if len(found) == count:
            break
    return list(found.values())


def _lloyd(points: Array, start: Array, n_threads: int) -> Array:
    """k-means from `start`, overwriting `points`. Unlike scikit-learn's, it repeats on any thread count."""
    origin = points.mean(0, dtype=np.float64).astype(points.dtype)
    points -= origin
    scale = max(points.max(), -points.min()) or 1  # squares must neither overflow nor vanish
    points /= scale
    centres, labels = (start - origin) / scale, np.full(len(points), -1)
    for _ in range(_MAX_ITERATIONS):
        previous, labels = labels, _nearest(points, centres, n_threads)
        sizes = np.bincount(labels, minlength=len(centres))
        shares = (1 / sizes[labels]).astype(points.dtype)
        means = (
            csr_array((shares, (labels, np.arange(len(points)))), shape=(len(centres), len(points))) @ points
        )
        centres[sizes > 0] = means[sizes > 0]
        if np.mean(labels != previous) <= _SETTLED:
            break
    return centres * scale + origin


def _nearest(points: Array, centres: Array, n_threads: int) -> Array:
    halves, step = np.einsum("ij,ij->i", centres, centres) / 2, max(4096, _SLAB_NUMBERS // len(centres))
    labels = []
    for first in range(0, len(points), step):
        closeness = _native.matmul(points[first : first + step], centres.T, n_threads)
        closeness -= halves
        labels.append(closeness.argmax(1))
    return np.concatenate(labels)
