"""How much each reference moves the improved scores."""

from __future__ import annotations

import numpy as np

from ..._inputs.checks import Array
from ..._runtime.threads import map_threads
from ..._steps import Step, evaluate
from ..._steps.graph import in_order
from .batch import Batch

_PROBES = 2048
_BLOCK_ROWS = 1024


def relevances(pool: Batch, references: Step, expected: Step, outputs: list[Step], n_threads: int) -> Array:
    """Outputs × references: each one's share of the squared change when it is swapped between rows.

    The part that is `expected` from the scores stays, so a copy of them has no share.
    """
    rows = pool.take(slice(int(np.clip(_PROBES // references.width, 16, 128))))
    values, affected = rows[references], {references}
    others = rows[expected] + np.roll(values - rows[expected], 1, axis=0)
    for node in in_order(outputs):
        if affected.intersection(node.inputs):
            affected.add(node)
    fixed = {each for node in affected for each in node.inputs}.union(outputs) - affected
    before, at_once = [rows[each] for each in outputs], max(1, _BLOCK_ROWS // len(values))

    def changes(start: int) -> Array:
        columns = np.arange(start, min(start + at_once, references.width))
        swapped = np.tile(values, (len(columns), 1, 1))
        swapped[np.arange(len(columns)), :, columns] = others[:, columns].T
        given = {node: np.tile(rows[node], (len(columns), 1)) for node in fixed}
        after = evaluate(outputs, given | {references: swapped.reshape(-1, references.width)})
        moves = (
            (new.reshape(len(columns), *old.shape) - old) / (np.ptp(old) or 1)
            for old, new in zip(before, after, strict=True)
        )
        return np.array([(each**2).mean(axis=(1, 2)) for each in moves])

    change = np.hstack(map_threads(changes, range(0, references.width, at_once), n_threads))
    change[change < 1e-12] = 0  # rounding
    return change / np.maximum(change.sum(axis=1, keepdims=True), 1e-300)
