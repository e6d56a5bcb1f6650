"""Signs that a model was trained on the labels that are meant to judge it, and what they can still show."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from .._validation import Array
from .calibration import Calibration
from .evidence import Judge, standard_error
from .heads import ClassHead, Levels
from .stacking import stack_linear, stack_logits

_MEMORISED_Z = 1.5
_ACROSS_Z = 2.0
_CLUSTERED_Z = 0.5
_CLUSTERED_SHARE = 0.75  # of the memorised scores' τ
_OPPOSED_COSINE = -0.2
_FAMILIAR_Z = 3.0
_INFORMED_Z, _MOST_SUSPECTS, _FALSE_ALARMS = 4.5, 8, 0.002
_LEANING_Z, _LEANING_SHARE = 1.0, 1 / 6


def _without_tails(values: Array) -> Array:
    centred = values - np.median(values)
    limit = 2 * np.median(np.abs(centred))
    return np.clip(centred, -limit, limit)


def _agreement(first: Array, second: Array) -> float:
    """The z of a positive product. Long tails can hide one, so it is also sought without them."""
    products = first * second, _without_tails(first) * _without_tails(second)
    return max(float(each.sum() / (np.linalg.norm(each) + 1e-300)) for each in products)


def memorised_part(
    initial: Array, residual: Array, blind_estimates: Sequence[Array], is_suspect: bool
) -> Array | None:
    """What the scores know beyond the other inputs, if they seem to have been trained on these labels.

    A model goes part of the way from its neighbours' labels to a training row's own, so the label lies
    further on in the same direction. Learning to exaggerate that would harm every other row.
    `is_suspect` is the verdict of `lean_outwards`.
    """
    if not blind_estimates:  # nothing can clear the scores, and no step can be shown to oppose them
        return np.zeros_like(initial) if is_suspect else None
    roughness = initial - np.mean(blind_estimates, axis=0)
    roughness -= roughness.mean()
    centred = initial - initial.mean()  # a change along the scores themselves is only a scale
    across = roughness - centred * (centred @ roughness) / (centred @ centred + 1e-12)
    if _agreement(roughness, residual) > _MEMORISED_Z:
        return across
    # Scores that nearly equal the labels drown the pattern, which then shows only across them. So does a
    # reference that explains the error of honest scores, hence the need for a second sign.
    return across if is_suspect and _agreement(across, residual) > _ACROSS_Z else None


def lean_outwards(calibration: Calibration, scores: Array, values: Array, pool_scores: Array) -> bool:
    """Whether the labelled rows' scores spread wider than the pool's, and their labels wider still.

    This sign of memorising needs no other view of the rows. All three are standardised.
    """
    if calibration.is_other_scale:
        return False
    slope = calibration.original.scale / calibration.head.scale
    centred = scores - scores.mean()
    ours, pool = (np.abs(each - pool_scores.mean()) for each in (scores, pool_scores))
    is_wider = ours.mean() > pool.mean() + 1e-6
    return bool(is_wider) and _agreement(centred, values - values.mean() - slope * centred) > _MEMORISED_Z


def opposes(step: Array, direction: Array) -> bool:
    """Whether `step` clearly runs against the centred `direction`."""
    return bool(
        step @ direction < _OPPOSED_COSINE * np.linalg.norm(step - step.mean()) * np.linalg.norm(direction)
    )


def levels_are_clusters(
    judge: Judge,
    levels: Levels,
    initial: Array,
    values: Array,
    outcome: Array,
    blind_estimates: Sequence[Array],
    blind_votes: Sequence[Array],
) -> bool:
    """Whether voting on the level orders held-out rows better than regression, when neither sees the scores.

    Memorised scores make any levels look well separated. This comparison is one that they cannot flatter.
    The votes must also come near the scores, since between two poor estimates either can lead by chance.
    """
    if not blind_votes or len(levels.values) < 3:  # with two levels, the two ask the same question
        return False
    by_level = stack_logits(np.zeros_like(outcome), blind_votes, levels.log_prior, outcome)[2] @ levels.values
    by_value = stack_linear([each - values.mean() for each in blind_estimates], values - values.mean())[1]
    merit = judge(by_level)
    lead = merit - judge(by_value)
    is_ahead = lead.mean() > _CLUSTERED_Z * standard_error(lead, judge.rows_per_term)
    return bool(is_ahead and merit.mean() > _CLUSTERED_SHARE * judge(initial).mean())


def classes_seem_memorised(head: ClassHead, scores: Array, classes: Array, unlabelled_scores: Array) -> bool:
    """Whether the scores miss no label, or lie further from their mean on the labelled rows than elsewhere.

    Such labels can show no gain, only breed overconfidence.
    """
    chances = head.initial(scores)
    if (chances.argmax(axis=1) == classes).all():
        return True
    if len(unlabelled_scores) < 2:
        return False
    unlabelled = head.initial(unlabelled_scores)
    ours, others = (np.square(each - unlabelled.mean(axis=0)).sum(axis=1) for each in (chances, unlabelled))
    error = np.r_[ours, others].std() * np.sqrt(1 / len(ours) + 1 / len(others))
    spread = (ours.mean() - others.mean()) / (error + 1e-9)
    # Labels that lie further out still are a second sign, so a weaker first will do. Timid scores show that
    # sign too, but on many labels it then dwarfs the first.
    outwards = (
        (np.eye(head.n_sums)[classes.astype(np.intp)] - chances) * (chances - chances.mean(axis=0))
    ).sum(axis=1)
    leaning = outwards.sum() / (np.linalg.norm(outwards) + 1e-300)
    is_leaning = leaning > _FAMILIAR_Z and spread > max(_LEANING_Z, _LEANING_SHARE * leaning)
    return bool(spread > _FAMILIAR_Z or is_leaning)


def memorising_references(
    references: Array, own: Array, values: Array, labelled: Array, unlabelled: Array
) -> Array:
    """The references that know much of the labels, and spread wider on the labelled rows than elsewhere.

    Both are judged on what the `own` scores do not explain. `values` are the `labelled` rows' labels.
    """
    theirs, ours = (_unexplained(each, own[labelled]) for each in (references[labelled], values))
    informed = np.abs(theirs.T @ ours).max(axis=1) * np.sqrt(len(labelled))
    suspects = np.argsort(-informed)[: min(_MOST_SUSPECTS, np.count_nonzero(informed > _INFORMED_Z))]
    if not len(suspects):
        return suspects
    rows = np.r_[labelled, unlabelled]
    theirs, ours = (  # as Gaussians of the same order, so that the test holds whatever their tails
        ndtri(rankdata(each, axis=0) / (len(rows) + 1))
        for each in (references[np.ix_(rows, suspects)], own[rows])
    )
    squares = _unexplained(theirs**2, np.hstack([ours, ours**2]))
    spread = squares[: len(labelled)].sum(axis=0) * len(rows) / np.sqrt(len(labelled) * len(unlabelled))
    return suspects[spread > -ndtri(_FALSE_ALARMS / len(suspects))]


def _unexplained(columns: Array, by: Array) -> Array:
    """What a linear regression leaves of each column, at unit length."""
    design = np.column_stack([by, np.ones(len(by))])
    left = columns - design @ np.linalg.lstsq(design, columns, rcond=None)[0]
    return left / (np.linalg.norm(left, axis=0) + 1e-6)
