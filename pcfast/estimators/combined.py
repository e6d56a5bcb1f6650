"""What CombinedClassifier and CombinedRegressor share: calling every black box on the user's own rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from .._inputs.arrays import as_cells
from .._inputs.checks import Array, as_vector
from .._inputs.containers import as_container
from .._inputs.matching import labels_of
from .._inputs.options import Seed
from ..combination.api import check_request
from ..references.black_box import BlackBoxError, call_in_batches, like_before
from ..references.domain import ReferenceDomain, by_name
from ..references.interfaces import (
    CLASS_METHODS,
    check_black_box,
    classes_of,
    scores_class_pairs,
    votes_by_class,
)
from ..references.outputs import Names, Outputs
from .base import BaseCombiner
from .domains import OWN, Blocks, by_label
from .embedding import embed, fitted_features
from .rows import columns_of, in_row_order, raw_rows_like_fitted, raw_rows_to_fit
from .training import Trainer


class CombinedModel(BaseCombiner):
    """Calls every black box on the rows. A subclass says how its labels and initial scores are read."""

    __metadata_request__fit = {"groups": True}  # wanted wherever a splitter is given them

    _task: str
    _methods: Sequence[str]
    references_: dict[Hashable, Any]
    features_: Any
    predictor_width_: int
    reference_names_: dict[Hashable, Names | None]

    def __init__(
        self,
        predictor: Any,
        *,
        references: Any = None,
        domains: Sequence[ReferenceDomain] = (),
        features: Any = None,
        random_state: Seed = 0,
        n_threads: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.predictor = predictor
        self.references = references
        self.domains = domains
        self.features = features
        self.random_state = random_state
        self.n_threads = n_threads
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None, trained_on: Any = None
    ) -> Self:
        """Fit to all rows of X, with NaN or None in `y` where there is no label.

        `sample_weight`, `groups` and `trained_on` are as in `combine`. pandas rows are put in X's order.
        """
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        rows, state = raw_rows_to_fit(X)
        references = {} if self.references is None else by_name(self.references)
        check_black_box("predictor", self.predictor)
        for name, box in references.items():
            check_black_box(f"references[{name!r}]", box)
        by_label(self.domains)
        given = in_row_order(rows, y=y, sample_weight=sample_weight, groups=groups, trained_on=trained_on)
        given = {name: _unlabelled(value) for name, value in given.items() if value is not None}
        y, seed, columns = self._read_labels(given["y"]), self._seed(), columns_of(state)

        trainer = Trainer(rows, y, given.get("groups"), seed)
        call_predictor = partial(self._call_predictor, columns=columns)
        predictor, outputs = trainer.outputs("The predictor", self.predictor, call_predictor)
        state |= {"predictor_": predictor, "predictor_width_": outputs.values.shape[1]}
        state |= {"predictor_names_": outputs.names, "reference_names_": {}}
        scores, given["y"] = self._fit_scores(outputs, y, state)
        request = given | {"task": self._task, "random_state": seed}
        check_request(  # before the references and the charts are paid for
            scores,
            pairs=None,
            task=self._task,
            method="auto",
            settings=None,
            n_jobs=self.n_jobs,
            **{"trained_on": None} | given,
        )

        own: Blocks = {}
        for name, box in references.items():
            call_reference = partial(_call_reference, name, columns=columns)
            references[name], outputs = trainer.outputs(f"Reference {name!r}", box, call_reference)
            own[OWN, "none", name], state["reference_names_"][name] = outputs.values, outputs.names
        state |= {"references_": references, "features_": fitted_features(self.features, rows)}
        features = embed(state["features_"], rows, columns)
        self._fit_combination(rows, features, scores, own, request, state, trainer.notes)
        return self

    def _inputs(self, X: Any) -> tuple[Array, Array | None, Any]:
        """The scores, the references and the features of new rows."""
        if not self.__sklearn_is_fitted__():  # scikit-learn's check costs more than a row's encoding
            check_is_fitted(self)
        rows, columns = raw_rows_like_fitted(self, X), columns_of(self.__dict__)
        outputs = self._call_predictor(self.predictor_, rows, columns)
        if outputs.are_labels and (new := set(outputs.names or ()) - set(self.predictor_names_ or ())):
            raise BlackBoxError(f"predictor gave the label {new.pop()!r}, which it never gave in the fit.")
        initial = like_before("predictor", outputs, self.predictor_names_, self.predictor_width_)
        own: Blocks = {}
        for name, box in self.references_.items():
            key, outputs = (OWN, "none", name), _call_reference(name, box, rows, columns)
            own[key] = like_before(
                f"Reference {name!r}", outputs, self.reference_names_.get(name), self.widths_[key]
            )
        features = embed(self.features_, rows, columns)
        return self._scores(initial), self._reference_columns(rows, features, own), features

    def _call_predictor(self, box: Any, rows: Any, columns: Any) -> Outputs:
        return _by_class(box, self._methods, call_in_batches("predictor", box, rows, columns, self._methods))

    def _read_labels(self, y: Any) -> Any:
        raise NotImplementedError

    def _fit_scores(self, outputs: Outputs, y: Any, state: dict[str, Any]) -> tuple[Array, Array]:
        """The scores and labels for `combine`. What `_scores` will need goes into `state`."""
        raise NotImplementedError

    def _scores(self, outputs: Array) -> Array:
        raise NotImplementedError


def _by_class(box: Any, methods: Sequence[str], outputs: Outputs) -> Outputs:
    is_pairwise = outputs.values.shape[1] > 2 and scores_class_pairs(box, methods)
    return Outputs(votes_by_class(outputs.values)) if is_pairwise else outputs


def _call_reference(name: Hashable, box: Any, rows: Any, columns: Any) -> Outputs:
    outputs = call_in_batches(f"Reference {name!r}", box, rows, columns, CLASS_METHODS, allow_nan=True)
    if outputs.values.shape[1] == 2 and len(classes_of(box) or ()) == 2:
        return Outputs(outputs.values[:, 1:])  # the first column says the same
    return _by_class(box, CLASS_METHODS, outputs)


def _unlabelled(value: Any) -> Any:
    """A pandas object that is already in the rows' order, as an array that pairs by position."""
    return value if labels_of(value, "index") is None else as_cells(value)


def labels_to_score(X: Any, y: Any, sample_weight: Any) -> dict[str, Any]:
    if y is None:
        raise ValueError("score needs labels, but y is None.")
    return in_row_order(as_container(X), y=y, sample_weight=sample_weight)


def labelled_weights(sample_weight: Any, is_labelled: Array) -> Array | None:
    if not is_labelled.any():
        raise ValueError("score needs labels, but y has none.")
    return (
        None
        if sample_weight is None
        else as_vector("sample_weight", sample_weight, allow_nan=True)[is_labelled]
    )
