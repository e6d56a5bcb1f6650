"""Conjugate gradients on a chart problem, judged after each step by the exact statistics."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.optimize

from .._progress import progress
from .._validation import Array
from ..kernels.hsic import hsic
from ..kernels.mmd import mmd2
from .frame import Frame
from .mapping import Chart
from .problem import ChartProblem
from .sampled import Quality, shortfall

# SciPy's first trial step is at most the gradient itself, and about 1 long. These units suit that.
_ENERGY_UNIT, _STEP_UNIT = 0.01, 0.3
# Stop when the last few steps lowered the held-out shortfall by less than this much.
_PATIENCE, _LEAST_PROGRESS = 5, 1e-4


class JudgedRows(NamedTuple):
    """The rows of the target and of the reference that a chart is judged on."""

    target: Array
    reference: Array


class Outcome(NamedTuple):
    """A chart, and how it was reached: one (energy, MMD², HSIC) an iteration, from the start on."""

    chart: Chart
    quality: Quality
    history: list[tuple[float, float, float]]


def judge(chart: Chart, target: Frame, reference: Frame, rows: JudgedRows, n_threads: int) -> Quality:
    """The exact statistics of a finished chart."""
    mapped = chart(rows.target, n_threads)
    unbiased = min(len(mapped), len(rows.reference)) > 1
    return Quality(
        mmd2(mapped, rows.reference, gamma=reference.gamma, unbiased=unbiased, n_threads=n_threads),
        hsic(
            rows.target,
            mapped,
            gamma_x=target.gamma,
            gamma_y=reference.gamma,
            normalize=True,
            n_threads=n_threads,
        ),
    )


def cost(quality: Quality, hsic_weight: float) -> float:
    """What decides between two charts. Lower is better."""
    return shortfall(quality.mmd2, hsic_weight * (1 - quality.hsic))


def descend(
    problem: ChartProblem, rows: JudgedRows, *, max_iter: int, hsic_weight: float, early_stopping: bool
) -> Outcome:
    """Run CG. With `early_stopping`, keep the iterate that is best on `rows`, else the last."""
    energy_unit, step_unit = (_ENERGY_UNIT, _STEP_UNIT) if problem.settings.precondition else (1.0, 1.0)
    statistics = problem.statistics(*rows, problem.features(rows.target))
    history: list[tuple[float, float, float]] = []
    lowest_costs: list[float] = []
    kept: list[tuple[Array, Quality]] = []

    def record(x: Array, energy: float) -> None:
        quality = statistics.quality(problem.weights(x).astype(np.float32, copy=False))
        history.append((energy, *quality))
        current = cost(quality, hsic_weight) + problem.correspondence_energy(x)
        if not kept or not early_stopping or current < lowest_costs[-1]:
            kept[:] = [(x, quality)]
        lowest_costs.append(min([*lowest_costs[-1:], current]))

    def evaluate(scaled: Array) -> tuple[float, Array]:
        energy, gradient = problem(scaled * step_unit)
        if not history:
            record(scaled * step_unit, energy)
        return energy / energy_unit, gradient * (step_unit / energy_unit)

    def after_step(intermediate_result: scipy.optimize.OptimizeResult) -> None:
        record(intermediate_result.x * step_unit, intermediate_result.fun * energy_unit)
        bar.update()
        recent = lowest_costs[-1 - _PATIENCE :]
        if early_stopping and len(recent) > _PATIENCE and recent[0] - recent[-1] < _LEAST_PROGRESS:
            raise StopIteration

    with progress("Fitting a chart", max_iter) as bar:
        options = {"maxiter": max_iter, "gtol": 1e-12, "c2": 0.6 if problem.settings.precondition else 0.4}
        first = problem.first_guess() / step_unit
        scipy.optimize.minimize(evaluate, first, jac=True, method="CG", callback=after_step, options=options)
    x, quality = kept[0]
    return Outcome(problem.chart(x), quality, history)
