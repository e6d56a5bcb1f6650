"""What one target's labels are good for: the findings of screening, coverage and calibration, with notes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ..._inputs.checks import Array
from ..._steps import Step
from ..labels import Labels
from . import screening
from .batch import Batch
from .calibration import MIN_LABELS, NO_BOUNDS, Bounds, Calibration, calibrate_values, label_bounds
from .class_calibration import calibrate_classes
from .coverage import MAX_COMPARED, Coverage, compare
from .shared import Shared


@dataclass(frozen=True)
class Names:
    """What notes call the columns of `Shared.outputs`, and the first columns of the encoded X."""

    outputs: Sequence[str]
    features: Sequence[Hashable]


@dataclass(frozen=True)
class Assessment:
    """The labels that remain, their rows, and the `given` scores with their calibration.

    `usable` marks the columns of `Shared.outputs` that may serve, and each of the `class_blocks` lists one
    for each class. `scores_saw_labels` says that the model was trained on the labels that are to judge it.
    `can_judge` is False if they cannot judge any change.
    """

    labels: Labels
    rows: Batch
    given: Step
    calibration: Calibration
    bounds: Bounds
    coverage: Coverage
    usable: Array
    class_blocks: Array
    scores_saw_labels: bool
    can_judge: bool
    notes: list[str]


def assess(shared: Shared, column: int | None, labels: Labels, names: Names) -> Assessment:
    """For the score column `column`, or with None for class scores."""
    given = shared.score_column(column)
    notes: list[str] = []
    others = np.flatnonzero(~np.isin(shared.pool_positions, labels.rows))
    if column is not None and labels.pairs is None and len(labels) >= MIN_LABELS:
        labels, notes = _without_wild(shared, given, labels)
    pool, rows = shared.pool.take(slice(None)), shared.rows_of(labels.rows)
    judging = labels.untrained() if labels.untrained().vary else labels
    known = rows.take(slice(len(judging)))
    if column is None:
        calibration = calibrate_classes(pool, known, given, judging.values.astype(np.intp))
        coverage = compare(pool, others, rows, labels, calibration.initial, shared.features)
    else:
        coverage = compare(pool, others, rows, labels, given, shared.features)
        calibration = calibrate_values(pool, known, given, judging, 1 - coverage.share)
    if not calibration.is_as_given:
        notes.append(
            "The scores are neither probabilities nor logits, so the labels set their temperature."
            if column is None
            else "The scores are on another scale than the labels, and were mapped onto it by a line."
        )
    notes += _coverage_notes(coverage, names)

    reason = _why_labels_cannot_judge(labels, coverage)
    if reason and coverage.share:
        notes.append(f"{reason}, so no change was learnt from them.")
    can_judge = bool(coverage.share and not reason)
    saw_labels, usable = False, np.zeros(0, dtype=bool)
    blocks = np.zeros((0, given.width), np.intp)
    if given.width > 2:
        blocks = class_blocks(names.outputs[: shared.references.width], pool[shared.references], given.width)
    if can_judge:
        saw_labels, usable, more = _screen_outputs(
            shared, column, labels, rows, coverage, calibration, names, blocks
        )
        notes += more
    has_bounds = column is not None and labels.pairs is None
    bounds = label_bounds(pool, rows, calibration, labels.values) if has_bounds else NO_BOUNDS
    return Assessment(
        labels, rows, given, calibration, bounds, coverage, usable, blocks, saw_labels, can_judge, notes
    )


def class_blocks(names: Sequence[str], values: Array, n_classes: int) -> Array:
    """The columns of each reference that has one for each class.

    An estimator gives all columns of a model one name. Without such names, the columns come in whole blocks,
    or else probabilities show by their sum.
    """
    runs = [list(run) for _, run in groupby(range(len(names)), names.__getitem__)]
    if len(runs) == len(names):
        runs = [list(range(len(names)))]
        if len(names) % n_classes:
            sums, runs = (
                np.cumsum(np.pad(np.nan_to_num(values).clip(-2, 2), ((0, 0), (1, 0))), axis=1, dtype=float),
                [],
            )
            misses = np.median(np.abs(sums[:, n_classes:] - sums[:, :-n_classes] - 1), axis=0)
            for start in np.flatnonzero(misses < 1e-3).tolist():
                runs += [] if runs and start <= runs[-1][-1] else [list(range(start, start + n_classes))]
    columns = [column for run in runs if not len(run) % n_classes for column in run]
    return np.array(columns, np.intp).reshape(-1, n_classes)


def _listed(items: Sequence[object] | Array) -> str:
    words = [str(each) for each in items]
    words = words if len(words) <= 10 else [*words[:9], f"{len(words) - 9:,} more"]
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"


def _without_wild(shared: Shared, given: Step, labels: Labels) -> tuple[Labels, list[str]]:
    rows = shared.rows_of(labels.rows)
    outputs = np.hstack([rows[given], np.nan_to_num(rows[shared.references])])
    by_label = screening.wild(labels.values, outputs)
    by_score = screening.wild(outputs[:, 0], labels.values[:, None])
    notes = [
        f"Row(s) {_listed(np.sort(labels.rows[mask]))} had a {kind} far from all others, which no {other} "
        "explains, and did not count as labelled."
        for kind, other, mask in (("label", "model's output", by_label), ("score", "label", by_score))
        if mask.any()
    ]
    return labels.take(~(by_label | by_score)), notes


def _coverage_notes(coverage: Coverage, names: Names) -> list[str]:
    places = [f"a predicted class of {_listed(coverage.classes)}"] if len(coverage.classes) else []
    for column in coverage.columns:
        is_named = 0 <= column < len(names.features)
        what = f"column {names.features[column]!r} of X" if is_named else "scores" if column < 0 else "X"
        places.append(f"{what} beyond the labelled range")
    notes = []
    if places:
        notes.append(
            f"The labels say nothing of rows with {_listed(list(dict.fromkeys(places)))}. "
            f"Those are {1 - coverage.covered:.0%} of the unlabelled rows, and keep their initial scores."
        )
    if coverage.trust < 0.9 and len(coverage.covered_rows) >= MIN_LABELS:
        notes.append(
            f"The labelled rows are not a fair sample of the others, so {1 - coverage.trust:.0%} of the "
            "change was held back. Label rows at random to gain more."
        )
    if coverage.share and coverage.found_groups:
        notes.append(
            "The labelled rows lie closer to each other than other rows do to them, as copies or repeated "
            f"subjects would. They were validated as {len(np.unique(coverage.groups)):,} group(s)."
        )
    return notes


def _why_labels_cannot_judge(labels: Labels, coverage: Coverage) -> str:
    untrained = labels.untrained()
    if len(untrained) < MIN_LABELS:
        which = " that did not train the model" if len(untrained) < len(labels) else ""
        return f"There are fewer than {MIN_LABELS} labels{which}"
    if not untrained.vary:
        return "All labels are the same"
    return "" if np.ptp(coverage.groups[: len(untrained)]) else "The labels are all of one group"


def _screen_outputs(
    shared: Shared,
    column: int | None,
    labels: Labels,
    rows: Batch,
    coverage: Coverage,
    calibration: Calibration,
    names: Names,
    blocks: Array,
) -> tuple[bool, Array, list[str]]:
    """Whether the scores were trained on the labels, and which of the other outputs were not."""
    untrained, n_references, notes = labels.untrained(), shared.references.width, []
    usable = np.ones(0 if shared.outputs is None else shared.outputs.width, dtype=bool)
    if column is not None and untrained.marks.trained_any.mean() > 0.1:
        usable[n_references:] = False
        notes.append("Other score columns were trained on these labelled rows, so none of them was used.")
    # One row a group, as the test needs independent ones.
    first = np.sort(np.unique(coverage.groups[: len(untrained)], return_index=True)[1])[:MAX_COMPARED]
    if min(len(first), len(coverage.covered_rows)) < MIN_LABELS:
        return False, usable, notes
    test = screening.TrainingTest(
        rows.take(first), shared.pool.take(coverage.covered_rows[:MAX_COMPARED]), shared.features
    )
    outcome, initial = calibration.outcome(labels.values[first]), calibration.initial
    is_alone = shared.features is None and shared.outputs is None
    if labels.pairs is None and test.of_scores(initial, outcome, is_alone and calibration.is_as_given):
        notes.append(
            "The model seems to have been trained on the labelled rows, which flatters it there. Only a "
            "change that beats it even so was made. Mark such rows with trained_on=, and add other labels."
        )
        return True, usable, notes
    if shared.outputs is not None:
        suspects = (
            usable
            & ~shared.own_outputs(column)
            & test.of_references(shared.outputs, blocks, outcome, initial)
        )
        if found := list(dict.fromkeys(names.outputs[each] for each in np.flatnonzero(suspects).tolist())):
            notes.append(
                "These references behave differently on the labelled rows, as if they were trained on them, "
                f"and were set aside: {_listed(found)}."
            )
        usable &= ~np.isin(names.outputs[: len(usable)], found)  # all columns of a model
    return False, usable, notes
