"""Coordinates for the rows, free of units and outliers. None uses a label, and all targets share them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from ..._inputs.checks import Array
from ..._steps import Step, step
from ..._steps.operations import neighbor_weights
from ..scaling import Scaler, principal_axes
from .batch import Batch

MAX_COLUMNS = 128  # wider features are reduced to their leading axes
N_AXES = 64
N_REFERENCE_AXES = 24
N_GRAPH_AXES = 32
N_NEIGHBOURS = 14
N_PIECES = 12
WIDE_MARGIN = 8.0  # models' outputs keep their long tails: they may be proportional to the label


@dataclass(frozen=True)
class Features:
    """X standardised, as `columns` without long tails, as their `ranks`, and as directions and clusters.

    `pieces` cut each column at its quantiles, and `piece_columns` says whose they are. The axes of wide
    features have neither pieces nor ranks of their own.
    """

    linear: Step
    columns: Step
    ranks: Step
    pieces: Step | None
    piece_columns: Array
    angles: Step
    graph: Step


@dataclass(frozen=True)
class Filled:
    """The references without gaps, `standard` and in `given` units, and as `expected` from the scores."""

    standard: Step
    given: Step
    expected: Step


@dataclass(frozen=True)
class References:
    """Other models' outputs: near the labelled range, without long tails, and as directions and clusters."""

    standard: Step
    softened: Step
    angles: Step
    graph: Step


