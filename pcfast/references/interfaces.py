"""What a model tells of itself: which method to call, its columns and its classes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .._inputs.checks import Array
from . import neural

# An XGBoost Booster's `predict` takes no plain rows, but its `inplace_predict` does.
SCORING_METHODS = ("decision_function", "predict_proba", "inplace_predict", "predict")
CLASS_METHODS = ("predict_proba", "decision_function", "inplace_predict", "predict")
MAPPING_METHODS = ("transform",)


def check_black_box(name: str, box: Any, methods: Sequence[str] = SCORING_METHODS) -> None:
    """Refuse what cannot be called."""
    if not callable(box) and not any(hasattr(box, method) for method in methods):
        raise TypeError(
            f"{name} must be callable or have one of the methods {', '.join(methods)}, "
            f"got {type(box).__name__}."
        )


def fitted_columns(model: Any) -> Any:
    """The column names of the table that a model, or a bound method's, was fitted to, or None."""
    return getattr(getattr(model, "__self__", model), "feature_names_in_", None)


def classes_of(box: Any) -> list[Hashable] | None:
    """The classes of a classifier with one output, or of its bound method."""
    if neural.is_text_pipeline(box):
        return list(neural.pipeline_labels(box))
    classes = getattr(getattr(box, "__self__", box), "classes_", None)
    return classes.tolist() if isinstance(classes, np.ndarray) and classes.ndim == 1 else None


def scores_class_pairs(box: Any, methods: Sequence[str]) -> bool:
    """Whether `box` gives a column for each pair of classes, as `SVC(decision_function_shape="ovo")` does."""
    if _method_name(box, methods) != "decision_function" or len(classes_of(box) or ()) < 3:
        return False
    model = getattr(box, "__self__", box)
    while not hasattr(model, "decision_function_shape"):
        inner = getattr(model, "best_estimator_", getattr(model, "final_estimator_", None))
        if inner is None and not hasattr(model, "steps"):
            return False
        model = model.steps[-1][1] if inner is None else inner
    return bool(model.decision_function_shape == "ovo")


def votes_by_class(margins: Array) -> Array:
    """Margins for each pair of classes as each class's wins. Its summed margins, kept under ½, break ties."""
    n_classes = int(np.ceil(np.sqrt(2 * margins.shape[1])))
    first, second = (np.eye(n_classes)[side] for side in np.triu_indices(n_classes, 1))
    summed = margins @ (first - second)
    return (margins >= 0) @ first + (margins < 0) @ second + summed / (3 * (1 + np.abs(summed)))


def function_of(box: Any, methods: Sequence[str]) -> Any:
    for method in methods:
        if (function := getattr(box, method, None)) is not None:
            return function
    return box


def _method_name(box: Any, methods: Sequence[str]) -> str | None:
    return next((method for method in methods if hasattr(box, method)), getattr(box, "__name__", None))


def predicted_classes(box: Any) -> list[Hashable] | None:
    """The classes of a classifier that gives labels and no scores."""
    is_labeller = _method_name(box, CLASS_METHODS) == "predict" and not neural.is_text_pipeline(box)
    return classes_of(box) if is_labeller else None
