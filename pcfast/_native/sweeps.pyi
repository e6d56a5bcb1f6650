from typing import Any

from numpy.typing import NDArray

from .samples import Panels, Sample

class Pulls:
    def __init__(self, sample: Sample, other: Sample | None = None) -> None: ...
    def gradient(self, factor: float, n_threads: int) -> NDArray[Any]: ...
    def on_row(self, row: int) -> NDArray[Any]: ...
    def sizes(self) -> NDArray[Any]: ...

def kernel_sum(a: Sample, b: Sample | None, pulls: Pulls | None, factor: float, n_threads: int) -> float: ...
def kernel_apply(a: Sample, b: Sample, values: Panels, out: NDArray[Any], n_threads: int) -> None: ...
def kernel_store(
    a: Sample, b: Sample | None, out: NDArray[Any], exponents: bool, n_threads: int, first_column: int = 0
) -> None: ...
def hsic_moments(
    x: Sample,
    y: Sample | None,
    offsets: list[NDArray[Any]] | None,
    n_threads: int,
    keep: bool = False,
    split: int = 0,
) -> tuple[tuple[float, float, float], NDArray[Any]]: ...
def hsic_pull(
    x: Sample,
    y: Sample,
    offsets: NDArray[Any],
    k_share: float,
    l_share: float,
    n_threads: int,
    split: int = 0,
) -> tuple[float, Pulls]: ...
def list_moments(
    samples: list[Sample], held: int, among_held: bool, n_threads: int
) -> tuple[NDArray[Any], NDArray[Any]]: ...
