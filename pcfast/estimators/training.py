"""A model that arrives unfitted, as scikit-learn's searches hand over those in a grid, is trained here."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

from .._inputs.arrays import as_cells
from .._inputs.cells import as_texts
from .._inputs.checks import Array
from .._inputs.containers import take_rows
from ..references.black_box import BlackBoxError
from ..references.outputs import Outputs

_N_FOLDS = 5


@dataclass
class Trainer:
    """Gives each black box's outputs on the rows of a fit, and notes which of them it had to train."""

    rows: Any
    y: Any
    groups: Any
    seed: int
    notes: list[str] = field(default_factory=list)

    def outputs(self, name: str, box: Any, call: Callable[[Any, Any], Outputs]) -> tuple[Any, Outputs]:
        """The fitted box and `call(box, rows)`. If it is trained here, labelled rows are out of fold."""
        try:
            return box, call(box, self.rows)
        except BlackBoxError as error:
            if not isinstance(error.__cause__, NotFittedError) or self.y is None or not hasattr(box, "fit"):
                raise
        cells = as_cells(self.y)
        labelled = np.flatnonzero([None not in row.tolist() for row in cells.reshape(len(cells), -1)])
        y = np.array(cells[labelled].tolist())
        model = clone(box).fit(take_rows(self.rows, labelled), y)
        outputs = call(model, self.rows)
        classes = np.unique(y, return_inverse=True, axis=0)[1].ravel() if is_classifier(box) else 0 * labelled
        folds = self._folds(labelled, classes)
        for fold in np.unique(folds):
            is_held = (folds == fold) & np.isin(classes, classes[folds != fold])  # each class stays known
            if is_held.any():
                without = clone(box).fit(take_rows(self.rows, labelled[~is_held]), y[~is_held])
                outputs.values[labelled[is_held]] = call(
                    without, take_rows(self.rows, labelled[is_held])
                ).values
        self.notes.append(f"{name} was not fitted, so a copy was trained on the {len(y)} labelled rows.")
        return model, outputs

    def _folds(self, labelled: Array, classes: Array) -> Array:
        rng = np.random.default_rng(self.seed)
        if self.groups is not None:
            names = as_texts(as_cells(self.groups)[labelled].tolist())
            groups = np.unique(names, return_inverse=True)[1]
            return rng.permutation(groups.max() + 1)[groups] % _N_FOLDS
        return np.argsort(np.lexsort((rng.random(len(labelled)), classes))) % _N_FOLDS
