"""Pairwise diffusion: pull the scores towards the references that resemble them (Kim, 2021, Sec. 2.1)."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh
from scipy.special import softmax

from .._arrays.blocks import row_blocks
from .._arrays.scaling import Scaling
from .._inputs.checks import Array
from .._inputs.matching import column_labels
from .._inputs.options import check_count, check_number
from .._native import crossprod
from .._runtime.threads import blas_threads, resolve_threads
from .joint_inputs import as_predictions
from .joint_tuning import CAUTION, Judge, Setting, TunedFit, check_grid, check_steps, grid_axis, shares

MAX_REFERENCES = 2000
STRENGTHS = (0.1, 0.3, 1.0)
WIDTHS = (0.25, 1.0, 4.0)
STEPS = (1, 2, 4, 8)


@dataclass(frozen=True)
class DiffusionModel:
    """The improved score of any row: slope · score + standardised references @ weights + offset."""

    slope: float
    offset: float
    scaling: Scaling
    weights: Array
    columns: tuple[Any, ...] | None = None

    def predict(self, scores: ArrayLike, references: ArrayLike, *, n_threads: int | None = None) -> Array:
        """Improved scores for rows with these initial scores and these outputs of the same references."""
        scores, references = as_predictions(
            scores, references, n_references=len(self.weights), columns=self.columns
        )
        improved = self.slope * scores + self.offset
        with blas_threads(resolve_threads(n_threads)):
            for batch in row_blocks(len(scores)):
                improved[batch] += self.scaling.apply(references[batch]) @ self.weights
        return improved


def fit_diffusion(
    scores: ArrayLike,
    references: ArrayLike,
    *,
    y: ArrayLike | None = None,
    pairs: ArrayLike | None = None,
    strength: Setting = None,
    width: Setting = None,
    n_steps: Setting = None,
    caution: float = CAUTION,
    n_threads: int | None = None,
) -> TunedFit:
    """Replace the scores f, `n_steps` times, by the top eigenvector of f fᵀ + λ Σ_r w_r g_r g_rᵀ (Eq. 2).

    f and the references g_r are centred unit vectors, and w_r = exp(−‖f − g_r‖² / σ²). Settings are tuned
    or given as in `fit_joint`. The relevances are the w_r of the result.

    Parameters
    ----------
    scores : the initial scores, one a row.
    references : rows × references.
    y : ratings, with NaN where there is none.
    pairs : row positions (higher, lower).
    strength, width, n_steps : λ, σ² and T. Each is a number, a sequence, or None for the default grid.
    caution : as in `fit_joint`.
    n_threads : None uses all cores.
    """
    columns = column_labels(references)
    initial, references = as_predictions(scores, references)
    check_count("For diffusion, the number of references", references.shape[1], maximum=MAX_REFERENCES)
    judge = Judge.from_labels(scores, len(initial), y, pairs)
    strengths, widths = grid_axis("strength", strength, STRENGTHS), grid_axis("width", width, WIDTHS)
    steps = grid_axis("n_steps", n_steps, STEPS, check_steps)
    check_grid(judge, strength=strengths, width=widths, n_steps=steps)
    caution, n_threads = check_number("caution", caution, allow_zero=True), resolve_threads(n_threads)
    own, scaling = Scaling.standardising(initial), Scaling.standardising(references)

    def standardised(rows: Array | slice) -> Array:
        return np.column_stack([own.apply(initial[rows]), scaling.apply(references[rows])])

    # Every iterate is a mixture of the initial scores and the references, so their correlations suffice.
    with blas_threads(1):
        correlations = np.zeros((references.shape[1] + 1,) * 2)
        for block in map(standardised, row_blocks(len(initial))):
            correlations += crossprod(block, block, n_threads) / len(initial)
        settings: list[dict[str, float]] = [{"n_steps": 0}]
        mixtures = [np.eye(1, len(correlations))[0]]
        for pull, reach in itertools.product(strengths, widths):
            for step, mixture in zip(
                range(1, steps[-1] + 1), _diffuse(correlations, pull, reach), strict=False
            ):
                if step in steps:
                    settings.append({"strength": pull, "width": reach, "n_steps": step})
                    mixtures.append(mixture)
        best, gain, stderr = 1, np.nan, np.nan
        if judge is not None:
            best, gain, stderr = judge.choose(standardised(judge.rows) @ np.column_stack(mixtures), caution)
    mixture = mixtures[best]
    weights = mixture[1:] / (float(own.scale) or 1.0)
    model = DiffusionModel(float(mixture[0]), float((1 - mixture[0]) * own.centre), scaling, weights, columns)
    closeness = _log_weights(correlations, mixture, settings[best].get("width", widths[-1]))
    relevance = shares(softmax(closeness) * (scaling.scale > 0))
    improved = model.predict(initial, references, n_threads=n_threads)
    return TunedFit(improved, relevance, settings[best], gain, stderr, model)


def _log_weights(correlations: Array, mixture: Array, width: float) -> Array:
    return -2 * (1 - correlations[1:] @ mixture) / width


def _diffuse(correlations: Array, strength: float, width: float) -> Iterator[Array]:
    """The iterates, as weights on the standardised scores and references."""
    size = len(correlations)
    mixture = np.eye(1, size)[0]
    while True:
        if correlations[0, 0] > 0:  # constant scores stay as they are
            roots = np.sqrt(strength * np.exp(_log_weights(correlations, mixture, width)))
            gram = correlations.copy()
            gram[0, 1:] = gram[1:, 0] = correlations[1:] @ mixture
            gram *= np.outer(*[np.append(1.0, roots)] * 2)
            (value,), vectors = eigh(gram, subset_by_index=(size - 1, size - 1))
            top = vectors[:, 0] * np.copysign(1 / np.sqrt(value), vectors[0, 0])
            mixture = top[0] * mixture + np.append(0.0, roots * top[1:])
        yield mixture
