"""Ways to measure the distance between rows. None of them uses a label."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from .._validation import Array
from .encoding import N_AXES, principal_axes

N_NEIGHBOURS = 14
N_GRAPH_AXES = 32
N_REFERENCE_AXES = 24
MAX_REFERENCE_VIEWS = 12
MAX_REFERENCE_GRAPHS = 3
WIDE, NARROW = 0.5, 3.0
_REFERENCE_WEIGHT = 0.6  # beside X in one graph, where a few references would otherwise decide every link
_DIFFUSION_STEPS = 4
_LIFT = 0.25
_BLOCK_ROWS = 256


@dataclass(frozen=True)
class Projection:
    """A linear map of some columns of the table, scaled to a mean squared length of 1."""

    columns: Array
    matrix: Array
    by_angle: bool = False
    weight: float = 1.0

    def __call__(self, table: Array) -> Array:
        points = table[:, self.columns] @ self.matrix
        if self.by_angle:
            # In many dimensions, short rows are everyone's neighbours; on a sphere they are not.
            # The constant coordinate keeps the length recoverable.
            points = _on_sphere(np.column_stack([points, np.full(len(points), _LIFT)]))
        return self.weight * points


@dataclass(frozen=True)
class Graph:
    """Diffusion coordinates of a neighbour graph: a row takes the mean coordinates of its nearest anchors."""

    anchors: Array
    coordinates: Array

    @classmethod
    def fit(cls, points: Array, rng: np.random.Generator) -> Graph:
        anchors = points.astype(np.float32)
        links = _links(anchors, anchors)
        root_degree = np.sqrt(np.maximum(links.sum(axis=0), 1e-12))
        links = links @ scipy.sparse.diags_array(1 / root_degree)
        constant = root_degree / np.linalg.norm(root_degree)

        # Subspace iteration, since Lanczos stalls on the repeated eigenvalues of separate clusters.
        span = rng.standard_normal((len(anchors), min(N_GRAPH_AXES + 16, len(anchors))))
        for _ in range(4):
            for _ in range(4):
                span = links.T @ (links @ span)
            span = np.linalg.qr(span - np.outer(constant, constant @ span))[0]
        span -= np.outer(constant, constant @ span)
        spread = links @ span
        values, vectors = np.linalg.eigh(spread.T @ spread)
        vectors = (vectors * np.maximum(values, 0) ** (_DIFFUSION_STEPS - 0.5))[:, -N_GRAPH_AXES:]
        return cls(anchors, span @ vectors / root_degree[:, None])

    def __call__(self, points: Array) -> Array:
        return _on_sphere(_links(points.astype(np.float32), self.anchors) @ self.coordinates)


def _on_sphere(points: Array) -> Array:
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)


def _links(points: Array, anchors: Array) -> scipy.sparse.csr_array:
    """Each row's weights on its nearest anchors. They fade to 0 at the last, so rounding cannot flip one."""
    rank = min(N_NEIGHBOURS, len(anchors) // 4)
    half_norms = 0.5 * np.einsum("ij,ij->i", anchors, anchors)
    places, weights = [], []
    for start in range(0, len(points), _BLOCK_ROWS):
        nearness = points[start : start + _BLOCK_ROWS] @ anchors.T
        nearness -= half_norms
        limit = np.partition(nearness, -1 - rank, axis=1)[:, -1 - rank]
        limit -= 1e-4 * (1 + np.abs(limit))  # keeps anchors that tie, as duplicates do
        near = np.flatnonzero(nearness > limit[:, None])
        weights.append(nearness.ravel()[near] - limit[near // len(anchors)])
        places.append(near + start * len(anchors))
    rows, columns = np.divmod(np.concatenate(places), len(anchors))
    weight = np.sqrt(np.concatenate(weights), dtype=np.float64)
    weight /= np.bincount(rows, weight)[rows]
    return scipy.sparse.csr_array((weight, (rows, columns)), shape=(len(points), len(anchors)))


@dataclass(frozen=True)
class View:
    """Coordinates for the rows, and the gamma of a Gaussian kernel on them."""

    parts: tuple[Projection, ...]
    gamma: float
    uses_references: bool = False
    uses_scores: bool = False
    diffuses: bool = False
    graph: Graph | None = None

    def fitted(self, pool: Array, rng: np.random.Generator) -> View:
        """This view with its graph built on the rows of `pool`, if it has one."""
        return replace(self, graph=Graph.fit(self(pool), rng)) if self.diffuses else self

    def __call__(self, table: Array) -> Array:
        points = np.hstack([part(table) for part in self.parts]) / np.sqrt(len(self.parts))
        return points if self.graph is None else self.graph(points)


def _projections(
    pool: Array, columns: Array, count: int, rng: np.random.Generator, weights: Array | None = None
) -> tuple[Projection, Projection]:
    """The leading axes of some columns as they are, and half whitened and compared by angle."""
    weights = np.ones(len(columns)) if weights is None else weights
    axes, spread = principal_axes(pool[:, columns] * weights, count, rng)
    axes = axes * weights[:, None]
    return (
        Projection(columns, axes / np.linalg.norm(spread)),
        Projection(columns, axes / np.sqrt(spread * spread.sum()), by_angle=True),
    )


def _dependence(columns: Array, scores: Array) -> Array:
    """For each column, the root of the share of the scores' variance that a parabola in it explains."""
    linear = columns / columns.std(axis=0)
    square = linear**2 - 1
    square -= linear * (square * linear).mean(axis=0)
    square /= np.maximum(square.std(axis=0), 1e-6)
    explained = sum(((term.T @ scores / len(scores)) ** 2).mean(axis=1) for term in (linear, square))
    return np.sqrt(explained + 1e-6) / columns.std(axis=0)


def plan_views(
    pool: Array, own: Array, features: Array, groups: Sequence[Array], rng: np.random.Generator
) -> list[View]:
    """The views worth trying. `own`, `features` and each group of references are columns of `pool`."""
    varies = pool.std(axis=0) > 1e-6
    own, features = own[varies[own]], features[varies[features]]
    groups = [group[varies[group]] for group in groups if varies[group].any()]
    scores = pool[:, own]
    has_siblings = any(np.isin(group, own).any() for group in groups)
    views: list[View] = []
    by_score: tuple[Projection, ...] = ()
    by_angle: tuple[Projection, ...] = ()
    if len(own):
        by_score = _projections(pool, own, N_REFERENCE_AXES, rng)[:1]
        if not has_siblings:
            views.append(View(by_score, WIDE, uses_scores=True))
    if len(features):
        plain, angular = _projections(pool, features, N_AXES, rng)
        by_angle = (angular,)
        views += [View((plain,), WIDE), View((plain,), NARROW)]
        views += [View(by_angle, WIDE), View(by_angle, WIDE, diffuses=True)]
        if len(own):
            guided = _projections(pool, features, N_AXES, rng, _dependence(pool[:, features], scores))[0]
            views += [View((guided,), WIDE), View((guided, *by_score), NARROW, uses_scores=True)]

    if len(groups) > 1:
        groups = [np.concatenate(groups), *groups][:MAX_REFERENCE_VIEWS]
    for position, group in enumerate(groups):
        plain, angular = _projections(pool, np.union1d(group, own), N_REFERENCE_AXES, rng)
        view = View((angular,), WIDE, uses_references=True, uses_scores=True)
        views.append(view)
        if position < MAX_REFERENCE_GRAPHS:
            views.append(
                replace(view, parts=(replace(angular, weight=_REFERENCE_WEIGHT), *by_angle), diffuses=True)
            )
        if position == 0:
            views.append(replace(view, parts=(plain,)))
            if len(others := np.setdiff1d(group, own)):
                alone = _projections(pool, others, N_REFERENCE_AXES, rng)[:1]
                views.append(View(alone, WIDE, uses_references=True))
    return views
