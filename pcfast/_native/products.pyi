from typing import Any

from numpy.typing import NDArray

from .samples import Sample

def matmul(left: NDArray[Any], right: NDArray[Any], n_threads: int) -> NDArray[Any]: ...
def crossprod(left: NDArray[Any], right: NDArray[Any], n_threads: int) -> NDArray[Any]: ...
def kernel_features(
    rows: NDArray[Any], landmarks: Sample, factor: NDArray[Any], out: NDArray[Any], n_threads: int
) -> None: ...
