from typing import Any

from numpy.typing import NDArray

MOST_RANK: int

def factorise(rows: NDArray[Any], gamma: float, tolerance: float, most_rank: int) -> NDArray[Any] | None: ...
def factor_moments(
    columns: list[NDArray[Any]],
    gammas: list[float] | None,
    other: NDArray[Any],
    tolerance: float,
    most_rank: int,
    own: bool,
    diagonals: bool,
    n_threads: int,
) -> tuple[NDArray[Any], NDArray[Any], Any, Any]: ...
def shuffled_squares(
    fixed: NDArray[Any], moved: NDArray[Any], orders: NDArray[Any], n_threads: int
) -> NDArray[Any]: ...
def invert(matrix: NDArray[Any]) -> float: ...
