"""Conformal intervals around improved scores."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from .._inputs.checks import Array
from .._steps import StepModel
from .inputs import Rows


@dataclass(frozen=True, eq=False)
class Intervals:
    """`scale` gives the size of each row's error, from its improved scores and its features.

    `errors` has each target's absolute out-of-fold errors, in those units and sorted. Its labels lie from
    `low` to `high`.
    """

    scale: StepModel
    errors: tuple[Array, ...]
    low: Array
    high: Array

    def predict(self, rows: Rows, improved: Array, coverage: float, n_threads: int) -> Array:
        """Rows × targets × (low, high)."""
        quantiles = []
        for errors in self.errors:
            rank = math.ceil((len(errors) + 1) * coverage - 1e-9)
            if rank > len(errors):
                raise ValueError(
                    f"coverage={coverage:g} needs at least {math.ceil(coverage / (1 - coverage) - 1e-9):,} "
                    f"validated labels, but the fit had {len(errors):,}."
                )
            quantiles.append(errors[max(rank, 1) - 1])
        margins = self.scale.predict(replace(rows, scores=improved), n_threads) * quantiles
        return np.stack([np.clip(improved + side * margins, self.low, self.high) for side in (-1, 1)], axis=2)
