"""What this installation runs on."""

from __future__ import annotations

import platform
from importlib.metadata import version
from typing import Any

from .. import __version__, _native
from .threads import resolve_threads


def get_config() -> dict[str, Any]:
    """The facts that `show_config` prints."""
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that it is listed)
    from threadpoolctl import threadpool_info

    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return {
        "pcfast": __version__,
        "simd": _native.SIMD_TARGET,
        "simd_available": ", ".join(_native.SIMD_TARGETS),
        "threading": "OpenMP" if _native.HAS_OPENMP else "serial",
        "threads": resolve_threads(None),
        "blas": ", ".join(
            f"{pool['internal_api']} {pool['version']} {pool.get('architecture')}" for pool in pools
        ),
        "platform": platform.platform(),
        "python": platform.python_version(),
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
    }


def show_config() -> dict[str, Any]:
    """Print the CPU target, the threads and the libraries in use, and return them."""
    config = get_config()
    for name, value in config.items():
        print(f"{name:<15} {value}")
    return config
