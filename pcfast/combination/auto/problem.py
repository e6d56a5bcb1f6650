"""What the models of one target are given: its labels, and the steps and kernels that need none."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit

from ..._inputs.checks import Array
from ..._steps import Step, step
from ..labels import Labels
from . import opinions
from .batch import Batch, weighted_sum
from .calibration import Calibration, error_scale
from .class_calibration import with_temperature
from .folds import Folds
from .process import MAX_TUNING, KernelTerm, Prediction, Regression
from .views import Features, References

# What a kernel is expected to explain, relative to the noise: of a residual, and of a level.
RESIDUAL_AMPLITUDE, LEVEL_AMPLITUDE = 0.025, 0.2
SMOOTHING = 0.5  # how far the scores move towards their smoothed version before any label is seen
CONSENSUS_ODDS = 100.0  # that the references agree about the target, and not about something else in X


@dataclass(frozen=True, eq=False)
class Problem:
    """A regression on the labels that did not train the model, and one on `all_labels` if there are more.

    `score` is `initial`, centred and kept near the labelled range. Classes also have `logits`. `mean` adds
    the second opinions, which are also the `directions` whose coefficients the labels adjust. `rivals` has
    the references as blocks of columns in the shape of `score`, and `detectors` has them one by one.
    `has_axes` says that wide features were reduced to their leading axes.
    """

    pool: Batch
    regression: Regression
    all_labels: Regression | None
    initial: Step
    logits: Step | None
    score: Step
    ones: Step
    mean: Step
    residual_kernels: dict[str, KernelTerm]
    level_kernels: dict[str, KernelTerm] = field(default_factory=dict)
    directions: tuple[Step, ...] = ()
    feature_ranks: Step | None = None
    has_axes: bool = False
    ranks_and_score: KernelTerm | None = None
    rivals: Step | None = None
    detectors: Step | None = None

    def known(self, node: Step) -> Prediction:
        """A step that was not fitted to the labels, and so needs no folds."""
        return Prediction(node, self.regression.rows[node][self.regression.folds.validated])


def from_scores(pool: Batch, rows: Batch, labels: Labels, calibration: Calibration, folds: Folds) -> Problem:
    initial, outcome, n_untrained = (
        calibration.initial,
        calibration.outcome(labels.values),
        len(labels.untrained()),
    )
    untrained, ones = rows.take(slice(n_untrained)), step("constant", initial, values=[1.0])
    # Half of the spread in the errors' size is believed: all of it would neglect the rows that matter most.
    if calibration.logits is None:
        near = untrained.near(initial, 1.0)
        errors = np.abs(outcome[:n_untrained] - untrained[initial])[:, 0]
        variance = error_scale(pool, untrained, near, errors)
    else:
        near = initial
        gini = step("matmul", step("square", initial), weights=-np.ones((initial.width, 1)), bias=[1.0])
        variance = step("affine", gini, scale=0.5 / (pool[gini].mean() + 1e-9), shift=0.5)
    weights = labels.marks.weights / labels.marks.weights[:n_untrained].max()
    weights *= weights[:n_untrained].sum() / np.sum(weights[:n_untrained] ** 2)  # they sum to Kish's count
    regression = Regression(
        untrained,
        outcome[:n_untrained],
        step("sqrt", variance),
        weights[:n_untrained],
        folds.first(n_untrained),
    )
    all_labels = Regression(rows, outcome, ones, weights, folds) if n_untrained < len(labels) else None
    score = step("affine", near, center=pool[near].mean(axis=0))
    kernels = {
        "offset": KernelTerm(ones, None, RESIDUAL_AMPLITUDE),
        "slope": KernelTerm(pool.unit(score), None, RESIDUAL_AMPLITUDE),
        "smooth": KernelTerm(_position(pool, score), 0.7, RESIDUAL_AMPLITUDE),
    }
    return Problem(pool, regression, all_labels, initial, calibration.logits, score, ones, initial, kernels)


def with_features(problem: Problem, features: Features) -> Problem:
    pool, columns = problem.pool, features.columns
    importance = opinions.feature_importance(pool, columns, problem.score)
    # Half of the distance goes by importance and half equally, as the model may have missed a feature.
    weights = np.sqrt(1 + importance**2 / (importance**2 @ pool[columns].var(axis=0)))
    position, ranks = problem.residual_kernels["smooth"].points, pool.unit(features.ranks, importance)
    points = step("concat", step("affine", columns, scale=weights), position)
    kernels = {
        "smooth": KernelTerm(pool.unit(points), 0.7, 2 * RESIDUAL_AMPLITUDE),
        "angles": KernelTerm(features.angles, 1.5, RESIDUAL_AMPLITUDE),
    }
    if features.pieces is not None:  # a random walk along each column's ranks
        weights = importance[features.piece_columns] / np.sqrt(np.ptp(pool[features.pieces], axis=0))
        kernels["additive"] = KernelTerm(pool.unit(features.pieces, weights), None, RESIDUAL_AMPLITUDE)
    smoothing = opinions.towards_smoothed(pool, pool.unit(columns, importance), problem.score)
    return replace(
        problem,
        mean=weighted_sum([(1.0, problem.mean), (SMOOTHING, smoothing)]),
        directions=(*problem.directions, smoothing),
        residual_kernels=problem.residual_kernels | kernels,
        level_kernels={
            "angles": KernelTerm(features.angles, 0.5, LEVEL_AMPLITUDE),
            "graph": KernelTerm(features.graph, 0.2, LEVEL_AMPLITUDE),
        },
        feature_ranks=ranks,
        has_axes=features.pieces is None,
        ranks_and_score=KernelTerm(
            pool.unit(step("concat", ranks, step("affine", position, scale=0.7))), 1.5, LEVEL_AMPLITUDE
        ),
    )


def with_references(
    problem: Problem, references: References, given: Step, columns: Array, blocks: Array
) -> Problem:
    """With some `columns` of the references, which are `given` in their own units.

    Each of the `blocks` lists columns that may be another model's scores for three or more classes.
    """
    pool, score, data = problem.pool, problem.score, problem.regression
    known, classes = data.rows.take(slice(MAX_TUNING)), data.outcome[:MAX_TUNING].argmax(axis=1)
    # Logits, votes and cosines say most by their order within a row, which probabilities bring out.
    chances = [
        with_temperature(pool, known, step("take", given, columns=each), classes)[0].initial
        for each in blocks
    ]
    standard = step("take", references.standard, columns=columns)
    if chances:
        standard = step("concat", pool.z_scores(step("concat", *chances)), standard)
    correlation = opinions.correlations(pool, standard, score)
    agreement, own = np.abs(correlation).max(axis=1), pool.unit(score)
    normal = pool[own].T @ pool[own] + 1e-6 * np.eye(own.width)
    explained = np.linalg.solve(normal, pool[own].T @ pool[standard])
    novel = step("add", standard, step("matmul", own, weights=-explained))
    has_news = pool[novel].std(axis=0) > 1e-3  # a copy of the score leaves only rounding
    consensus = opinions.towards_consensus(pool, standard, score, correlation * has_news[:, None])
    kernels = {
        "references": KernelTerm(pool.unit(novel, 1.0 * has_news), None, RESIDUAL_AMPLITUDE / 2),
        "agreeing references": KernelTerm(
            pool.unit(novel, has_news * agreement**2), None, RESIDUAL_AMPLITUDE
        ),
        "smooth references": KernelTerm(references.angles, 1.5, RESIDUAL_AMPLITUDE / 2),
    }
    by_level = {
        "reference angles": KernelTerm(references.angles, 0.5, LEVEL_AMPLITUDE),
        "reference graph": KernelTerm(references.graph, 0.2, LEVEL_AMPLITUDE),
    }

    rivals = None
    if score.width == 2:
        rivals = step("matmul", standard, weights=np.kron(np.eye(standard.width), [-1.0, 1.0]))
    elif score.width == 1 or len(blocks):
        scale = np.tile(pool[score].std(axis=0) + 1e-3, len(blocks) or standard.width)
        rivals = step("affine", step("take", standard, columns=np.arange(len(scale))), scale=scale)
    return replace(
        problem,
        mean=weighted_sum([(1.0, problem.mean), (_chance_of_helping(problem, consensus), consensus)]),
        directions=(*problem.directions, consensus),
        residual_kernels=problem.residual_kernels | kernels,
        level_kernels=problem.level_kernels | by_level,
        rivals=rivals,
        detectors=step("take", references.softened, columns=columns),
    )


def _chance_of_helping(problem: Problem, move: Step) -> float:
    """Near 1 unless the labels refute the move, as when weak references outvote an accurate model."""
    data = problem.regression
    residual = data.outcome - data.rows[problem.mean]
    before, after = (
        np.sum(data.whiten(each) ** 2) + 1e-300 for each in (residual, residual - data.rows[move])
    )
    n_labels = data.weights @ data.folds.shares
    return float(expit(np.log(CONSENSUS_ODDS) + n_labels / 2 * (np.log(before) - np.log(after))))


def _position(pool: Batch, score: Step) -> Step:
    """The score as coordinates for distances: by its rank, unless there are several classes."""
    return pool.unit(score if score.width > 2 else pool.ranks(step("take", score, columns=[0])))
