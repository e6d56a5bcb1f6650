from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

class Grid:
    size: float
    factor: float
    row_cost: float
    def __init__(
        self, low: NDArray[Any], high: NDArray[Any], gammas: Sequence[float], itemsize: int
    ) -> None: ...
    def cost(self, n_rows: int) -> float: ...
    def spread(
        self, rows: NDArray[Any], weights: NDArray[Any] | None, out: NDArray[Any], n_threads: int
    ) -> None: ...
    def read(self, rows: NDArray[Any], grid: NDArray[Any], slopes: bool, n_threads: int) -> NDArray[Any]: ...
