"""PredictorCombiner: the whole job, from black boxes and a few labels to improved scores."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Sequence
from typing import Any, Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import gen_batches

from ._black_box import as_table, call_black_box, check_black_box, classes_of
from ._estimator import replace_fitted_state, rows_like_fitted, rows_to_fit
from ._progress import progress
from ._validation import (
    Array,
    Seed,
    as_generator,
    as_rows,
    column_labels,
    labels_of,
    match_labels,
    require_one_row_order,
)
from .alignment.chart import ChartMap
from .combination.api import check_request, combine
from .combination.class_names import class_positions
from .combination.inputs import check_labels
from .combination.result import CombinationResult
from .metrics import kendall_score
from .references import BATCH_SIZE, ReferenceDomain, check_width, is_unfitted_chart

OWN = "own"  # the domain of references that were computed on the target's own rows

Charts = dict[Hashable, dict[Hashable, Any]]  # by domain, then by chart
Outputs = dict[tuple[Hashable, Hashable, Hashable], Array]  # by (domain, chart, predictor)


class PredictorCombiner(BaseEstimator):
    """Improve a model's scores with black boxes that were made for other data.

    `fit` learns a chart into each domain, calls that domain's predictors on the mapped rows, and passes
    their outputs to `combine`. All score columns share the charts and the calls.

    Parameters
    ----------
    domains : list of ReferenceDomain
    predictor : optional
        The initial model, as a black box on X. It supplies `scores` wherever they are not passed, which
        is what `GridSearchCV` and the like need. If it is a classifier, `y` may hold its `classes_`.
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

    result_: CombinationResult
    charts_: Charts
    domains_: dict[Hashable, ReferenceDomain]
    predictor_: Any
    widths_: dict[tuple[Hashable, Hashable, Hashable], int]
    own_columns_: tuple[Hashable, ...] | None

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
    ) -> Self:
        """Fit to all rows of X, with NaN in `y` where there is no label.

        `references` are other models' scores on these same rows; they need no chart. `task` overrides the
        constructor's. The rest is as in `combine`. pandas rows are put in X's order. If a black box fails,
        the next `fit` on the same data reuses the charts.
        """
        rows, state = rows_to_fit(X)
        if len(rows) == 1:
            raise ValueError("X has 1 sample, but a combination needs at least two rows.")
        domains = by_label(self.domains)
        given = _in_row_order(X, len(rows), scores=scores, references=references, y=y, trained_on=trained_on)
        scores = _initial_scores(self.predictor, given["scores"], rows, state)
        references = given["references"]
        task = self.task if task is None else task
        request: dict[str, Any] = {
            "y": _by_predictor_classes(given["y"], self.predictor, scores, task == "classification"),
            "pairs": pairs,
            "trained_on": given["trained_on"],
            "task": task,
            "method": self.method,
            "settings": self.settings,
            "n_jobs": self.n_jobs,
        }
        check_request(scores, **request)  # before the charts and the calls are paid for
        own = _own_outputs(references)
        seed = _as_seed(self.random_state)
        table = rows if labels_of(X, "columns") is None else X
        charts = self._fit_charts(domains, table, rows.shape[1], seed)
        try:
            outputs = self._evaluate(domains, charts, rows, state) | own
            names, groups = _describe(outputs)
            widths = {key: block.shape[1] for key, block in outputs.items()}
            result = combine(
                scores,
                _side_by_side(outputs),
                X=rows,
                reference_names=names,
                reference_groups=groups,
                random_state=seed,
                n_threads=self.n_threads,
                **request,
            )
        except Exception:
            self._keep_for_retry(charts, table)
            raise
        state |= {
            "result_": result,
            "charts_": charts,
            "domains_": domains,
            "predictor_": self.predictor,
            "widths_": widths,
            "own_columns_": column_labels(references),
        }
        replace_fitted_state(self, state)
        self.__dict__.pop("_spare_charts", None)
        return self

    def fit_predict(self, X: Any, y: Any = None, **arguments: Any) -> Array:
        """`fit`, and return the improved scores of X's rows."""
        return self.fit(X, y, **arguments).result_.scores.copy()

    def predict(self, X: Any, *, scores: Any = None, references: Any = None) -> Array:
        """Improved scores for new rows, with no refit. Pass `references` if the fit had them."""
        rows = rows_like_fitted(self, X)
        given = _in_row_order(X, len(rows), scores=scores, references=references)
        scores = _initial_scores(self.predictor_, given["scores"], rows, self.__dict__)
        names = None if self.own_columns_ is None else list(self.own_columns_)
        own = _own_outputs(match_labels("references", given["references"], "columns", names, "the fit"))
        n_own = sum(domain == OWN for domain, _, _ in self.widths_)
        if len(own) != n_own:
            raise ValueError(f"references has {len(own)} column(s), but the fit had {n_own}.")
        outputs = self._evaluate(self.domains_, self.charts_, rows, self.__dict__)
        for key, block in outputs.items():
            check_width(f"Reference {key[2]!r} of domain {key[0]!r}", block, self.widths_[key])
        return self.result_.predict(scores, _side_by_side(outputs | own), rows, n_threads=self.n_threads)

    def score(self, X: Any, y: Any, *, scores: Any = None, references: Any = None) -> float:
        """`kendall_score` on the labelled rows, averaged over the targets; for classes, the accuracy."""
        if y is None:
            raise ValueError("score needs labels, but y is None.")
        improved = self.predict(X, scores=scores, references=references)
        improved = improved.reshape(len(improved), -1)
        y = _in_row_order(X, len(improved), scores=scores, y=y)["y"]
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

    def __sklearn_clone__(self) -> Self:
        """An unfitted copy that shares the black boxes, since a clone of a fitted one would be unfitted."""
        without_predictor = copy.copy(self)
        without_predictor.predictor = None
        return BaseEstimator.__sklearn_clone__(without_predictor).set_params(predictor=self.predictor)

    def _fit_charts(self, domains: dict[Hashable, ReferenceDomain], X: Any, width: int, seed: int) -> Charts:
        charts = {
            label: domain.candidate_charts(X, width, seed, self.n_threads)
            for label, domain in domains.items()
        }
        spares = getattr(self, "_spare_charts", {})
        digest = self._digest(X) if spares else None
        unfitted = []
        for label, candidates in charts.items():
            for name, chart in candidates.items():
                if spares and is_unfitted_chart(chart):
                    candidates[name] = spares.get((digest, label, name, _recipe(chart)), chart)
                if is_unfitted_chart(candidates[name]):
                    unfitted.append((label, name))
        jobs = [joblib.delayed(charts[label][name].fit)(X) for label, name in unfitted]
        for (label, name), chart in zip(unfitted, self._run("Fitting charts", jobs), strict=True):
            chart.X_reference = domains[label].X  # a worker returns its own copy
            charts[label][name] = chart
        return charts

    def _keep_for_retry(self, charts: Charts, X: Any) -> None:
        digest = self._digest(X)
        self._spare_charts = {
            (digest, label, name, _recipe(chart)): chart
            for label, candidates in charts.items()
            for name, chart in candidates.items()
            if isinstance(chart, ChartMap)
        }

    def _digest(self, X: Any) -> str:
        seed = self.random_state if isinstance(self.random_state, int | np.integer) else None
        return joblib.hash((X, seed))

    def _evaluate(
        self, domains: dict[Hashable, ReferenceDomain], charts: Charts, rows: Array, state: dict[str, Any]
    ) -> Outputs:
        columns = _columns_of(state)
        jobs = [
            joblib.delayed(domains[label].evaluate)(label, charts[label], rows, columns) for label in domains
        ]
        return {
            (label, chart, name): block
            for label, outputs in zip(domains, self._run("Calling references", jobs), strict=True)
            for (chart, name), block in outputs.items()
        }

    def _run(self, description: str, jobs: list[Any]) -> list[Any]:
        results = []
        with progress(description, len(jobs)) as bar:
            for result in joblib.Parallel(self.n_jobs, return_as="generator")(jobs):
                results.append(result)
                bar.update()
        return results


