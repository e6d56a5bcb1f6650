"""The folds of validation, which keep each group of labels together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._inputs.checks import Array

N_FOLDS = 4
ENOUGH_VALIDATED = 1000


@dataclass(frozen=True)
class Folds:
    """Labelled rows in folds of whole groups. Those that trained the model come last, and only teach.

    `splits` has the training and validation rows of each fold in use. `validated` lists all the latter, and
    `held_out` has a mask over those for each of the folds that later stages leave out. As far as the labels
    of a group repeat each other, its rows count by `shares`, and only some are marked `is_distinct`.
    """

    groups: Array
    shares: Array
    is_distinct: Array
    splits: list[tuple[Array, Array]]
    validated: Array
    held_out: list[Array]

    @classmethod
    def of(cls, groups: Array, n_untrained: int, outcome: Array) -> Folds:
        """`groups` has a number for each row. Rows come in random order."""
        _, first, groups, sizes = np.unique(
            groups, return_index=True, return_inverse=True, return_counts=True
        )
        turn = np.argsort(np.lexsort((first, -sizes, first >= n_untrained)))[
            groups
        ]  # large groups are dealt first
        fold, is_untrained = turn % N_FOLDS, np.arange(len(groups)) < n_untrained
        splits: list[tuple[Array, Array]] = []
        for number in np.unique(fold[is_untrained]):
            seen = groups[is_untrained & (fold < number)]
            if len(seen) < ENOUGH_VALIDATED or not np.ptp(seen):
                splits.append(
                    (np.flatnonzero(fold != number), np.flatnonzero(is_untrained & (fold == number)))
                )
        validated = np.sort(np.concatenate([validation for _, validation in splits]))
        later = fold[validated] if len(splits) > 1 else turn[validated] // N_FOLDS % N_FOLDS
        position = np.argsort(np.argsort(groups, kind="stable")) - (np.cumsum(sizes) - sizes)[groups]
        n_distinct = np.maximum(np.round(sizes * share_within(groups, outcome)), 1)
        held_out = [later == number for number in np.unique(later)]
        return cls(
            groups, (n_distinct / sizes)[groups], position < n_distinct[groups], splits, validated, held_out
        )

    def first(self, n_rows: int) -> Folds:
        """The same folds without the rows from `n_rows` on, none of which is validated."""
        splits = [(training[training < n_rows], validation) for training, validation in self.splits]
        return Folds(
            self.groups[:n_rows],
            self.shares[:n_rows],
            self.is_distinct[:n_rows],
            splits,
            self.validated,
            self.held_out,
        )

    def groups_among(self, rows: Array) -> Iterator[Array]:
        """The members of each group of several rows that has one among `rows`."""
        for group in np.intersect1d(self.groups[rows], np.flatnonzero(np.bincount(self.groups) > 1)):
            yield np.flatnonzero(self.groups == group)


def share_within(groups: Array, outcome: Array) -> float:
    """The share of the outcome's variance that lies within groups: 0 for copies, and 1 for unrelated rows."""
    sizes = np.bincount(groups)
    sums = np.zeros((len(sizes), outcome.shape[1]))
    np.add.at(sums, groups, outcome)
    within = ((outcome - (sums / sizes[:, None])[groups]) ** 2).sum() / max(len(groups) - len(sizes), 1)
    return min(float(within / (outcome.var(axis=0).sum() + 1e-300)), 1.0)
