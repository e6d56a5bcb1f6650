"""What an optimiser needs of a problem."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

from ..._inputs.checks import Array
from ..inputs import Sides
from ..maps.affine import Chart
from ..maps.radial import RadialChart
from ..quality import Quality
from ..samples.scaled import ChartData


class ChartProblem(ABC):
    """An energy of flat parameters, and the chart that they stand for."""

    is_preconditioned = True

    def __init__(self, data: ChartData) -> None:
        self.data, self.n_threads = data, data.settings.n_threads

    @abstractmethod
    def __call__(self, x: Array) -> tuple[float, Array]:
        """The energy at x, and its gradient."""

    @abstractmethod
    def first_guess(self) -> Array:
        """Where the optimiser starts."""

    @abstractmethod
    def chart(self, x: Array) -> Chart | RadialChart:
        """The chart with the parameters x."""

    @abstractmethod
    def judge_on(self, rows: Sides) -> Callable[[Array], Quality]:
        """The exact statistics of these rows, as a function of the parameters."""

    def correspondence_energy(self, x: Array) -> float:
        """The part of the energy that known correspondences make."""
        return 0.0
