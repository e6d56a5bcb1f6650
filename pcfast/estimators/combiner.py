"""PredictorCombiner: the whole job, from black boxes and a few labels to improved scores."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._inputs.checks import Array, as_rows, require_finite
from .._inputs.containers import as_container
from .._inputs.forms import as_table
from .._inputs.matching import column_labels, labels_of, match_labels
from .._inputs.options import Seed
from ..combination.api import check_request
from ..combination.class_names import class_positions
from ..combination.label_checks import check_labels
from ..metrics import kendall_score
from ..references.black_box import call_in_batches
from ..references.domain import ReferenceDomain
from ..references.interfaces import (
    SCORING_METHODS,
    check_black_box,
    classes_of,
    scores_class_pairs,
    votes_by_class,
)
from ..references.outputs import Outputs
from .base import BaseCombiner
from .domains import OWN, Blocks, by_label
from .rows import columns_of, in_row_order, raw_rows_like_fitted, raw_rows_to_fit
from .training import Trainer


class PredictorCombiner(BaseCombiner):
    """Improve a model's scores with black boxes that were made for other data.

    `fit` learns a chart into each domain, calls that domain's predictors on the mapped rows, and passes
    their outputs to `combine`. All score columns share the charts and the calls.

    Parameters
    ----------
    domains : list of ReferenceDomain
    predictor : optional
        The initial model, as a black box on X as it came. It supplies `scores` wherever they are not
        passed, which is what `GridSearchCV` and the like need. If it is a classifier, `y` may hold its
        `classes_`. If it is unfitted, a copy is trained on the labelled rows.
    method, settings, task
        As in `combine`.
    random_state : int, Generator or None
    n_threads : int or None
    n_jobs : int or None
        joblib workers to spread the domains and the targets over.

    Attributes
    ----------
    result_ : CombinationResult
        Its references are named (domain, name, column).
    charts_ : dict
        `charts_[domain][chart]`, such as `charts_[0]["learnt"]`.
    domains_ : dict
        The domains of the fit, by name or position.
    """

    own_columns_: tuple[Hashable, ...] | None
    scores_class_pairs_: bool

    def __init__(
        self,
        domains: Sequence[ReferenceDomain] = (),
        *,
        predictor: Any = None,
        method: str = "auto",
        settings: dict[str, Any] | None = None,
        task: str | None = None,
        random_state: Seed = 0,
        n_threads: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.domains = domains
        self.predictor = predictor
        self.method = method
        self.settings = settings
        self.task = task
        self.random_state = random_state
        self.n_threads = n_threads
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        scores: Any = None,
        references: Any = None,
        pairs: Any = None,
        trained_on: Any = None,
        task: str | None = None,
        groups: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Fit to all rows of X, with NaN in `y` where there is no label.

        `references` are other models' scores on these same rows; they need no chart. `task` overrides the
        constructor's. The rest is as in `combine`. pandas rows are put in X's order. If a black box fails,
        the next `fit` on the same data reuses the charts.
        """
        rows, state = raw_rows_to_fit(X)
        by_label(self.domains)
        given = in_row_order(
            rows,
            scores=scores,
            references=references,
            y=y,
            trained_on=trained_on,
            groups=groups,
            sample_weight=sample_weight,
        )
        scores, references = given.pop("scores"), given.pop("references")
        predictor, seed = self.predictor, self._seed()
        trainer = Trainer(rows, given["y"], given["groups"], seed)
        state["scores_class_pairs_"] = scores_class_pairs(predictor, SCORING_METHODS)
        state["predictor_names_"] = None
        if scores is None:
            call = partial(_call_predictor, columns=columns_of(state))
            predictor, outputs = trainer.outputs("The predictor", predictor, call)
            state["scores_class_pairs_"] = scores_class_pairs(predictor, SCORING_METHODS)
            state["predictor_names_"] = outputs.names
            scores = _as_scores(outputs, state["scores_class_pairs_"])
        task = self.task if task is None else task
        request: dict[str, Any] = {
            "y": _by_predictor_classes(given["y"], predictor, scores, task == "classification"),
            "pairs": pairs,
            "trained_on": given["trained_on"],
            "groups": given["groups"],
            "sample_weight": given["sample_weight"],
            "task": task,
            "method": self.method,
            "settings": self.settings,
        }
        check_request(scores, n_jobs=self.n_jobs, **request)  # before the charts and the calls are paid for
        state |= {"predictor_": predictor, "own_columns_": column_labels(references)}
        self._fit_combination(
            rows,
            rows,
            scores,
            _own_outputs(references),
            request | {"random_state": seed},
            state,
            trainer.notes,
        )
        return self

    def fit_predict(self, X: Any, y: Any = None, **arguments: Any) -> Array:
        """`fit`, and return the improved scores of X's rows."""
        return self.fit(X, y, **arguments).result_.scores.copy()

    def predict(self, X: Any, *, scores: Any = None, references: Any = None) -> Array:
        """Improved scores for new rows, with no refit. Pass `references` if the fit had them."""
        check_is_fitted(self)
        rows = raw_rows_like_fitted(self, X)
        given = in_row_order(rows, scores=scores, references=references)
        if (scores := given["scores"]) is None:
            outputs = _call_predictor(self.predictor_, rows, columns_of(self.__dict__))
            scores = _as_scores(outputs.in_order(self.predictor_names_), self.scores_class_pairs_)
        names = None if self.own_columns_ is None else list(self.own_columns_)
        own = _own_outputs(match_labels("references", given["references"], "columns", names, "the fit"))
        n_own = sum(domain == OWN for domain, _, _ in self.widths_)
        if len(own) != n_own:
            raise ValueError(f"references has {len(own)} column(s), but the fit had {n_own}.")
        references = self._reference_columns(rows, rows, own)
        return self.result_.predict(scores, references, rows, n_threads=self.n_threads)

    def score(self, X: Any, y: Any, *, scores: Any = None, references: Any = None) -> float:
        """`kendall_score` on the labelled rows, averaged over the targets; for classes, the accuracy."""
        if y is None:
            raise ValueError("score needs labels, but y is None.")
        improved = self.predict(X, scores=scores, references=references)
        improved = improved.reshape(len(improved), -1)
        y = in_row_order(as_container(X), scores=scores, y=y)["y"]
        by_class = self.result_.metric == "accuracy" or (improved.shape[1] > 1 and np.ndim(y) == 1)
        names = self.result_.model.columns[0]
        like_scores = improved if names is None else as_table(improved, list(names), labels_of(y, "index"))
        y = _by_predictor_classes(y, self.predictor_, like_scores, by_class)
        task = "classification" if by_class else "ranking"
        labels = check_labels(like_scores, improved, y, None, None, task)
        if by_class:
            labelled = improved[labels[0].rows]
            chosen = labelled.argmax(axis=1) if labelled.shape[1] > 1 else labelled[:, 0] > 0.5
            return float(np.mean(chosen == labels[0].values))
        targets = zip(labels, improved.T, strict=True)
        taus = [kendall_score(own.values, column[own.rows]) for own, column in targets if own.vary]
        return float(np.mean(taus))


