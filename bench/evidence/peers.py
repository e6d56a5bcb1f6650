"""What scikit-learn makes of the same scores, references, features and labels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale

from pcfast._inputs.checks import Array

from .tasks import Task

PEERS = ("ensemble", "average", "stack", "ridge", "kernel ridge", "forest", "residual forest")
AVERAGED = ("initial", "stack", "kernel ridge", "forest", "residual forest")
ENSEMBLE_SIZE, N_FOLDS = 25, 5


@dataclass(frozen=True)
class Learners:
    """`outputs` are the standardised scores and references; `inputs` add X, with as much weight in all."""

    task: Task
    initial: Array
    outputs: Array
    inputs: Array

    @classmethod
    def of(cls, task: Task, initial: Array) -> Learners:
        outputs = scale(initial if task.references is None else np.column_stack([initial, task.references]))
        blocks = outputs / np.sqrt(outputs.shape[1]), scale(task.X, with_std=False)
        return cls(task, initial, outputs, np.hstack([blocks[0], blocks[1] / np.sqrt(task.X.var(0).sum())]))

    def predict(self, train: Array, rows: Array) -> dict[str, Array]:
        """Each learner's values or probabilities on `rows`, from the labels of `train`."""
        goal, initial = self.task.goal[train], self.initial[rows]
        residuals = goal - self.initial[train]
        bias = residuals.mean(axis=0)

        def fitted(model: Any, inputs: Array, target: Array) -> Array:
            return model.fit(inputs[train], target.squeeze()).predict(inputs[rows]).reshape(initial.shape)

        ridge, kernel = RidgeCV(np.logspace(-1, 4, 11)), KernelRidge(0.5, kernel="rbf", gamma=0.25)
        n_tried = 0.33 if self.inputs.shape[1] < 100 else "sqrt"
        trees = ExtraTreesRegressor(60, min_samples_leaf=2, max_features=n_tried, random_state=0)
        found = {
            "initial": initial,
            "stack": initial + fitted(ridge, self.outputs, residuals),
            "ridge": initial + fitted(ridge, self.inputs, residuals),
            "kernel ridge": initial + bias + fitted(kernel, self.inputs, residuals - bias),
            "forest": fitted(trees, self.inputs, goal),
            "residual forest": initial + fitted(trees, self.inputs, residuals),
        }
        if not self.task.has_classes:
            return found
        found["logistic"] = self._logistic(train, rows)
        positive = {name: values.clip(min=1e-9) for name, values in found.items()}
        return {name: values / values.sum(axis=1, keepdims=True) for name, values in positive.items()}

    def _logistic(self, train: Array, rows: Array) -> Array:
        if not np.ptp(self.task.y[train]):
            return self.initial[rows]
        model = LogisticRegression(C=10, max_iter=300).fit(self.inputs[train], self.task.y[train])
        return model.predict_proba(self.inputs[rows]) @ np.eye(self.initial.shape[1])[model.classes_]


def greedy_weights(held_out: Array, goal: Array) -> Array:
    """Ensemble selection with replacement (Caruana et al., 2004), on learners × rows × columns."""
    errors = (held_out - goal).reshape(len(held_out), -1)
    chosen: list[int] = []
    for _ in range(ENSEMBLE_SIZE):
        chosen.append(np.square(errors[chosen].sum(axis=0) + errors).sum(axis=1).argmin())
    return np.bincount(chosen, minlength=len(errors)) / ENSEMBLE_SIZE


def peer_predictions(task: Task, labelled: Array) -> dict[str, Array]:
    """The predictions of each of `PEERS` on all rows."""
    learners = Learners.of(task, task.initial(labelled))
    found = learners.predict(labelled, np.arange(len(task.y)))
    folds = [learners.predict(labelled[fit], labelled[held]) for fit, held in KFold(N_FOLDS).split(labelled)]
    held_out = np.array([np.vstack([fold[name] for fold in folds]) for name in found])
    weights = greedy_weights(held_out, task.goal[labelled])
    found["ensemble"] = np.average(list(found.values()), axis=0, weights=weights)
    found["average"] = np.mean([found[name] for name in AVERAGED], axis=0)
    return {name: found[name] for name in PEERS}
