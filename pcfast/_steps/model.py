"""A graph from scores, references and features to improved scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from .._inputs.checks import Array
from .._runtime.threads import map_threads
from .graph import SOURCE, Step, evaluate, in_order, source, step

SOURCES = ("scores", "references", "features")
_BLOCK_ROWS = 2048


class Inputs(Protocol):
    @property
    def scores(self) -> Array: ...
    @property
    def references(self) -> Array: ...
    @property
    def features(self) -> Array: ...


class StepModel:
    """The graph that ends in `output`. Its sources are among `SOURCES`, and `widths` has those it reads."""

    def __init__(self, output: Step) -> None:
        self.output = output
        self._sources = {node: node.params["name"] for node in in_order([output]) if node.op == SOURCE}
        self.widths = {name: node.width for node, name in self._sources.items()}
        for node, name in self._sources.items():
            if name not in SOURCES or node.width != self.widths[name]:
                raise ValueError(f"The sources must be among {SOURCES}, each with one width, got {node}.")

    def predict(self, rows: Inputs, n_threads: int) -> Array:
        """The output for each row. Blocks of rows are spread over the threads."""
        inputs = {node: getattr(rows, name) for node, name in self._sources.items()}

        def predict_block(start: int) -> Array:
            block = {node: values[start : start + _BLOCK_ROWS] for node, values in inputs.items()}
            return evaluate([self.output], block)[0]

        starts = range(0, len(rows.scores), _BLOCK_ROWS)
        return np.ascontiguousarray(np.concatenate(map_threads(predict_block, starts, n_threads)))

    @property
    def steps(self) -> tuple[dict[str, Any], ...]:
        """The graph as plain data. Inputs are the positions of earlier steps, and the last is the output."""
        positions = {node: position for position, node in enumerate(in_order([self.output]))}
        return tuple(
            {
                "op": node.op,
                "inputs": [positions[each] for each in node.inputs],
                "params": node.params,
                "width": node.width,
            }
            for node in positions
        )

    @classmethod
    def from_steps(cls, steps: Sequence[Mapping[str, Any]]) -> StepModel:
        """The model with these `steps`, each checked as when it was first made."""
        nodes: list[Step] = []
        for each in steps:
            if not all(position in range(len(nodes)) for position in each["inputs"]):
                raise ValueError(f"Step {len(nodes)} reads a step that does not come before it.")
            op, inputs, params = each["op"], [nodes[position] for position in each["inputs"]], each["params"]
            nodes.append(source(**params) if op == SOURCE else step(op, *inputs, **params))
            if nodes[-1].width != each["width"]:  # broadcasting would hide a width that fell to 1
                raise ValueError(f"{nodes[-1]} was saved with a width of {each['width']}.")
        return cls(nodes[-1])

    def __reduce__(self) -> tuple[Any, ...]:
        return StepModel.from_steps, (self.steps,)  # flat, as pickle would recurse along a long chain

    def __repr__(self) -> str:
        return f"StepModel({self.widths} to {self.output.width} column(s) in {len(self.steps)} steps)"
