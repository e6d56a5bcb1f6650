"""Fitting the charts of all of an estimator's domains, and calling their predictors, on joblib's workers."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import Any

import joblib

from .._inputs.checks import Array
from .._runtime.progress import progress
from .._runtime.threads import map_jobs
from ..alignment.chart import ChartMap
from ..references.domain import ReferenceDomain, TargetRows, is_unfitted_chart

OWN = "own"  # the domain of references that were computed on the target's own rows

Domains = dict[Hashable, ReferenceDomain]
Charts = dict[Hashable, dict[Hashable, Any]]  # by domain, then by chart
Blocks = dict[tuple[Hashable, Hashable, Hashable], Array]  # outputs by (domain, chart, predictor)
Spares = dict[Hashable, ChartMap]


def by_label(domains: Any) -> Domains:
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


def fit_charts(
    domains: Domains, X: Any, spares: Spares, seed: int, n_threads: int | None, n_jobs: int | None
) -> Charts:
    """Each domain's charts for the numeric matrix X. `spares` are those of a failed fit to the same X."""
    charts = {
        label: domain.candidate_charts(X, X.shape[1], seed, n_threads) for label, domain in domains.items()
    }
    unfitted = []
    for label, candidates in charts.items():
        for name, chart in candidates.items():
            if spares and is_unfitted_chart(chart):
                candidates[name] = spares.get((label, name, _recipe(chart)), chart)
            if is_unfitted_chart(candidates[name]):
                unfitted.append((label, name))
    jobs = [partial(charts[label][name].fit, X) for label, name in unfitted]
    for (label, name), chart in zip(unfitted, _run("Fitting charts", jobs, n_jobs), strict=True):
        chart.X_reference = domains[label].X  # a worker returns its own copy
        charts[label][name] = chart
    return charts


def as_spares(charts: Charts) -> Spares:
    """Fitted charts, in the form in which `fit_charts` takes them up again."""
    return {
        (label, name, _recipe(chart)): chart
        for label, candidates in charts.items()
        for name, chart in candidates.items()
        if isinstance(chart, ChartMap)
    }


def call_domains(domains: Domains, charts: Charts, rows: TargetRows, n_jobs: int | None) -> Blocks:
    """The outputs of every predictor under each chart of its domain."""
    jobs = [partial(domain.evaluate, label, charts[label], *rows) for label, domain in domains.items()]
    return {
        (label, chart, name): block
        for label, outputs in zip(domains, _run("Calling references", jobs, n_jobs), strict=True)
        for (chart, name), block in outputs.items()
    }


def _recipe(chart: ChartMap) -> str:
    return joblib.hash(chart.get_params(deep=False) | {"random_state": None, "n_threads": None})


def _run(description: str, jobs: list[Any], n_jobs: int | None) -> list[Any]:
    results = []
    with progress(description, len(jobs)) as bar:
        for result in map_jobs(jobs, n_jobs):
            results.append(result)
            bar.update()
    return results
