"""What all targets of a fit have in common: a pool of rows, and the views of them."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..._inputs.checks import Array
from ..._steps import Step, source, step
from ..._steps.model import SOURCES
from ..inputs import Rows
from .batch import Batch
from .views import (
    WIDE_MARGIN,
    Features,
    Filled,
    References,
    feature_views,
    reference_views,
    standardised,
    with_gaps_filled,
)


@dataclass(frozen=True)
class Shared:
    """A random `pool` of the rows, and those that are `labelled` for any target, with their `positions`.

    `outputs` are the `filled` references and then the standardised scores, or None for one target without
    references.
    """

    pool: Batch
    labelled: Batch
    pool_positions: Array
    positions: Array
    scores: Step
    references: Step
    filled: Filled | None
    outputs: Step | None
    features: Features | None
    seed: int
    _references: dict[bytes, References] = field(default_factory=dict, init=False)

    @classmethod
    def fit(
        cls, inputs: Rows, pool_positions: Array, positions: Array, has_siblings: bool, seed: int
    ) -> Shared:
        scores, references, features = map(source, SOURCES, inputs.widths)
        pool, labelled = (
            Batch({scores: each.scores, references: each.references, features: each.features})
            for each in map(inputs.take, (pool_positions, positions))
        )
        # All rows count here, as the pool could miss the scores' few non-zeros.
        standard = standardised(Batch({scores: inputs.scores}), scores, WIDE_MARGIN)
        views = feature_views(pool, features, np.random.default_rng(seed))
        filled = with_gaps_filled(pool, references, standard, views) if references.width else None
        parts = [filled.standard] if filled else []
        parts += [standard] if parts or has_siblings else []
        outputs = step("concat", *parts) if parts else None
        shared = cls(
            pool, labelled, pool_positions, positions, scores, references, filled, outputs, views, seed
        )
        if views is not None:
            shared._compute(views.columns, views.ranks, views.graph)
        if outputs is not None:
            shared._compute(outputs)
            shared.reference_views(np.ones(outputs.width, dtype=bool))
        return shared

    def rows_of(self, positions: Array) -> Batch:
        """Some of the labelled rows, by their positions in the input."""
        return self.labelled.take(np.searchsorted(self.positions, positions))

    def score_column(self, column: int | None) -> Step:
        """One column of the scores, or with None all."""
        return self.scores if column is None else step("take", self.scores, columns=[column])

    def own_outputs(self, column: int | None) -> Array:
        """A mask of the columns of `outputs` that are that score column."""
        places = np.arange(0 if self.outputs is None else self.outputs.width) - self.references.width
        return places >= 0 if column is None else places == column

    def reference_views(self, usable: Array) -> References | None:
        """The views of the `usable` columns of `outputs`, or None if none of them varies."""
        if self.outputs is None or not np.ptp(self.pool[self.outputs], axis=0)[usable].any():
            return None
        if usable.tobytes() not in self._references:
            kept = step("affine", self.outputs, scale=1.0 * usable)
            views = reference_views(
                self.pool, self.labelled, kept, self.features, np.random.default_rng(self.seed)
            )
            self._compute(views.standard, views.graph)
            self._references.setdefault(usable.tobytes(), views)
        return self._references[usable.tobytes()]

    def _compute(self, *nodes: Step) -> None:
        """Once here, and not once a target. Only the labelled rows need a graph's coordinates."""
        for node in nodes:
            self.labelled[node]
            if node.inputs[0].op != "neighbors":
                self.pool[node]