def by_label(domains: Any) -> dict[Hashable, ReferenceDomain]:
    """The domains by their names, or their positions where they have none."""
    domains = [domains] if isinstance(domains, ReferenceDomain) else domains
    if not isinstance(domains, list | tuple) or not all(
        isinstance(each, ReferenceDomain) for each in domains
    ):
        raise TypeError("domains must be a list of ReferenceDomain objects.")
    labelled = {position if each.name is None else each.name: each for position, each in enumerate(domains)}
    if len(labelled) < len(domains) or OWN in labelled:
        raise ValueError(f"domains need distinct names, and {OWN!r} stands for the references= argument.")
    return labelled


def _as_seed(random_state: Seed) -> int:
    """One number that seeds every chart, in this process or another."""
    drawn = as_generator(random_state).integers(2**31)
    return int(random_state if isinstance(random_state, int | np.integer) else drawn)


def _recipe(chart: ChartMap) -> str:
    return joblib.hash(chart.get_params(deep=False) | {"random_state": None, "n_threads": None})


def _columns_of(state: dict[str, Any]) -> Any:
    return state.get("feature_names_in_", state.get("column_labels_"))


def _in_row_order(X: Any, n_rows: int, **arguments: Any) -> dict[str, Any]:
    """The arguments, each with X's rows in X's order. If X has no labels, those of `scores` decide."""
    owner, index = "X", labels_of(X, "index")
    if index is None:
        owner, index = "scores", labels_of(arguments["scores"], "index")
    if index is None:
        require_one_row_order("X", **arguments)
    for name, value in arguments.items():
        n_given = len(value) if isinstance(value, list | tuple) else (*getattr(value, "shape", ()), n_rows)[0]
        if n_given != n_rows:
            hint = " Put NaN where a row has no label." if name == "y" else ""
            raise ValueError(f"{name} has {n_given} rows, but X has {n_rows}.{hint}")
        arguments[name] = match_labels(name, value, "index", index, owner)
    return arguments


def _initial_scores(predictor: Any, scores: Any, rows: Array, state: dict[str, Any]) -> Any:
    if scores is not None:
        return scores
    if predictor is None:
        raise ValueError("The initial scores are missing. Pass scores=, or give the combiner a predictor=.")
    check_black_box("predictor", predictor)
    batches = gen_batches(len(rows), BATCH_SIZE)
    outputs = np.vstack(
        [call_black_box("predictor", predictor, rows[each], _columns_of(state)) for each in batches]
    )
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs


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


def _own_outputs(references: Any) -> Outputs:
    if references is None:
        return {}
    columns = as_rows("references", references)
    names = column_labels(references) or range(columns.shape[1])
    outputs: Outputs = {}
    for position, name in enumerate(names):
        if (OWN, "none", name) in outputs:
            raise ValueError(f"references has two columns named {name!r}.")
        outputs[OWN, "none", name] = columns[:, [position]]
    return outputs


def _describe(outputs: Outputs) -> tuple[list[Hashable], list[tuple[Hashable, Hashable]]]:
    """Each column's (domain, name, column), and its (domain, chart)."""
    keys = [(*key, column) for key, block in outputs.items() for column in range(block.shape[1])]
    return [(domain, name, column) for domain, _, name, column in keys], [key[:2] for key in keys]


def _side_by_side(outputs: Outputs) -> Array | None:
    return np.hstack(list(outputs.values())) if outputs else None
