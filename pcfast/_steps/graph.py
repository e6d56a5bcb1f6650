"""Steps, and their evaluation."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from .._inputs.checks import Array
from .._inputs.options import check_count
from .operations import OPERATIONS

SOURCE = "source"

_signature = cache(inspect.signature)


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """A node of a graph, whose value has shape (rows, width). `source` and `step` make them."""

    op: str
    inputs: tuple[Step, ...]
    params: dict[str, Any]
    width: int
    # Kept on a step, and not in a global cache, so that they are freed with the graph.
    _plans: dict[Any, _Plan] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        return f"Step({self.params['name'] if self.op == SOURCE else self.op!r}, width={self.width})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Step, (self.op, self.inputs, self.params, self.width)


def source(name: str, width: int) -> Step:
    """An input of the graph."""
    width = check_count(f"The width of {name}", width, minimum=0)
    return Step(SOURCE, (), {"name": name, "width": width}, width)


def step(op: str, /, *inputs: Step, **params: Any) -> Step:
    """The operation `op` on `inputs`. Shapes or positions that do not agree raise ValueError.

    Parameters are numbers or arrays of them. One that is None is left out.
    """
    if op not in OPERATIONS:
        raise ValueError(f"There is no operation {op!r}.")
    function, width_of = OPERATIONS[op]
    try:
        params = {name: _as_parameter(name, value) for name, value in params.items() if value is not None}
        _signature(function).bind(*inputs, **params)
        return Step(op, inputs, params, width_of(*(each.width for each in inputs), **params))
    except (TypeError, ValueError) as error:
        raise ValueError(f"In step {op!r}, {error}") from error


def _as_parameter(name: str, value: Any) -> Any:
    array = np.asarray(value)
    if array.dtype.kind != "i" and array.dtype.char not in "fd":
        raise ValueError(f"{name} must hold integers, float32 or float64, but holds {array.dtype}.")
    # One layout, so that products round alike before and after saving.
    return np.ascontiguousarray(array) if array.ndim else array.item()


def in_order(outputs: Sequence[Step], given: Collection[Step] = ()) -> list[Step]:
    """The steps that lead from `given` to `outputs`, each after its inputs."""
    ordered, seen = [], set(given)
    pending = [(each, False) for each in reversed(outputs)]
    while pending:
        node, has_inputs = pending.pop()
        if has_inputs:
            ordered.append(node)
        elif node not in seen:
            seen.add(node)
            pending += [(node, True), *((each, False) for each in reversed(node.inputs))]
    return ordered


class _Plan(NamedTuple):
    """Values are numbered: the given ones, then one a call. A call lists those it reads, and reads last."""

    calls: list[tuple[Callable[..., Array], list[int], list[int]]]
    outputs: list[int]


def _plan(outputs: Sequence[Step], given: Collection[Step]) -> _Plan:
    steps = in_order(outputs, given)
    if missing := [each for each in steps if each.op == SOURCE]:
        raise ValueError(f"The source {missing[0].params['name']!r} is needed, but was not given.")
    slots = {node: slot for slot, node in enumerate([*given, *steps])}
    last_reader = {each: node for node in steps for each in node.inputs if each not in outputs}
    calls: list[tuple[Callable[..., Array], list[int], list[int]]] = [
        (
            partial(OPERATIONS[node.op].function, **node.params),
            [slots[each] for each in node.inputs],
            [slots[each] for each in node.inputs if last_reader.get(each) is node],
        )
        for node in steps
    ]
    return _Plan(calls, [slots[each] for each in outputs])


def evaluate(outputs: Sequence[Step], given: Mapping[Step, Array]) -> list[Array]:
    """The values of `outputs`, from those of any steps before them. Do not write to them."""
    if not outputs:
        return []
    for node, value in given.items():
        if value.shape[1:] != (node.width,):
            raise ValueError(f"{node} was given an array of shape {value.shape}.")
    plans, key = outputs[0]._plans, (tuple(outputs[1:]), tuple(given))
    if key not in plans:
        plans[key] = _plan(outputs, given)
    plan = plans[key]
    values: list[Any] = list(given.values())
    for function, reads, last_reads in plan.calls:
        values.append(function(*[values[slot] for slot in reads]))
        for slot in last_reads:
            values[slot] = None
    return [values[slot] for slot in plan.outputs]
