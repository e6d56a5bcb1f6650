"""CombinedClassifier: a deployed classifier and its references as one better classifier."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from .._inputs.checks import Array
from .._inputs.options import Seed
from ..references.domain import ReferenceDomain
from ..references.interfaces import (
    CLASS_METHODS,
    classes_of,
)
from ..references.outputs import Outputs
from .classes import ClassColumns, read_labels
from .combined import CombinedModel, labelled_weights, labels_to_score


class CombinedClassifier(ClassifierMixin, CombinedModel):
    """A deployed classifier, improved by a few labels, the rows' features and other models.

    Parameters
    ----------
    predictor : a fitted model, a torch module, a Hugging Face text-classification pipeline or a callable
        It gets the rows exactly as they came, and gives probabilities or decision values: a column a class,
        or one for the second of two classes. It is never changed. If it is an unfitted scikit-learn model,
        a copy is trained on the labelled rows.
    references : a dict by name, a list, or one model
        Other black boxes on the same rows. They may predict something else, and give NaN where they cannot.
    domains : list of ReferenceDomain
        Black boxes that were made for other features.
    features : a transformer or a callable, optional
        Turns rows into numbers, such as an embedding. By default they are encoded by their columns' types.
    classes : sequence, optional
        The label in `y` that each of the predictor's columns stands for. By default its own classes, or
        else the sorted labels.
    random_state, n_threads, n_jobs
        As in `combine`.

    Attributes
    ----------
    classes_ : array
        The predictor's classes and any others in `y`, sorted.
    result_ : CombinationResult
        The errors before and after, and what each reference adds. They are named (domain, name, column),
        and the domain of `references` is "own".
    charts_, domains_
        As in `PredictorCombiner`.
    """

    _task, _methods = "classification", CLASS_METHODS
    class_columns_: ClassColumns

    def __init__(
        self,
        predictor: Any,
        *,
        references: Any = None,
        domains: Sequence[ReferenceDomain] = (),
        features: Any = None,
        classes: Sequence[Hashable] | None = None,
        random_state: Seed = 0,
        n_threads: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            predictor,
            references=references,
            domains=domains,
            features=features,
            random_state=random_state,
            n_threads=n_threads,
            n_jobs=n_jobs,
        )
        self.classes = classes

    @property
    def classes_(self) -> Array:
        return self.class_columns_.classes

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`, rows × classes."""
        inputs = self._inputs(X)
        return self.result_.predict(*inputs, n_threads=self.n_threads)

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        chosen = self.predict_proba(X).argmax(axis=1)
        return self.classes_[chosen]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the labelled rows."""
        predicted, given = self.predict(X), labels_to_score(X, y, sample_weight)
        labels = read_labels(given["y"])
        is_labelled = np.array([label is not None for label in labels])
        hits = (predicted.astype(object) == labels)[is_labelled]
        weights = labelled_weights(given["sample_weight"], is_labelled)
        return float(accuracy_score(np.ones_like(hits), hits, sample_weight=weights))

    def _read_labels(self, y: Any) -> Array:
        return read_labels(y)

    def _fit_scores(self, outputs: Outputs, y: Array, state: dict[str, Any]) -> tuple[Array, Array]:
        columns, positions = ClassColumns.fit(outputs, y, self.classes, classes_of(state["predictor_"]))
        state["class_columns_"] = columns
        return columns(outputs.values), positions

    def _scores(self, outputs: Array) -> Array:
        return self.class_columns_(outputs)