def standardised(pool: Batch, node: Step, margin: float = 0.5) -> Step:
    """Clipped of outliers, with mean 0 and variance 1. Gaps stay gaps."""
    values = pool[node]
    if (gaps := np.isnan(values)).any():
        middle = np.sort(values, axis=0)[(~gaps).sum(axis=0) // 2, np.arange(node.width)]
        values = np.where(gaps, np.nan_to_num(middle), values)
    scaler = Scaler.fit(values, margin)
    clipped = step("clip", node, low=scaler.low, high=scaler.high)
    fits = scaler.factor.max(initial=0) < np.finfo(scaler.mean.dtype).max  # not for tiny float32 columns
    factor = scaler.factor.astype(scaler.mean.dtype) if fits else scaler.factor
    return step("affine", clipped, center=scaler.mean, scale=factor)


def with_gaps_filled(pool: Batch, references: Step, scores: Step, features: Features | None) -> Filled:
    """A gap gets what the standardised `scores` and the features predict of that reference."""
    standard = standardised(pool, references, WIDE_MARGIN)
    likely = expected = _regressed(pool, standard, scores)
    if features is not None:
        likely = _regressed(pool, standard, step("concat", scores, pool.unit(features.columns, length=2.0)))
    filled, factor = step("fill", standard, likely), standard.params["scale"]
    given = step("affine", filled, scale=1 / np.where(factor, factor, 1), shift=standard.params["center"])
    return Filled(filled, given, expected)


def _regressed(pool: Batch, with_gaps: Step, centred: Step) -> Step:
    values, known = pool[with_gaps], pool[centred]
    is_present = ~np.isnan(values)
    counts = np.maximum(is_present.sum(axis=0), 1)
    means = np.nansum(values, axis=0) / counts
    covariance = known.T @ np.where(is_present, values - means, 0) / counts
    slopes = np.linalg.solve(known.T @ known / len(known) + 0.01 * np.eye(centred.width), covariance)
    intercepts = means - ((known.T @ is_present / counts) * slopes).sum(axis=0)
    return step("matmul", centred, weights=slopes, bias=intercepts)


def softened(pool: Batch, standard: Step) -> Step:
    """Standardised columns with long tails pulled in as by a logarithm, lest they dominate distances."""
    values = pool[standard]
    ordered = np.sort(values, axis=0)
    lower, median, upper = ordered[[len(values) * k // 4 for k in (1, 2, 3)]]
    # How far the variance exceeds that of a Gaussian with these quartiles. Rare flags have none.
    excess = np.where(upper > lower, 1.35 / np.maximum(upper - lower, 0.01) - 1.2, 0)
    bend = np.maximum(8 * excess, 1e-3).astype(values.dtype)
    bent = step("arcsinh", step("affine", standard, center=median, scale=bend))
    values = pool[bent]
    is_flag = np.count_nonzero(np.diff(ordered, axis=0), axis=0) == 1
    spread = np.where(is_flag, np.ptp(values, axis=0) / 2, values.std(axis=0))  # a rare flag is no outlier
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    return step("affine", bent, center=values.mean(axis=0), scale=scale)


def feature_views(pool: Batch, features: Step, rng: np.random.Generator) -> Features | None:
    """None if no column varies."""
    if not features.width or not np.ptp(pool[features], axis=0).any():
        return None
    linear = standardised(pool, features)
    standard = softened(pool, linear)
    axes, spread = principal_axes(pool[standard], N_AXES, rng)
    if standard.width > MAX_COLUMNS:
        columns = ranks = step("matmul", standard, weights=axes.astype(pool[standard].dtype))
        axes, pieces, owners = np.eye(len(spread)), None, np.zeros(0, np.intp)
    else:
        columns = standard
        pieces, owners = _pieces(pool, columns)
        ranks = step("matmul", pieces, weights=np.eye(columns.width, dtype=pool[pieces].dtype)[owners])
    angles = _angles(columns, axes, spread)
    return Features(linear, pool.unit(columns), ranks, pieces, owners, angles, _graph(pool, angles, rng))


def reference_views(
    pool: Batch, labelled: Batch, standard: Step, features: Features | None, rng: np.random.Generator
) -> References:
    soft = softened(pool, standard)
    angles = _angles(soft, *principal_axes(pool[soft], N_REFERENCE_AXES, rng))
    points = angles
    if features is not None:  # a few references would otherwise decide every link
        points = step("concat", step("affine", angles, scale=0.6), features.angles)
    near = pool.z_scores(labelled.near(standard, 3.0, 2.0))
    return References(near, soft, angles, _graph(pool, points, rng))


def _pieces(pool: Batch, columns: Step) -> tuple[Step, Array]:
    """Centred ramps between neighbouring quantiles. Each rises by the share of the rows that it passes."""
    ordered = np.sort(pool[columns], axis=0)
    knots = ordered[np.linspace(0, len(ordered) - 1, N_PIECES + 1).round().astype(np.intp)].T
    owners, place = np.nonzero(np.diff(knots) > 0)
    low, high = knots[owners, place], knots[owners, place + 1]
    ramps = step("clip", step("take", columns, columns=owners), low=low, high=high)
    middle_rank = (knots[:, :, None] > knots[:, None]).mean(axis=2) + (
        knots[:, :, None] >= knots[:, None]
    ).mean(2)
    rise = np.diff(middle_rank)[owners, place] / 2
    scale = (rise / (high - low)).astype(ordered.dtype)
    return step("affine", ramps, center=pool[ramps].mean(axis=0), scale=scale), owners


def _angles(centred: Step, axes: Array, spread: Array) -> Step:
    """Partly whitened and put on a sphere: in many dimensions, short rows would be everyone's neighbours."""
    weights = np.pad(axes / spread**0.65 / np.linalg.norm(spread**0.35), ((0, 0), (0, 1)))
    lift = 0.25 * np.eye(len(spread) + 1)[-1]  # keeps the length recoverable
    return step("normalize", step("matmul", centred, weights=weights, bias=lift), order=2, epsilon=0.0)


def _graph(pool: Batch, points: Step, rng: np.random.Generator) -> Step:
    """Diffusion coordinates of a neighbour graph. A row takes the mean of its nearest anchors'."""
    anchors = pool[points].astype(np.float32)
    count, tolerance = min(N_NEIGHBOURS, len(anchors) // 4), 1e-4
    links = neighbor_weights(anchors, anchors, count, tolerance)
    root_degree = np.sqrt(np.maximum(links.sum(axis=0), 1e-12))
    links = links @ scipy.sparse.diags_array(1 / root_degree)
    constant = root_degree / np.linalg.norm(root_degree)

    # Subspace iteration, since Lanczos stalls on the repeated eigenvalues of separate clusters.
    span = rng.standard_normal((len(anchors), min(N_GRAPH_AXES + 16, len(anchors))))
    backwards = links.T.tocsr()
    for _ in range(2):
        for _ in range(8):
            span = backwards @ (links @ span)
        span = np.linalg.qr(span - np.outer(constant, constant @ span))[0]
    span -= np.outer(constant, constant @ span)
    spread = links @ span
    values, vectors = np.linalg.eigh(spread.T @ spread)
    vectors = (vectors * np.maximum(values, 0) ** 3.5)[:, -N_GRAPH_AXES:]  # four steps of diffusion
    coordinates = span @ vectors / root_degree[:, None]
    means = step("neighbors", points, anchors=anchors, values=coordinates, count=count, tolerance=tolerance)
    return step("normalize", means, order=2, epsilon=1e-12)
