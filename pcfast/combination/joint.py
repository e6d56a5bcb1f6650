"""The paper's combination: make the scores more predictable from the references (Kim, 2021, Sec. 2.2)."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.checks import Array
from .._inputs.matching import column_labels
from .._inputs.options import check_number
from .._runtime.threads import blas_threads
from .joint_inputs import as_predictions
from .joint_space import JointModel, JointSpace, as_relevance
from .joint_tuning import CAUTION, Judge, Setting, TunedFit, check_grid, check_steps, grid_axis, shares
from .relevance import fit_relevance

__all__ = ["JointModel", "JointSpace", "fit_joint", "joint_step"]

STRENGTHS = (0.25, 1.0, 4.0)
NOISES = (0.01, 0.1, 1.0, 10.0)
STEPS = (1, 2, 4, 8, 16)
TRACES = (0.25, 1.0, 4.0)


def fit_joint(
    scores: ArrayLike,
    references: ArrayLike,
    *,
    y: ArrayLike | None = None,
    pairs: ArrayLike | None = None,
    relevance: ArrayLike | None = None,
    strength: Setting = None,
    noise: Setting = None,
    n_steps: Setting = None,
    trace: Setting = None,
    caution: float = CAUTION,
    entropy_weight: float = 100.0,
    n_landmarks: int = 300,
    n_threads: int | None = None,
) -> TunedFit:
    """Replace the centred unit scores f, `n_steps` times, by the top eigenvector of f fᵀ + λ C S C (Eq. 18).

    fᵀS f is how well a Gaussian process on the references predicts f, and C centres. With labels, the grid
    point that surely gains the most Kendall's τ is used; changing nothing is a candidate. Without labels,
    `strength`, `noise` and `n_steps` must each be one number.

    Parameters
    ----------
    scores : the initial scores, one a row.
    references : rows × references.
    y : ratings, with NaN where there is none.
    pairs : row positions (higher, lower).
    relevance : the diagonal of Σ for the standardised references. By default `fit_relevance` finds it.
    strength, noise, n_steps : λ, λ_GP and T. Each is a number, a sequence, or None for the default grid.
    trace : Σ is scaled to this trace, a number or a sequence. None means the default grid where there
        are labels, and Σ as it is where there are none.
    caution : a grid point counts with its gain less so many standard errors. 0 takes the highest τ, which
        overfits a few labels.
    entropy_weight : as in `fit_relevance`. 0 gives the form of Kim et al. (2020).
    n_landmarks : the rank of the kernel on the references.
    n_threads : None uses all cores.
    """
    columns = column_labels(references)
    initial, references = as_predictions(scores, references)
    judge = Judge.from_labels(scores, len(initial), y, pairs)
    strengths, noises = grid_axis("strength", strength, STRENGTHS), grid_axis("noise", noise, NOISES)
    steps = grid_axis("n_steps", n_steps, STEPS, check_steps)
    traces: list[Any] = [None] if judge is None and trace is None else grid_axis("trace", trace, TRACES)
    check_grid(judge, strength=strengths, noise=noises, n_steps=steps, trace=traces)
    caution = check_number("caution", caution, allow_zero=True)
    if relevance is None:
        relevance = fit_relevance(
            initial, references, entropy_weight=entropy_weight, n_landmarks=n_landmarks, n_threads=n_threads
        )
    relevance = as_relevance(relevance, references.shape[1], columns)
    traces = [float(relevance.sum()) if total is None else total for total in traces]

    rows = np.empty(0, dtype=np.intp) if judge is None else judge.rows
    models: list[JointModel] = []
    tried = [initial[rows]]
    with blas_threads(1):
        for total in traces:
            space = JointSpace(
                references, total * shares(relevance), n_landmarks=n_landmarks, n_threads=n_threads
            )
            updates = space.updates(initial, strengths, noises, steps)
            tried.append(space.evaluate(initial, updates, rows))
            models += [replace(model, columns=columns) for model in space.models(initial, updates)]
            del space  # its features are the largest array, so hold one at a time
    best, gain, stderr = (
        (1, np.nan, np.nan) if judge is None else judge.choose(np.column_stack(tried), caution)
    )
    if best == 0:
        model = replace(models[0], slope=1.0, offset=0.0, weights=np.zeros_like(models[0].weights))
        return TunedFit(initial.copy(), shares(relevance), {"n_steps": 0}, gain, stderr, model)
    point = list(itertools.product(traces, noises, steps, strengths))[best - 1]
    settings = dict(zip(("trace", "noise", "n_steps", "strength"), point, strict=True))
    improved = models[best - 1].predict(initial, references, n_threads=n_threads)
    return TunedFit(improved, shares(relevance), settings, gain, stderr, models[best - 1])


def joint_step(
    scores: ArrayLike,
    references: ArrayLike,
    relevance: ArrayLike,
    *,
    strength: float = 1.0,
    noise: float = 1.0,
    n_landmarks: int = 300,
    n_threads: int | None = None,
) -> Array:
    """One step of `fit_joint` under Σ = diag(relevance), with the orientation, mean and spread of `scores`.

    For many steps or many columns, make one `JointSpace` and call its `improve`, which returns a tuple
    (scores, model).
    """
    columns = column_labels(references)
    scores, references = as_predictions(scores, references)
    relevance = as_relevance(relevance, references.shape[1], columns)
    space = JointSpace(references, relevance, n_landmarks=n_landmarks, n_threads=n_threads)
    return space.improve(scores, strength=strength, noise=noise, n_steps=1)[0]
