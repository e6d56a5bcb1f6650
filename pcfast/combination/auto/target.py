"""One target's path: assess the labels, fit the models, weigh them, and report."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..._inputs.checks import Array
from ..._runtime.threads import map_threads
from ..._steps import Step, step
from ..labels import Labels
from . import models
from .assessment import Assessment, Names, assess
from .batch import difference, weighted_sum
from .calibration import MIN_LABELS, bounded
from .coverage import within
from .folds import Folds
from .intervals import ErrorScale, fit_spread
from .problem import Problem, from_scores, with_features, with_references
from .process import Prediction
from .report import Report, pairs_among, report
from .shared import Shared
from .weighing import weigh


@dataclass(frozen=True)
class TargetFit:
    output: Step
    report: Report
    spread: ErrorScale | None
    notes: list[str]


def fit_target(
    shared: Shared, column: int | None, labels: Labels, task: str, names: Names, n_threads: int
) -> TargetFit:
    """For the score column `column`, or with None for class scores."""
    if column is not None and not labels.vary:
        notes = ["There are no two different labels, so the scores were kept."]
        return TargetFit(shared.score_column(column), Report(), None, notes)
    found = assess(shared, column, labels, names)
    labels, calibration = found.labels, found.calibration

    validated = np.arange(len(labels.untrained()))
    if found.can_judge:
        folds = Folds.of(found.coverage.groups, len(validated), calibration.outcome(labels.values))
        validated, mixtures = folds.validated, _mixtures(shared, column, found, folds, task, n_threads)
    else:
        mixtures = [Prediction(calibration.initial, found.rows[calibration.initial][validated])]
    output = calibration.restored(mixtures[-1].model)
    output = step("take", output, columns=[1]) if output.width > found.given.width else output
    if not len(validated):
        return TargetFit(output, Report(), None, found.notes)

    rows, labels = found.rows.take(validated), labels.take(validated)
    before = rows[calibration.initial if column is None else found.given]
    without_references, after = (
        rows.take(slice(None), {each.model: each.out_of_fold})[calibration.restored(each.model)]
        for each in (mixtures[0], mixtures[-1])
    )
    summary = report(labels, found.coverage.groups[validated], before, after, without_references)
    spread = None
    if (
        column is not None
        and labels.pairs is None
        and len(labels) >= MIN_LABELS
        and not found.scores_saw_labels
    ):
        spread = fit_spread(shared, column, rows, labels.values, after, found.bounds)
    return TargetFit(
        output, summary if found.can_judge else replace(summary, gain_stderr=0.0), spread, found.notes
    )


def _mixtures(
    shared: Shared, column: int | None, found: Assessment, folds: Folds, task: str, n_threads: int
) -> list[Prediction]:
    """The mixture of the models that use no reference, and then that of all if there are references."""
    alone = from_scores(shared.pool.take(slice(None)), found.rows, found.labels, found.calibration, folds)
    problems = [alone := alone if shared.features is None else with_features(alone, shared.features)]
    is_other = found.usable & ~shared.own_outputs(column)
    if is_other.any() and not found.scores_saw_labels and (views := shared.reference_views(found.usable)):
        given = shared.filled.given if shared.filled else views.standard
        blocks = found.class_blocks[is_other[found.class_blocks].all(axis=1)]
        problems.append(with_references(alone, views, given, np.flatnonzero(is_other), blocks))

    common = models.without_references(alone, found.scores_saw_labels)
    own = [] if found.scores_saw_labels else models.for_other_labels(alone, task)
    jobs = [(model, alone) for _, model in common] + [(model, each) for each in problems for _, model in own]
    fits = dict(zip(jobs, map_threads(lambda job: job[0](job[1]), jobs, n_threads), strict=True))

    pairs = pairs_among(found.labels.take(folds.validated)) if task == "ranking" else None
    mixtures = []
    for problem in problems:
        entries = [(prior, fits[model, alone]) for prior, model in common]
        entries += [(prior, fits[model, problem]) for prior, model in own]
        mixture = _mixed(problem, [(prior, fit) for prior, fit in entries if fit], pairs, shared.seed)
        mixtures.append(_limited(problem, mixture, found))
    return mixtures


def _mixed(
    problem: Problem, entries: list[tuple[float, Prediction]], pairs: Array | None, seed: int
) -> Prediction:
    """Each fold's rows get weights that did not see them."""
    predictions = np.array([fit.out_of_fold for _, fit in entries])
    weights = weigh(problem.regression, predictions, [prior for prior, _ in entries], pairs, seed)
    mixed = np.empty_like(predictions[0])
    for rows, own in zip(problem.regression.folds.held_out, weights[1:], strict=True):
        mixed[rows] = np.tensordot(own, predictions[:, rows], 1)
    total = weighted_sum(zip(weights[0], (fit.model for _, fit in entries), strict=True))
    return Prediction(step("add", total), mixed)  # a step of its own, even if it is the initial scores alone


def _limited(problem: Problem, mixture: Prediction, found: Assessment) -> Prediction:
    """Within the labels' bounds, and faded where they say nothing. Out of fold, as much as on average."""
    output, initial, rows, coverage = mixture.model, problem.initial, problem.regression.rows, found.coverage
    fades = [] if coverage.fade is None else [coverage.fade]
    if problem.logits is None:
        output = bounded(output, found.bounds, found.calibration, found.labels.values)
        low, high = float(rows[initial].min()), float(rows[initial].max())
        length = high - low or 1.0  # long tails pass the labelled range by chance, but not by this much
        fades.append(within(initial, low - length, high + length, length))
    change = step("multiply", difference(output, initial), *fades)
    validated = rows.take(problem.regression.folds.validated, {mixture.model: mixture.out_of_fold})
    out_of_fold = validated[initial] + coverage.share * validated[change]
    return Prediction(weighted_sum([(1.0, initial), (coverage.trust, change)]), out_of_fold)
