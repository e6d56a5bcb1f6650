"""CombinedRegressor: a deployed model and its references as one better regressor."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import column_or_1d

from .._inputs.checks import Array, as_floats, as_rows
from ..references.interfaces import (
    SCORING_METHODS,
)
from ..references.outputs import Outputs
from .combined import CombinedModel, labelled_weights, labels_to_score


class CombinedRegressor(RegressorMixin, CombinedModel):
    """A deployed model's predictions, improved by a few labels, the rows' features and other models.

    Parameters
    ----------
    predictor : a fitted model, a torch module, a Hugging Face text-classification pipeline or a callable
        It gets the rows exactly as they came, and gives a score for each column of `y`, on any scale. Of a
        binary classifier's two columns, the second is the score. It is never changed. If it is an unfitted
        scikit-learn model, a copy is trained on the labelled rows.
    references, domains, features, random_state, n_threads, n_jobs
        As in `CombinedClassifier`.

    Attributes
    ----------
    result_, charts_, domains_
        As in `CombinedClassifier`.
    """

    _task, _methods = "regression", SCORING_METHODS

    def predict(self, X: Any) -> Array:
        """The improved predictions, on the scale of `y`."""
        inputs = self._inputs(X)
        return self.result_.predict(*inputs, n_threads=self.n_threads)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Rows × (low, high): conformal intervals that hold the label with the chance `coverage`."""
        inputs = self._inputs(X)
        return self.result_.predict_interval(*inputs, coverage=coverage, n_threads=self.n_threads)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the labelled rows, averaged over the targets."""
        predicted, given = self.predict(X), labels_to_score(X, y, sample_weight)
        values = as_rows("y", given["y"], finite=False)
        scores = []
        for truth, column in zip(values.T, predicted.reshape(len(values), -1).T, strict=True):
            is_labelled = ~np.isnan(truth)
            weights = labelled_weights(given["sample_weight"], is_labelled)
            scores.append(r2_score(truth[is_labelled], column[is_labelled], sample_weight=weights))
        return float(np.mean(scores))

    def _read_labels(self, y: Any) -> Array:
        given = as_floats("y", y, dtype=np.float64)
        values = as_rows("y", given, finite=False, flatten=False)
        if values.shape[1] > 1:
            return values
        return column_or_1d(values, warn=True) if given.ndim > 1 else values[:, 0]

    def _fit_scores(self, outputs: Outputs, y: Array, state: dict[str, Any]) -> tuple[Array, Array]:
        width, n_targets = outputs.values.shape[1], y[0].size
        if width != n_targets and (width, n_targets) != (2, 1):
            raise ValueError(
                f"predictor gives {width} column(s), but y has {n_targets}. Wrap it in a function that gives "
                "a score for each column of y, and pass it among the references too."
            )
        return outputs.values if y.ndim > 1 else outputs.values[:, -1], y

    def _scores(self, outputs: Array) -> Array:
        return outputs[:, -1] if self.result_.model.returns_vector else outputs
