"""One experiment: a method, its references and its labels, measured on the test rows of each split."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection
from dataclasses import astuple, dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics import root_mean_squared_error
from tqdm import tqdm

import pcfast
from pcfast._inputs.checks import Array
from pcfast.combination.diffusion import fit_diffusion
from pcfast.combination.joint import fit_joint
from pcfast.combination.relevance import fit_relevance

from . import baselines
from .data import REGRESSION_SETS, Split, Study, initial_predictor
from .references import CANDIDATE_CHARTS, domain_outputs, references_for, single_domain

T = TypeVar("T")
Measures = dict[str, Array]
GROUPS = ("paper", "neural", "peers", "auto", "ablation")


@dataclass(frozen=True)
class Experiment:
    """`training_labels` is "hidden", "declared" (in y, with `trained_on`) or "undeclared" (in y, without)."""

    dataset: str
    method: str
    source: str = "unrelated"
    chart: str = "default"
    n_labels: int = 100
    with_X: bool = True
    initial: str = "svm"
    training_labels: str = "hidden"

    @property
    def group(self) -> str:
        if self.method == "auto":
            return "auto"
        return "neural" if self.initial == "neural" or self.chart == "translation" else "paper"

    def key(self, seed: int) -> str:
        return f"results/{self.group}/{'-'.join(map(str, astuple(self)))}-{seed}"


def measure(study: Study, experiment: Experiment, seed: int, n_targets: int | None = None) -> Measures:
    """One value a target, or for the first `n_targets`, of each measure. τ and its gains are times 100."""
    data = study.dataset(experiment.dataset)
    split = study.split(data.name, seed, experiment.n_labels)
    scores = _initial_scores(study, experiment, seed)
    rows = []
    for target, truth in enumerate(data.Y.T[:n_targets]):
        y = split.visible(truth)
        if experiment.training_labels != "hidden":
            y[split.train] = truth[split.train]
        initial = scores[:, target]
        # A handful of labels can all tie. Every method refuses those, and the user keeps the initial scores.
        ordered = np.nanmax(y) > np.nanmin(y)
        improved, estimates = (
            _run(study, experiment, seed, split, scores, target, y) if ordered else (initial, {})
        )
        before, after = (_tau(truth, s, split.test) for s in (initial, improved))
        errors = [root_mean_squared_error(truth[split.test], s[split.test]) for s in (initial, improved)]
        row = {"before": before, "gain": after - before}
        row["labelled_gain"] = _tau(truth, improved, split.labelled) - _tau(truth, initial, split.labelled)
        row |= {name: 100 * estimates.get(name, np.nan) for name in ("estimate", "stderr", "from_references")}
        rows.append(row | {"rmse_change": 100 * (errors[1] / errors[0] - 1)})
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _tau(truth: Array, scores: Array, rows: Array) -> float:
    return 100 * pcfast.kendall_score(truth[rows], scores[rows]) if len(set(truth[rows])) > 1 else np.nan


def _initial_scores(study: Study, experiment: Experiment, seed: int) -> Array:
    if experiment.initial == "svm":
        return study.initial_scores(experiment.dataset, seed)
    from .neural import neural_scores  # needs PyTorch

    data, rows = study.dataset(experiment.dataset), study.split(experiment.dataset, seed).train
    return study.cached(
        f"initial/{data.name}-neural-{seed}",
        lambda: np.column_stack([neural_scores(data.X, rows, y) for y in data.Y[rows].T]),
    )


def _run(
    study: Study, experiment: Experiment, seed: int, split: Split, scores: Array, target: int, y: Array
) -> tuple[Array, dict[str, float]]:
    """The improved scores, and what the method itself estimates that it gained."""
    data, method, initial = study.dataset(experiment.dataset), experiment.method, scores[:, target]
    if method == "auto":
        return _run_auto(study, experiment, split, scores, target, y)
    if method == "retrained":
        rows = np.concatenate([split.train, split.labelled])
        return initial_predictor(data.name).fit(data.X[rows], data.Y[rows, target]).predict(data.X), {}
    if method == "param":
        weights = pcfast.RankSVM().fit(data.X[split.train], data.Y[split.train, target]).coef_
        theirs = _linear_weights(study, single_domain(data.name, experiment.source))
        return baselines.parametric(data.X, weights, theirs, y), {}
    references = references_for(study, data.name, experiment.source, experiment.chart, scores, target)
    if method == "mtl":
        return baselines.multi_task(initial, references, y), {}
    if method == "diffusion":
        fit = fit_diffusion(initial, references, y=y)
    else:
        # Σ depends on no label, so experiments that differ only in their labels share it.
        entropy = {"entropy_weight": 0} if method == "joint-2020" else {}
        tuning = {"caution": 0} if method == "joint-plain" else {}
        parts = (data.name, *entropy, experiment.source, experiment.chart, experiment.initial, seed, target)
        relevance = study.cached(
            f"relevance/{'-'.join(map(str, parts))}", lambda: fit_relevance(initial, references, **entropy)
        )
        fit = fit_joint(initial, references, y=y, relevance=relevance, **tuning)
    return fit.scores, {"estimate": fit.gain, "stderr": fit.gain_stderr}


def _run_auto(
    study: Study, experiment: Experiment, split: Split, scores: Array, target: int, y: Array
) -> tuple[Array, dict[str, float]]:
    data, options = study.dataset(experiment.dataset), {}
    domain = single_domain(data.name, experiment.source)
    if domain and study.dataset(domain).X.shape[1] == data.X.shape[1]:  # as PredictorCombiner does
        outputs = [domain_outputs(study, data.name, domain, chart) for chart in CANDIDATE_CHARTS]
        references, columns = np.hstack(outputs), range(outputs[0].shape[1])
        options["reference_names"] = [column for _ in CANDIDATE_CHARTS for column in columns]
        options["reference_groups"] = [
            (domain, chart) for chart in CANDIDATE_CHARTS.values() for _ in columns
        ]
    else:
        references = references_for(study, data.name, experiment.source, experiment.chart, scores, target)
    if data.name in REGRESSION_SETS:
        options["task"] = "regression"
    if experiment.training_labels == "declared":
        options["trained_on"] = np.isin(np.arange(len(y)), split.train)
    result = pcfast.combine(
        scores[:, target], references, y=y, X=data.X if experiment.with_X else None, **options
    )
    estimates = {"estimate": result.gain, "stderr": result.gain_stderr}
    return result.scores, estimates | {"from_references": result.gain_from_references}


def _linear_weights(study: Study, name: str) -> Array:
    data = study.dataset(name)
    return study.cached(
        f"predictors/{name}-linear",
        lambda: np.column_stack([pcfast.RankSVM().fit(data.X, y).coef_ for y in data.Y.T]),
    )


class Results:
    """Measures as splits × targets. Experiments of the `compute` groups run when first asked for.

    Those of the `redo` groups run even if they are cached. Any other that is not cached gives NaN.
    """

    def __init__(
        self,
        study: Study,
        seeds: range,
        compute: Collection[str],
        redo: Collection[str] = (),
        n_jobs: int = 1,
    ) -> None:
        self.study, self.seeds, self.compute, self.redo = study, seeds, {*compute, *redo}, redo
        self.n_jobs = n_jobs
        self._redone: set[str] = set()
        self._known: dict[Experiment, list[Measures]] = {}

    def __call__(self, experiment: Experiment, name: str = "gain") -> Array:
        if experiment not in self._known:
            self._known[experiment] = self._measures(experiment)
        if not self._known[experiment]:
            return np.full((len(self.seeds), self.study.dataset(experiment.dataset).Y.shape[1]), np.nan)
        return np.array([measures[name] for measures in self._known[experiment]])

    def on_first(self, n_splits: int) -> Results:
        """The same results, on fewer splits."""
        fewer = copy.copy(self)
        fewer.seeds, fewer._known = self.seeds[:n_splits], {}
        return fewer

    def _measures(self, experiment: Experiment) -> list[Measures]:
        jobs = {experiment.key(seed): partial(measure, self.study, experiment, seed) for seed in self.seeds}
        return self.gather(experiment.group, " ".join(map(str, astuple(experiment))), jobs)

    def gather(self, group: str, title: str, jobs: dict[str, Callable[[], T]]) -> list[T]:
        """What the jobs return, each cached under its key. Empty if one is neither cached nor to be run."""
        stale = jobs.keys() - self._redone if group in self.redo else ()
        due = [key for key in jobs if key in stale or not self.study.is_cached(key)]
        if due and group not in self.compute:
            return []
        if due:
            calls = (delayed(self.study.cached)(key, jobs[key], refresh=True) for key in due)
            list(tqdm(Parallel(self.n_jobs, return_as="generator")(calls), title, len(due), mininterval=5))
            self._redone.update(due)
        return [self.study.cached(key, job) for key, job in jobs.items()]
