"""The default combination beside its peers, on every task.

A fit's gain is the percent by which the squared error (the Brier score for classes) falls on test rows.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pandas as pd

import pcfast
from pcfast._inputs.checks import Array

from .data import Study
from .experiments import Results
from .peers import peer_predictions
from .tasks import FAMILIES, Task, model_names, model_task, table_names, table_tasks

Method = Callable[[Task, Array], dict[str, Array]]
Fit = tuple[str, str, int, str, float]

N_SEEDS = 3
HARM = 5.0  # a fit is harmed if its error rises by more, in percent
# No setting of the default method was chosen on these sets.
HELD_OUT = (
    *("abalone", "cpu_activity", "power_plant", "bank", "phoneme", "splice"),
    *("sentiment_nyt", "intent_clinc_banking"),
)


def set_names(study: Study) -> list[str]:
    return table_names(study.data) + model_names(study.data)


def tasks_of(study: Study, name: str, seed: int) -> Iterable[Task]:
    if name not in table_names(study.data):
        return [model_task(study.data, name)]
    return study.cached(f"tasks/{name}-{seed}", partial(table_tasks, study.data, name, seed)).values()


def default_predictions(task: Task, labelled: Array) -> dict[str, Array]:
    if not np.ptp(task.y[labelled]):  # nothing tells such rows apart
        return {"pcfast": task.initial(labelled)}
    y = np.full(len(task.y), np.nan)
    y[labelled] = task.y[labelled]
    scores, kind = (task.scores, "classification") if task.has_classes else (task.scores[:, 0], "regression")
    result = pcfast.combine(scores, task.references, y=y, X=task.X, task=kind)
    return {"pcfast": result.scores.reshape(task.scores.shape)}


def measure_set(study: Study, method: Method, name: str, seed: int) -> list[Fit]:
    """Smaller sets of labels nest in larger ones, and all share the test rows."""
    fits = []
    for task in tasks_of(study, name, seed):
        order = np.random.default_rng(seed).permutation(len(task.y))
        pool, test = np.split(order, [max(study.label_counts)])
        for n_labels in study.label_counts:
            with warnings.catch_warnings(action="ignore"):  # of peers that stop before they converge
                found = method(task, pool[:n_labels])
            before = np.square(task.initial(pool[:n_labels]) - task.goal)[test].sum()
            for label, predictions in found.items():
                after = np.square(predictions - task.goal)[test].sum()
                fits.append((name, task.family, n_labels, label, 100 * (1 - after / before)))
    return fits


def as_frame(batches: Iterable[list[Fit]]) -> pd.DataFrame:
    fits = [fit for batch in batches for fit in batch]
    return pd.DataFrame(fits, columns=["name", "family", "labels", "method", "gain"]).astype({"gain": float})


def all_fits(results: Results) -> pd.DataFrame:
    """One row a fit. The peers are cached in a group of their own, since no change to pcfast moves them."""
    study, batches = results.study, []
    for group, method in (("peers", peer_predictions), ("auto", default_predictions)):
        jobs = {
            f"results/{group}/comparison/{name}-{seed}": partial(measure_set, study, method, name, seed)
            for seed in results.seeds[:N_SEEDS]
            for name in set_names(study)
        }
        batches += results.gather(group, f"comparison, {group}", jobs)
    return as_frame(batches)


def family_means(fits: pd.DataFrame) -> pd.Series:
    return fits.groupby("family")["gain"].mean().reindex(FAMILIES)


def mean_gain(fits: pd.DataFrame) -> float:
    """Each family counts as much, however many tasks it has."""
    return family_means(fits).mean()


def percent_harmed(fits: pd.DataFrame) -> float:
    return 100 * (fits["gain"] < -HARM).mean()
