"""The kernels on the CPU targets and forms that this process does not use."""

import ctypes
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info

from pcfast import _native


def run_tests(run_python, target, names, chosen, setup=""):
    files = [str(Path(__file__).with_name(f"test_{name}.py")) for name in names]
    code = f"""
        import pcfast, pytest
        assert pcfast.show_config()["simd"] == {target!r}
        {setup}
        raise SystemExit(pytest.main(["-q", "-p", "no:cacheprovider", "-k", {chosen!r}] + {files}))
    """
    assert " passed" in run_python(code, PCFAST_SIMD=target)


# AVX-512 runs again with the kind of dot product that this CPU does not prefer.
@pytest.mark.parametrize(
    "target", [name for name in _native.SIMD_TARGETS if name != _native.SIMD_TARGET or name == "avx512"]
)
def test_target(target, run_python):
    names = (
        "kernel_accuracy",
        "kernel_values",
        "kernel_rounding",
        "kernel_grids",
        "permutation",
        "hsic_matrix",
    )
    chosen = (
        "(kernel_accuracy or kernel_values) and not 32_bits and not memory or usual_rows or overflow "
        "or (grids and test_mmd and float64) or sweep or factors or (of_the_twin and True-float32)"
    )
    run_tests(
        run_python,
        target,
        names,
        chosen,
        "pcfast._native.prefer_pairs(not pcfast._native.prefer_pairs(True))",
    )


@pytest.mark.skipif("avx2" not in _native.SIMD_TARGETS, reason="needs AVX2")
def test_integers_without_vnni(run_python):
    run_tests(
        run_python, "avx2", ["kernel_rounding"], "usual_rows or overflow", "pcfast._native.avoid_vnni()"
    )


def test_an_unknown_target_is_refused(run_python):
    with pytest.raises(AssertionError, match="PCFAST_SIMD is 'mmx', but this CPU runs only"):
        run_python("import pcfast; pcfast.mmd2", PCFAST_SIMD="mmx")


def test_a_blas_with_64_bit_integers(run_python):
    """NumPy's wheels carry one, which here takes the place of SciPy's."""
    paths = [pool["filepath"] for pool in threadpool_info() if "openblas64_" in pool["filepath"]]
    if not paths or not hasattr(ctypes.CDLL(paths[0]), "scipy_dgemm_64_"):
        pytest.skip("needs NumPy 2's own OpenBLAS")
    code = f"""
        import ctypes, numpy as np, pcfast
        from scipy.linalg import cython_blas
        from scipy.spatial.distance import cdist
        capsule = ctypes.pythonapi.PyCapsule_New
        capsule.restype = ctypes.py_object
        for name in "sgemm", "dgemm":
            gemm = getattr(ctypes.CDLL({paths[0]!r}), f"scipy_{{name}}_64_")
            cython_blas.__pyx_capi__[name] = capsule(gemm, None, None)
        X = np.random.default_rng(0).normal(size=(200, 150))
        expected = np.exp(-cdist(X, X + 0.1, "sqeuclidean") / 150)
        for rows in X, X.astype(np.float32):
            np.testing.assert_allclose(pcfast.rbf_kernel(rows, rows + 0.1), expected, atol=1e-5)
    """
    run_python(code, PCFAST_SIMD="baseline")
