from typing import Any

from numpy.typing import NDArray

class ChartStep:
    def __init__(
        self,
        features: NDArray[Any],
        landmarks: NDArray[Any],
        gamma: float,
        start: NDArray[Any] | None = None,
        residual: NDArray[Any] | None = None,
    ) -> None: ...
    def forward(self, W: NDArray[Any], n_threads: int, gram: bool = False) -> Any: ...
    def backward(
        self, Q: NDArray[Any], n_threads: int, Q_gram: NDArray[Any] | None = None
    ) -> NDArray[Any]: ...
