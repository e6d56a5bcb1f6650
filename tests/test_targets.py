"""The kernels on the CPU targets and forms that this process does not use."""

from pathlib import Path

import pytest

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
