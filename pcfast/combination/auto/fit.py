"""All targets of a call: what they share is prepared once, and their steps are joined into one model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._inputs.checks import Array
from ..._runtime.threads import blas_threads, map_threads
from ..._steps import StepModel, step
from ..._steps.merging import merge_products
from ..inputs import Rows
from ..intervals import Intervals
from ..labels import Labels
from .assessment import Names
from .relevance import relevances
from .report import Report
from .shared import Shared
from .target import TargetFit, fit_target

MAX_LABELS = 30_000
POOL_ROWS = 2048


@dataclass(frozen=True)
class AutoFit:
    """`relevance` is targets × references. `reports` and `notes` have an entry for each target."""

    model: StepModel
    intervals: Intervals | None
    relevance: Array
    reports: list[Report]
    notes: list[list[str]]


def fit_auto(
    rows: Rows, labels: Sequence[Labels], task: str, names: Names, rng: np.random.Generator, n_threads: int
) -> AutoFit:
    # Drawing from the rows in the order of their scores makes the fit independent of the order given.
    order = np.lexsort(rows.scores[:, :2].T)[rng.permutation(len(rows))]
    rank = np.argsort(order)
    labels = [each.arranged(rank, MAX_LABELS) for each in labels]
    labelled = np.unique(np.concatenate([each.rows for each in labels]))
    with blas_threads(1):
        shared = Shared.fit(rows, order[:POOL_ROWS], labelled, len(labels) > 1, int(rng.integers(2**32)))

    def fit(target: int) -> TargetFit:
        column = None if task == "classification" else target
        return fit_target(shared, column, labels[target], task, names, max(n_threads // len(labels), 1))

    fits = map_threads(fit, range(len(labels)), n_threads)

    relevance = np.zeros((len(fits), shared.references.width))
    helped = [column for column, each in enumerate(fits) if each.report.references_help]
    if helped and shared.filled:
        relevance[helped] = relevances(
            shared.pool,
            shared.filled.standard,
            shared.filled.expected,
            [fits[k].output for k in helped],
            n_threads,
        )
    spreads, intervals = [each.spread for each in fits if each.spread is not None], None
    if len(spreads) == len(fits):
        intervals = Intervals(
            StepModel(step("concat", *(each.scale for each in spreads))),
            tuple(each.errors for each in spreads),
            *np.array([each.bounds for each in spreads]).T.copy(),
        )
    model = StepModel(merge_products(step("concat", *(each.output for each in fits))))
    return AutoFit(model, intervals, relevance, [each.report for each in fits], [each.notes for each in fits])
