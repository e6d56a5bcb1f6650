"""The eigenvector step of Eq. 18, in coordinates where it is a rank-one update of a diagonal matrix.

A step replaces the centred unit vector f by the top eigenvector of f fᵀ + λ C S C. The second term does not
change from step to step, and has the rank of the Nyström kernel. So it is diagonalised once, and each step
solves a secular equation in O(rank). The part of f outside its range is one more coordinate, of eigenvalue 0.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh

from .._arrays.blocks import row_blocks
from .._arrays.scaling import Scaling
from .._inputs.checks import Array, as_rows, as_vector
from .._inputs.matching import column_labels, labels_of, match_labels
from .._inputs.options import check_count, check_number
from .._native import crossprod
from .._runtime.threads import blas_threads, resolve_threads
from ..kernels.features import NystroemBasis
from ..kernels.matrices import kernel_product
from .joint_inputs import as_predictions, spaced_rows
from .joint_tuning import check_steps
from .relevance import MAX_LANDMARKS

_NEGLIGIBLE_EIGENVALUE = 1e-12  # those of S lie between 0 and 1
_MAX_ROOT_STEPS = 200


@dataclass(frozen=True)
class JointModel:
    """The improved score of any row: slope · score + Σ_b weights_b · H(references, landmark_b) + offset."""

    slope: float
    offset: float
    scaling: Scaling
    landmarks: Array
    weights: Array
    columns: tuple[Any, ...] | None = None

    def predict(self, scores: ArrayLike, references: ArrayLike, *, n_threads: int | None = None) -> Array:
        """Improved scores for rows with these initial scores and these outputs of the same references."""
        scores, references = as_predictions(
            scores, references, n_references=self.landmarks.shape[1], columns=self.columns
        )
        improved = self.slope * scores + self.offset
        for batch in row_blocks(len(scores)):
            rows = self.scaling.apply(references[batch])
            improved[batch] += kernel_product(
                rows, self.landmarks, self.weights, 1.0, resolve_threads(n_threads)
            )
        return improved


@dataclass(frozen=True)
class Updates:
    """Candidates for the improved scores: slope · centred scores + centred features @ weights + mean."""

    slopes: Array
    weights: Array


class JointSpace:
    """The Nyström features of the references under one Σ, which any number of score columns can share.

    Parameters
    ----------
    references : rows × references.
    relevance : the diagonal of Σ, for the standardised references.
    n_landmarks : how many evenly spaced rows span the kernel.
    n_threads : None uses all cores.
    """

    def __init__(
        self,
        references: ArrayLike,
        relevance: ArrayLike,
        *,
        n_landmarks: int = 300,
        n_threads: int | None = None,
    ) -> None:
        self.index, self.columns = labels_of(references, "index"), column_labels(references)
        references = as_rows("references", references)
        relevance = as_relevance(relevance, references.shape[1], self.columns)
        rows = spaced_rows(len(references), check_count("n_landmarks", n_landmarks, maximum=MAX_LANDMARKS))
        self.n_threads = n_threads = resolve_threads(n_threads)
        standard = Scaling.standardising(references)
        self.scaling = Scaling(standard.centre, standard.scale * np.sqrt(relevance))
        landmarks = self.scaling.apply(references[rows])
        self.basis = NystroemBasis.from_landmarks(landmarks, 1.0, n_threads=n_threads)
        rank = self.basis.factor.shape[1]
        self.features, gram = np.empty((len(references), rank)), np.zeros((rank, rank))
        with blas_threads(1):
            for batch in row_blocks(len(references)):
                block = self.basis.transform(self.scaling.apply(references[batch]), n_threads=n_threads)
                self.features[batch] = block
                gram += crossprod(block, block, n_threads)
            self.mean = self.features.mean(axis=0)
            energies, self.axes = eigh(gram, driver="evd")
        self.energies = energies.clip(min=0)
        self._spectra: dict[float, tuple[Array, Array]] = {}

    def improve(
        self, scores: ArrayLike, *, strength: float, noise: float, n_steps: int
    ) -> tuple[Array, JointModel]:
        """A tuple (scores, model) after `n_steps` steps with λ = `strength` and λ_GP = `noise`.

        `model.predict(scores, references)` scores new rows. `joint_step` returns the scores alone.
        """
        scores = match_labels("scores", scores, "index", self.index, "references")
        scores = as_vector("scores", scores, length=len(self.features))
        strengths, noises = [check_number("strength", strength)], [check_number("noise", noise)]
        with blas_threads(1):
            updates = self.updates(scores, strengths, noises, [check_steps("n_steps", n_steps)])
            improved = self.evaluate(scores, updates, slice(None))[:, 0]
            return improved, self.models(scores, updates)[0]

    def updates(
        self, scores: Array, strengths: list[float], noises: list[float], steps: list[int]
    ) -> Updates:
        """One candidate for each (noise, steps, strength), the last varying fastest."""
        scaling = Scaling.standardising(scores)
        if not scaling.scale:
            count = len(noises) * len(steps) * len(strengths)
            return Updates(np.ones(count), np.zeros((len(self.mean), count)))
        length = np.sqrt(len(scores))
        projection = scaling.apply(scores) @ self.features / length
        slopes, weights = [], []
        for noise in noises:
            eigenvalues, directions = self._spectrum(noise)
            inside = projection @ directions
            start = np.append(inside, np.sqrt(max(0.0, 1 - inside @ inside)))
            diagonals = np.outer(strengths, np.append(eigenvalues, 0.0))
            gains = np.ones_like(diagonals)
            for step in range(1, steps[-1] + 1):
                gains *= secular_gains(gains * start, diagonals)
                if step in steps:
                    slopes.append(gains[:, -1].copy())
                    weights.append(directions @ ((gains[:, :-1] - gains[:, -1:]) * inside).T)
        return Updates(np.concatenate(slopes), np.hstack(weights) * (length / scaling.scale))

    def evaluate(self, scores: Array, updates: Updates, rows: Array | slice) -> Array:
        """The scores of `rows` under each candidate, as columns."""
        mean = scores.mean()
        smooth = self.features[rows] @ updates.weights - self.mean @ updates.weights
        return np.outer(scores[rows] - mean, updates.slopes) + smooth + mean

    def models(self, scores: Array, updates: Updates) -> list[JointModel]:
        """Each candidate in the form that scores new rows."""
        offsets = (1 - updates.slopes) * scores.mean() - self.mean @ updates.weights
        weights = updates.weights.T @ self.basis.factor.T
        return [
            JointModel(
                float(slope), float(offset), self.scaling, self.basis.landmarks, own.copy(), self.columns
            )
            for slope, offset, own in zip(updates.slopes, offsets, weights, strict=True)
        ]

    def _spectrum(self, noise: float) -> tuple[Array, Array]:
        """The eigenvalues of C S C, and the weights on the centred features that give its eigenvectors."""
        if noise not in self._spectra:
            # On the features' principal axes, S = Φ diag(root²) Φᵀ; centring takes off a rank-one term.
            root = np.sqrt(self.energies + 2 * noise) / (self.energies + noise)
            mean = root * (self.mean @ self.axes)
            gram = np.diag(root**2 * self.energies) - len(self.features) * np.outer(mean, mean)
            values, vectors = eigh(gram, driver="evd")
            kept = values > _NEGLIGIBLE_EIGENVALUE
            self._spectra[noise] = (
                values[kept],
                (self.axes * root) @ (vectors[:, kept] / np.sqrt(values[kept])),
            )
        return self._spectra[noise]


def secular_gains(vectors: Array, diagonals: Array) -> Array:
    """For each row, the factors that turn the unit vector c into the top eigenvector of c cᵀ + diag(d).

    That eigenvector is c / (μ − d), where Σ c² / (μ − d) = 1. The factors are positive, which keeps the
    orientation. Newton's method on the reciprocal of the sum, which is concave, rises to μ from below.
    """
    squares = np.maximum(vectors**2, 1e-100)
    gaps = diagonals.max(axis=1, keepdims=True) - diagonals
    lead = (squares - gaps).max(axis=1, keepdims=True)  # μ − max(d), which rounding would lose in μ itself
    for _ in range(_MAX_ROOT_STEPS):
        gains = 1 / (lead + gaps)
        terms = squares * gains
        total, slope = terms.sum(axis=1, keepdims=True), (terms * gains).sum(axis=1, keepdims=True)
        if total.max() < 1 + 1e-14:
            break
        lead += total * (total - 1) / slope
    return gains / np.sqrt(slope)


def as_relevance(value: ArrayLike, n_references: int, columns: tuple[Any, ...] | None) -> Array:
    value = match_labels("relevance", value, "index", columns, "the columns of references")
    relevance = as_vector("relevance", value, length=n_references)
    if relevance.min() < 0:
        raise ValueError(f"relevance must not be negative, but entry {relevance.argmin()} is.")
    return relevance
