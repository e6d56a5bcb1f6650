"""SciPy's GEMM, for the high-dimensional tiles of the baseline target. Loaded only when they are needed."""

from scipy.linalg.cython_blas cimport dgemm, sgemm


def gemm_addresses():
    return <size_t>sgemm, <size_t>dgemm
