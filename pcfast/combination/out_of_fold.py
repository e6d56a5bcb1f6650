"""The out-of-fold predictions behind a result's metrics."""

from __future__ import annotations

from dataclasses import dataclass

from .._inputs.checks import Array


@dataclass(frozen=True, eq=False)
class Validation:
    """The positions of the validated `rows`, their labels `y`, and their predictions `before` and `after`.

    Predictions are values, or rows × classes of probabilities. No `after` has seen its own row's label.
    """

    rows: Array
    y: Array
    before: Array
    after: Array
