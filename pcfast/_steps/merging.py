"""Steps that differ only in their columns of coefficients, computed as one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from .graph import Step, in_order, step

_COEFFICIENTS = {"rbf": "coefficients", "matmul": "weights"}
_MOST_MERGED = 32  # bounds the width of a merged step, and so the memory of a prediction


def merge_products(output: Step) -> Step:
    """The same function, with one step for several expansions on the same landmarks, or plain products."""
    order = in_order([output])
    alike: dict[Hashable, list[Step]] = defaultdict(list)
    for node in order:
        if node.op == "rbf":
            alike[node.inputs, node.params["gamma"], node.params["landmarks"].tobytes()].append(node)
        elif node.op == "matmul" and "bias" not in node.params:
            alike[node.inputs, node.params["weights"].dtype].append(node)
    groups = {
        nodes[start]: nodes[start : start + _MOST_MERGED]
        for nodes in alike.values()
        for start in range(0, len(nodes) - 1, _MOST_MERGED)
    }

    new: dict[Step, Step] = {}
    for node in order:
        inputs = tuple(new[each] for each in node.inputs)
        if group := groups.get(node):
            name = _COEFFICIENTS[node.op]
            coefficients = np.hstack([each.params[name] for each in group])
            merged = step(node.op, *inputs, **node.params | {name: coefficients})
            places = np.split(np.arange(merged.width), np.cumsum([each.width for each in group[:-1]]))
            new |= {each: step("take", merged, columns=at) for each, at in zip(group, places, strict=True)}
        elif node not in new:
            new[node] = node if inputs == node.inputs else replace(node, inputs=inputs)
    return new[output]
