"""How the labelled rows compare with the others: where they lie, which are copies, and if they are fair."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import binom, hypergeom

from ..._inputs.checks import Array
from ..._steps import Step, step
from ..labels import Labels
from .batch import Batch, difference
from .calibration import MIN_LABELS
from .views import Features

FALSE_ALARMS = 0.001
MAX_COMPARED = 500
# A shift counts only beyond this gap between two distributions, and as clearly as so many labels show it.
TOLERATED_SHIFT, MOST_TESTED = 0.08, 150


@dataclass(frozen=True)
class Coverage:
    """Labels of one of the `groups` are left out together. Any change is multiplied by `fade` and `trust`.

    `fade` is 0 beyond the labelled range of some `columns` of X (negative for the scores), and where one of
    `classes` is predicted. It leaves the share `covered` of the unlabelled rows: the pool's `covered_rows`.
    """

    groups: Array
    covered_rows: Array
    fade: Step | None = None
    covered: float = 1.0
    trust: float = 1.0
    found_groups: bool = False
    columns: list[int] = field(default_factory=list)
    classes: list[int] = field(default_factory=list)

    @property
    def share(self) -> float:
        """How much of a change the unlabelled rows get on average."""
        return self.trust * self.covered


def compare(
    pool: Batch, others: Array, rows: Batch, labels: Labels, scores: Step, features: Features | None
) -> Coverage:
    """Compares the labels that did not train the model, on their `rows`, with the pool's `others`.

    `scores` is one column, or a probability for each class.
    """
    untrained, groups = labels.untrained(), np.unique(labels.marks.groups, return_inverse=True)[1]
    if min(len(untrained), len(others)) < MIN_LABELS:
        return Coverage(groups, others)
    ours, theirs = rows.take(slice(len(untrained))), pool.take(others)

    classes = withheld_classes(ours[scores], theirs[scores], labels.values) if scores.width > 1 else []
    fades = [_unless_predicted(scores, classes)] if classes else []
    rest = theirs.take(np.flatnonzero(theirs[fades[0]] > 0.5)) if fades else theirs
    beyond = uncovered_columns(
        ours, rest, scores if features is None else step("concat", scores, features.linear)
    )
    fade = step("multiply", *fades, *beyond.values()) if fades or beyond else None
    kept = np.ones(len(others)) if fade is None else theirs[fade][:, 0]
    others, columns = others[kept > 0.5], [column - scores.width for column in beyond]
    if len(others) < MIN_LABELS:
        return Coverage(groups, others, fade, float(kept.mean()), 0.0, False, columns, classes)

    small = step("affine", scores, scale=1 / (np.abs(ours[scores]).max() + 1e-300))  # squares could overflow
    theirs, points = pool.take(others[:MAX_COMPARED]), ours.unit(small, length=0.5)
    points = points if features is None else step("concat", features.columns, points)
    joined = matched_groups(rows[points], theirs[points], groups, len(untrained))
    n_independent = len(untrained) / np.median(np.unique(joined[: len(untrained)], return_counts=True)[1])
    # It takes less to doubt the labels if they already miss many rows, or if none has a small error.
    doubt = FALSE_ALARMS + 0.1 * (1 - kept.mean()) ** 2
    if scores.width == 1 and _lack_small_errors(untrained.values, ours[scores][:, 0]):
        doubt = 0.5
    chance = fairness(ours.take(slice(MAX_COMPARED)), theirs, scores, features, n_independent)
    trust = round(float(chance**2 / (chance**2 + doubt**2)), 2)
    return Coverage(joined, others, fade, float(kept.mean()), trust, joined is not groups, columns, classes)


def within(column: Step, low: float, high: float, ramp: float) -> Step:
    """1 from `low` to `high`, and 0 from `ramp` further out."""
    excess = step("row_max", step("affine", column, center=[high, low], scale=[1 / ramp, -1 / ramp]))
    return step("clip", step("affine", excess, scale=-1.0, shift=1.0), low=0.0, high=1.0)


def uncovered_columns(labelled: Batch, unlabelled: Batch, columns: Step) -> dict[int, Step]:
    """A fade for each column where more rows lie beyond the labelled range than chance would leave there.

    The worst comes first. Each later one is judged on the rows that the others leave.
    """
    ours, theirs, fades = labelled[columns], unlabelled[columns], {}
    low, high = ours.min(axis=0), ours.max(axis=0)
    beyond = np.hstack([theirs < low, theirs > high])
    while len(beyond):
        side = int(beyond.sum(axis=0, dtype=np.int16).argmax())  # the pool is small
        chance = hypergeom.pmf(0, len(ours) + len(beyond), beyond[:, side].sum(), len(ours))
        if chance * beyond.shape[1] > FALSE_ALARMS:
            break
        column = side % columns.width
        ramp = 0.02 * float(high[column] - low[column]) or 1e-6 * float(np.ptp(theirs[:, column])) or 1e-9
        fades[column] = within(step("take", columns, columns=[column]), low[column], high[column], ramp)
        beyond = beyond[~beyond[:, [column, column + columns.width]].any(axis=1)]
    return fades


def withheld_classes(labelled: Array, unlabelled: Array, classes: Array) -> list[int]:
    """The classes without a label that the labelled rows' probabilities also lack.

    Nobody labelled their rows. A class that no longer occurs is predicted on labelled rows too.
    """
    n_labelled, n_classes = labelled.shape
    absent = np.setdiff1d(np.arange(n_classes), classes)
    ours, theirs = (np.bincount(each.argmax(axis=1), minlength=n_classes) for each in (labelled, unlabelled))
    n_rows, beyond = n_labelled + len(unlabelled), (unlabelled > labelled.max(axis=0)).sum(axis=0)
    by_count = binom.cdf(ours[absent], n_labelled, (ours + theirs)[absent] / n_rows)
    by_range = hypergeom.pmf(0, n_rows, beyond[absent], n_labelled)
    return absent[np.minimum(by_count, by_range) * len(absent) < 0.02].tolist()


def _unless_predicted(chances: Step, classes: list[int]) -> Step:
    """0 where one of `classes` is the most probable, and 1 where another leads them clearly."""
    lead = difference(step("row_max", chances), step("row_max", step("take", chances, columns=classes)))
    return step("clip", step("affine", lead, scale=20.0), high=1.0)


def matched_groups(labelled: Array, unlabelled: Array, groups: Array, n_validated: int) -> Array:
    """`groups`, joined until a label is as far from other groups' as an unlabelled row is from any label.

    This is nearest-neighbour distance matching (Milà et al., 2022). It leaves a fair sample as it is.
    """
    norms = (labelled**2).sum(axis=1)

    def distances(points: Array) -> Array:
        return np.maximum((points**2).sum(axis=1)[:, None] + norms - 2 * points @ labelled.T, 1e-9)

    def to_others(rows: slice) -> Array:
        return np.where(groups[rows, None] == groups, np.inf, distances(labelled[rows]))

    ours = np.sort(to_others(slice(min(n_validated, MAX_COMPARED))).min(axis=1))
    theirs = np.sort(distances(unlabelled).min(axis=1))
    radii = np.sort(np.r_[ours, theirs]) * 1.001  # equal distances differ by rounding
    gap = np.searchsorted(ours, radii) / len(ours) - np.searchsorted(theirs, radii) / len(theirs)
    size = 1 / (2 / len(ours) + 1 / len(theirs))  # nearest neighbours often share their distance
    if np.exp(-2 * size * max(gap.max(), 0) ** 2) > FALSE_ALARMS:
        return groups
    radius = np.sqrt(radii[gap.argmax()] * radii[gap >= 0.9 * gap.max()].max())  # amid those that do best
    joined = np.arange(len(groups))
    for start in range(0, len(labelled), MAX_COMPARED):
        rows, partners = np.nonzero(to_others(slice(start, start + MAX_COMPARED)) <= radius)
        ends = joined[groups[start + rows]], joined[groups[partners]]
        graph = scipy.sparse.coo_array((np.ones(len(rows), bool), ends), shape=(len(groups),) * 2)
        joined = connected_components(graph, directed=False)[1][joined]
    return joined[groups]


def fairness(ours: Batch, theirs: Batch, scores: Step, features: Features | None, n_labels: float) -> float:
    """A p-value for the labelled rows being a fair sample, in each column of the scores and of X.

    Rows that were picked by their label, or by the model's error, teach a change that harms all others.
    """
    columns = step("concat", scores, step("row_max", scores)) if scores.width > 1 else scores
    chance = columns.width * _same_distribution(ours[columns], theirs[columns], n_labels)
    if features is None:
        return chance
    columns = features.columns
    n_tests = max(columns.width, 100)  # a shift in X alone is less of a threat, and must be clearer
    return min(chance, n_tests * _same_distribution(ours[columns], theirs[columns], n_labels))


def _same_distribution(labelled: Array, unlabelled: Array, n_labels: float) -> float:
    """The lowest p-value of Kolmogorov and Smirnov's test on each column."""
    both = np.hstack([labelled.T, unlabelled.T])
    steps = np.where(np.argsort(both, axis=1) < len(labelled), 1 / len(labelled), -1 / len(unlabelled))
    gap = np.abs(steps.cumsum(axis=1)[:, :-1][np.diff(np.sort(both, axis=1)) > 0]).max(initial=0)
    size = 1 / (1 / min(n_labels, MOST_TESTED) + 1 / len(unlabelled))
    return float(2 * np.exp(-2 * size * max(gap - TOLERATED_SHIFT, 0) ** 2))


def _lack_small_errors(values: Array, scores: Array) -> bool:
    """Whether continuous errors of both signs leave a hole around 0 that would hold a dozen of them."""
    errors = values - scores
    below, above = np.unique(-errors[errors < 0]), np.unique(errors[errors >= 0])
    if min(len(below), len(above)) < 2 or len(np.unique(values)) < max(len(values) / 4, 2 * MIN_LABELS):
        return False
    spacings = np.r_[np.diff(below[:10]), np.diff(above[:10])]
    return bool(below[0] + above[0] > 12 * np.median(spacings) / np.log(2))
