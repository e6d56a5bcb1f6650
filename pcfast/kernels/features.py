"""The Nyström feature map of a set of landmarks, on plain arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from .. import _native
from .._inputs.checks import Array, as_rows, require_finite
from .._inputs.options import check_count, check_number
from .._runtime.threads import blas_threads, resolve_threads
from .inputs import Kernel
from .landmarks import MAX_LANDMARKS
from .matrices import kernel_matrix

# A landmark is dropped when the others explain all but this much of its kernel with itself. Keeping it
# would add more rounding noise than signal in that precision.
_LEAST_RESIDUAL = {4: 1e-6, 8: 1e-12}
_SLAB_NUMBERS = 1 << 24


@dataclass(frozen=True)
class NystroemBasis:
    """Features F = K(X, landmarks) @ factor, so that F Fᵀ = K_xb K_bb⁻¹ K_bx.

    `factor` is the inverse of K_bb's Cholesky factor. A triangle takes half the work of K_bb^(-1/2).
    """

    landmarks: Array
    gamma: float
    factor: Array

    @classmethod
    def from_landmarks(cls, landmarks: Any, gamma: float, *, n_threads: int | None = None) -> NystroemBasis:
        """The basis of the landmarks that are independent in their precision, most informative first."""
        points, threads = as_rows("landmarks", landmarks), resolve_threads(n_threads)
        check_count("The number of landmarks", len(points), maximum=MAX_LANDMARKS)
        gamma = check_number("gamma", gamma)
        gram = kernel_matrix(points.astype(np.float64), None, gamma, threads)
        with blas_threads(1 if len(points) < 2000 else threads):
            upper, pivots, rank, _ = lapack.dpstrf(
                gram.T, tol=_LEAST_RESIDUAL[points.itemsize], overwrite_a=True
            )
            factor, _ = lapack.dtrtri(upper[:rank, :rank])
        return cls(points[pivots[:rank] - 1], gamma, np.triu(factor))

    def transform(self, X: Any, *, width: int | None = None, n_threads: int | None = None) -> Array:
        """The features of X's rows, followed by columns of zeros up to `width`, in X's precision."""
        rows, threads = as_rows("X", X, finite=False), resolve_threads(n_threads)
        rank, n_features = self.landmarks.shape
        if rows.shape[1] != n_features:
            raise ValueError(f"X has {rows.shape[1]} features, but the landmarks have {n_features}.")
        if self.factor.shape != (rank, rank):
            raise ValueError(f"factor must have shape {(rank, rank)}, but has shape {self.factor.shape}.")
        width = rank if width is None else check_count("width", width, minimum=rank)
        landmarks = as_rows("landmarks", self.landmarks, finite=False)
        frame = Kernel("gamma", self.gamma, {"landmarks": landmarks}, threads).frame(
            rows.itemsize, rank, "entries"
        )
        packed = frame.pack(landmarks, None, threads)
        out = (np.empty if width == rank else np.zeros)((len(rows), width), frame.dtype)
        # Rows in another precision are converted, a slab at a time.
        step = len(rows) if rows.dtype == frame.dtype else max(4096, _SLAB_NUMBERS // n_features)
        try:
            for first in range(0, len(rows), step):
                slab = slice(first, first + step)
                _native.kernel_features(rows[slab], packed, self.factor, out[slab], threads)
        except _native.NotFiniteError:
            require_finite("X", rows)
            raise
        return out.astype(rows.dtype, copy=False)
