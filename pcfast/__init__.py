"""Improve a model's predictions with other black-box models, on fast MMD, HSIC and Nyström kernels."""

from __future__ import annotations

import importlib
from typing import Any

# Not lazy, or a fork or a threadpoolctl limit before the first call would go unseen.
from ._runtime import threads as _threads  # noqa: F401

__version__ = "0.2.0"

# Each name is imported on first use, so that `pcfast.mmd2` does not wait for scikit-learn.
# __init__.pyi repeats the names for type checkers and editors.
_MODULES = {
    "mmd2": "kernels.mmd",
    "mmd2_and_grad": "kernels.mmd",
    "ReferenceSample": "kernels.reference",
    "hsic": "kernels.hsic",
    "hsic_and_grad": "kernels.hsic",
    "hsic_matrix": "kernels.hsic_matrix",
    "mmd_test": "kernels.permutation",
    "hsic_test": "kernels.permutation",
    "rbf_kernel": "kernels.matrices",
    "kernel_matmul": "kernels.matrices",
    "resolve_gamma": "kernels.bandwidth",
    "select_landmarks": "kernels.landmarks",
    "Nystroem": "kernels.nystroem",
    "ChartMap": "alignment.chart",
    "ChartObjective": "alignment.objective",
    "combine": "combination.api",
    "ReferenceDomain": "references.domain",
    "PredictorCombiner": "estimators.combiner",
    "CombinedClassifier": "estimators.classifier",
    "CombinedRegressor": "estimators.regressor",
    "RankSVM": "estimators.ranking",
    "kendall_score": "metrics",
    "save": "storage",
    "load": "storage",
    "show_config": "_runtime.config",
}
_EXTRAS = ("dask", "plot", "torch")
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name in _EXTRAS:
        return importlib.import_module(f"pcfast.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'pcfast' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"pcfast.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
