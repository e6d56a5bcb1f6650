"""The kernels on the CPU targets and forms that this process does not use."""

from pathlib import Path

import pytest

from pcfast import _native


# AVX-512 runs again with the kind of dot product that this CPU does not prefer.
@pytest.mark.parametrize(
    "target", [name for name in _native.SIMD_TARGETS if name != _native.SIMD_TARGET or name == "avx512"]
)
def test_target(target, run_python):
    files = [str(Path(__file__).with_name(f"test_kernel_{name}.py")) for name in ("accuracy", "values")]
    code = f"""
        import pcfast, pytest
        assert pcfast.show_config()["simd"] == {target!r}
        pcfast._native.prefer_pairs(not pcfast._native.prefer_pairs(True))
        options = ["-q", "-p", "no:cacheprovider", "-k", "not 32_bits and not memory"]
        raise SystemExit(pytest.main(options + {files}))
    """
    assert " passed" in run_python(code, PCFAST_SIMD=target)


def test_an_unknown_target_is_refused(run_python):
    with pytest.raises(AssertionError, match="PCFAST_SIMD is 'mmx', but this CPU runs only"):
        run_python("import pcfast; pcfast.mmd2", PCFAST_SIMD="mmx")
