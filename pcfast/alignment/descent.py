"""Conjugate gradients on a chart problem, judged after each step by the exact statistics."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import scipy.optimize

from .._inputs.checks import Array
from .._runtime.progress import progress
from ..kernels.hsic import hsic
from ..kernels.mmd import mmd2
from .frame import Frame
from .mapping import Chart
from .radial import RadialChart
from .sampled import JudgedRows, Quality, shortfall

# SciPy's first trial step is at most the gradient itself, and about 1 long. These units suit that.
_ENERGY_UNIT, _STEP_UNIT = 0.01, 0.3
# MMD² of 0.01 and normalised HSIC of 0.9 each cost this much alone.
GOOD_COST = 0.01
# What sampling adds to the biased MMD² of 500 rows. It keeps luck on a few held-out rows from counting.
SAMPLING_MMD2 = 0.002
# Stop when so many steps lowered the held-out cost by less than this much. A poor chart gets longer.
_PATIENCE, _PATIENCE_WHEN_POOR, _LEAST_PROGRESS = 5, 20, 1e-4
# The held-out cost is noisy, so a later iterate is preferred unless it is worse by this factor.
_TOLERATED_RISE = 1.1


class Problem(Protocol):
    """An energy of flat parameters, and the chart that they stand for."""

    is_preconditioned: bool

    def __call__(self, x: Array) -> tuple[float, Array]: ...
    def first_guess(self) -> Array: ...
    def correspondence_energy(self, x: Array) -> float: ...
    def judge_on(self, rows: JudgedRows) -> Callable[[Array], Quality]: ...
    def chart(self, x: Array) -> Chart | RadialChart: ...


class Outcome(NamedTuple):
    """A chart, and how it was reached: one (energy, MMD², HSIC) an iteration, from the start on."""

    chart: Chart | RadialChart
    quality: Quality
    history: list[tuple[float, float, float]]


def judge(
    chart: Callable[[Array, int], Array], target: Frame, reference: Frame, rows: JudgedRows, n_threads: int
) -> Quality:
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
    return shortfall(quality.mmd2 + SAMPLING_MMD2, hsic_weight * (1 - quality.hsic))


def descend(
    problem: Problem, rows: JudgedRows, *, max_iter: int, hsic_weight: float, early_stopping: bool
) -> Outcome:
    """Run CG. With `early_stopping`, stop when `rows` no longer improve, and go back if they got worse."""
    energy_unit, step_unit = (_ENERGY_UNIT, _STEP_UNIT) if problem.is_preconditioned else (1.0, 1.0)
    quality_at = problem.judge_on(rows)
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
    return Outcome(problem.chart(x), quality, history)