def _call_predictor(predictor: Any, rows: Any, columns: Any) -> Outputs:
    if predictor is None:
        raise ValueError("The initial scores are missing. Pass scores=, or give the combiner a predictor=.")
    check_black_box("predictor", predictor)
    return call_in_batches("predictor", predictor, rows, columns, SCORING_METHODS)


def _as_scores(outputs: Outputs, is_pairwise: bool) -> Array:
    values = votes_by_class(outputs.values) if is_pairwise else outputs.values
    return values[:, 0] if values.shape[1] == 1 else values


def _by_predictor_classes(y: Any, predictor: Any, scores: Any, by_class: bool) -> Any:
    """A classifier's own classes in y, as the positions of their score columns."""
    classes = classes_of(predictor)
    if y is None or classes is None or labels_of(scores, "columns") is not None:
        return y
    scores = as_rows("scores", scores)
    width = scores.shape[1]
    is_binary = width == 1 and len(classes) == 2 and (by_class or isinstance(classes[0], str))
    return (
        class_positions(y, classes, scores, "a class of predictor")
        if is_binary or width == len(classes)
        else y
    )


def _own_outputs(references: Any) -> Blocks:
    if references is None:
        return {}
    columns = as_rows("references", references, finite=False)
    require_finite("references", columns, allow_nan=True)
    names = column_labels(references) or range(columns.shape[1])
    outputs: Blocks = {}
    for position, name in enumerate(names):
        if (OWN, "none", name) in outputs:
            raise ValueError(f"references has two columns named {name!r}.")
        outputs[OWN, "none", name] = columns[:, [position]]
    return outputs
