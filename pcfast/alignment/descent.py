"""Conjugate gradients on a chart problem, judged after each step by the exact statistics."""

from __future__ import annotations

from typing import NamedTuple

import scipy.optimize

from .._inputs.checks import Array
from .._runtime.progress import progress
from .inputs import HSIC_WEIGHT, Sides
from .maps.affine import Chart
from .maps.radial import RadialChart
from .problems.base import ChartProblem
from .quality import GOOD_COST, Quality, cost

# SciPy's first trial step is at most the gradient itself, and about 1 long. These units suit that.
_ENERGY_UNIT, _STEP_UNIT = 0.01, 0.3
# Stop when so many steps lowered the held-out cost by less than this much. A poor chart gets longer.
_PATIENCE, _PATIENCE_WHEN_POOR, _LEAST_PROGRESS = 5, 20, 1e-4
# The held-out cost is noisy, so a later iterate is preferred unless it is worse by this factor.
_TOLERATED_RISE = 1.1


class ChartFit(NamedTuple):
    """A chart, and how it was reached: one (energy, MMD², HSIC) an iteration, from the start on."""

    chart: Chart | RadialChart
    quality: Quality
    history: list[tuple[float, float, float]]


def descend(problem: ChartProblem, rows: Sides, *, max_iter: int, early_stopping: bool) -> ChartFit:
    """Run CG. With `early_stopping`, stop when `rows` no longer improve, and go back if they got worse."""
    energy_unit, step_unit = (_ENERGY_UNIT, _STEP_UNIT) if problem.is_preconditioned else (1.0, 1.0)
    settings, quality_at = problem.data.settings, problem.judge_on(rows)
    hsic_weight = settings.hsic_weight
    if settings.hsic != "normalized" and hsic_weight:  # the cost is always in normalised HSIC
        hsic_weight = HSIC_WEIGHT
    history: list[tuple[float, float, float]] = []
    lowest_costs: list[float] = []
    kept: list[tuple[Array, Quality]] = []

    def record(x: Array, energy: float) -> None:
        quality = quality_at(x)
        history.append((energy, *quality))
        current = cost(quality, hsic_weight) + problem.correspondence_energy(x)
        lowest_costs.append(min([*lowest_costs[-1:], current]))
        if not kept or not early_stopping or current <= _TOLERATED_RISE * lowest_costs[-1]:
            kept[:] = [(x, quality)]

    def evaluate(scaled: Array) -> tuple[float, Array]:
        energy, gradient = problem(scaled * step_unit)
        if not history:
            record(scaled * step_unit, energy)
        return energy / energy_unit, gradient * (step_unit / energy_unit)

    def after_step(intermediate_result: scipy.optimize.OptimizeResult) -> None:
        record(intermediate_result.x * step_unit, intermediate_result.fun * energy_unit)
        bar.update()
        patience = _PATIENCE if lowest_costs[-1] < 0.6 * GOOD_COST else _PATIENCE_WHEN_POOR
        recent = lowest_costs[-1 - patience :]
        if early_stopping and len(recent) > patience and recent[0] - recent[-1] < _LEAST_PROGRESS:
            raise StopIteration

    with progress("Fitting a chart", max_iter) as bar:
        options = {"maxiter": max_iter, "gtol": 1e-12, "c2": 0.6 if problem.is_preconditioned else 0.4}
        first = problem.first_guess() / step_unit
        scipy.optimize.minimize(evaluate, first, jac=True, method="CG", callback=after_step, options=options)
    x, quality = kept[0]
    return ChartFit(problem.chart(x), quality, history)
