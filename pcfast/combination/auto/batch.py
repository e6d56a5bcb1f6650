"""The values of steps on the rows of a fit, so that the fit sees just what a prediction will."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from ..._inputs.checks import Array
from ..._steps import Step, step
from ..._steps.operations import OPERATIONS


class Batch:
    """Some rows. `sample[step]` is that step's value on them, computed once. Do not write to it."""

    def __init__(
        self, values: dict[Step, Array], whole: Batch | None = None, rows: Array | slice = slice(0)
    ) -> None:
        self._values, self._whole, self._rows = values, whole, rows

    def take(self, rows: Array | slice, more: Mapping[Step, Array] | None = None) -> Batch:
        """Some of the rows, with `more` values. They reuse what is known of the whole, and add nothing."""
        return Batch(dict(more or {}), self, rows)

    def _knows(self, node: Step) -> bool:
        return node in self._values or (self._whole is not None and self._whole._knows(node))

    def __getitem__(self, node: Step) -> Array:
        if node not in self._values:
            if self._whole is not None and self._whole._knows(node):
                self._values[node] = self._whole[node][self._rows]
            else:
                inputs = (self[each] for each in node.inputs)
                self._values[node] = OPERATIONS[node.op].function(*inputs, **node.params)
        return self._values[node]

    def unit(self, node: Step, weights: Array | float = 1.0, length: float = 1.0) -> Step:
        """`node` centred, times `weights`, and scaled to a root mean square `length`. A constant gives 0."""
        values = self[node]
        found = float(np.linalg.norm(values.std(axis=0) * weights))
        is_rounding = found <= 1e-12 * np.abs(values[0] * weights).max()
        return step(
            "affine",
            node,
            center=values.mean(axis=0),
            scale=weights * (0.0 if is_rounding else length / found),
        )

    def z_scores(self, node: Step) -> Step:
        """Columns that are about 1 in size, each with mean 0 and variance 1 unless it hardly varies."""
        values = self[node]
        return step(
            "affine", node, center=values.mean(axis=0), scale=1 / np.maximum(values.std(axis=0), 1e-3)
        )

    def near(self, node: Step, margin: float, least_length: float = 0.0) -> Step:
        """Clipped to these rows' range, widened by `margin` times its length: a model may be wild far out."""
        low, high = self[node].min(axis=0), self[node].max(axis=0)
        beyond = margin * np.maximum(high - low, least_length)
        return step("clip", node, low=low - beyond, high=high + beyond)

    def ranks(self, node: Step, levels: Array | None = None) -> Step:
        """One column's rank among these rows, from 0 to 1, or the `levels` of evenly spaced ranks."""
        levels = np.linspace(0, 1, 17) if levels is None else levels
        quantiles = np.quantile(self[node], (np.arange(len(levels)) + 0.5) / len(levels))
        knots, tied = np.unique(quantiles, return_inverse=True)
        heights = np.bincount(tied, levels) / np.bincount(tied)
        if len(knots) == 1:
            return step("constant", node, values=heights)
        slopes = np.diff(heights) / np.diff(knots)
        pieces = step("affine", step("clip", node, low=knots[:-1], high=knots[1:]), center=knots[:-1])
        return step("matmul", pieces, weights=slopes[:, None], bias=heights[:1])


def weighted_sum(terms: Iterable[tuple[float, Step]]) -> Step:
    """The sum of weight × step. At least one weight must not be 0."""
    parts = [node if weight == 1 else step("affine", node, scale=weight) for weight, node in terms if weight]
    return parts[0] if len(parts) == 1 else step("add", *parts)


def difference(first: Step, second: Step) -> Step:
    return weighted_sum([(1, first), (-1, second)])


def product(node: Step, weights: Array) -> Step:
    """`node` @ `weights`, with the weights passed back through linear steps, which then need no computing.

    Centring is passed only where it is small, as a large offset would cancel.
    """
    params, inner = node.params, node.inputs
    if weights.shape[1] < node.width and all(each.width >= node.width for each in inner):
        if node.op == "take":
            spread = np.zeros((inner[0].width, weights.shape[1]))
            np.add.at(spread, params["columns"], weights)
            return product(inner[0], spread)
        if node.op == "add":
            return step("add", *(product(each, weights) for each in inner))
        if node.op == "affine":
            scale = np.broadcast_to(params.get("scale", 1.0), node.width)
            offset = params.get("shift", 0.0) - scale * params.get("center", 0.0)
            if np.abs(offset).max() < 1e-6:
                return step("affine", product(inner[0], scale[:, None] * weights), shift=offset @ weights)
    if node.op == "matmul" and inner[0].width <= node.width and "bias" not in params:
        return product(inner[0], params["weights"] @ weights)
    return step("matmul", node, weights=weights)
