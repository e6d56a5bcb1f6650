from typing import Any

import numpy as np
from numpy.typing import NDArray

class NotFiniteError(ValueError): ...

class Spread:
    few_count: bool
    n_features: int
    mean_distance: float
    mean_square: float
    max_square: float
    extent: float
    square_gap: float
    def __init__(self, samples: tuple[NDArray[Any], ...], n_threads: int) -> None: ...

def count_runs(d: int, fine: bool) -> int: ...

class Panels: ...

class Sample(Panels):
    frame: Frame
    fine: bool
    steps: Any
    peaks: NDArray[Any]
    mean_blur: float
    squares: NDArray[Any]
    column_step: float
    column_norm: float

class Frame:
    dtype: np.dtype[Any]
    scale: float
    gradient_scale: float
    def __init__(
        self,
        spread: Spread,
        gammas: tuple[float, ...],
        itemsize: int,
        features: int = 0,
        goal: str = "statistic",
    ) -> None: ...
    def pack(self, rows: NDArray[Any], weights: NDArray[Any] | None, n_threads: int) -> Sample: ...
    def pack_rounded(
        self,
        rows: NDArray[Any],
        weights: NDArray[Any] | None,
        pulls_others: bool,
        seed: int,
        n_threads: int,
        fine: bool = False,
    ) -> Sample: ...
    def pack_values(self, rows: NDArray[Any], n_threads: int) -> Panels: ...
