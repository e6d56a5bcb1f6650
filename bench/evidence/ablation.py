"""The default combination with one part removed at a time, on one seed and without the held-out sets."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import numpy as np
import pandas as pd

from .comparison import HELD_OUT, as_frame, default_predictions, measure_set, set_names
from .data import AMAZON
from .experiments import Experiment, Results, measure

T = TypeVar("T")

BASELINE = "everything"
# Each is entered many times, as `unittest.mock.patch` and `patch.multiple` allow. The cache knows its label.
VARIANTS: dict[str, AbstractContextManager[Any]] = {BASELINE: nullcontext()}

PAPER_SAMPLE = {
    "PubFig, siblings": Experiment("pubfig", "auto", "siblings"),
    "OSR, unrelated": Experiment("osr", "auto", "unrelated"),
    "Amazon, Caltech": Experiment(AMAZON, "auto", "caltech"),
}
N_ATTRIBUTES = N_SPLITS = 3


def variant_fits(results: Results, label: str) -> pd.DataFrame:
    study, seed = results.study, results.seeds[0]
    jobs = {
        f"{name}-{seed}": partial(measure_set, study, default_predictions, name, seed)
        for name in set_names(study)
        if name not in HELD_OUT
    }
    return as_frame(_gather(results, label, jobs))


def variant_tau(results: Results, label: str, experiment: Experiment) -> float:
    """The mean gain in τ × 100 on a set's first attributes and splits."""
    jobs = {
        f"{experiment.dataset}-{seed}": partial(measure, results.study, experiment, seed, N_ATTRIBUTES)
        for seed in results.seeds[:N_SPLITS]
    }
    return np.mean([measures["gain"] for measures in _gather(results, label, jobs)] or np.nan)


def _gather(results: Results, label: str, jobs: dict[str, Callable[[], T]]) -> list[T]:
    folder = f"results/ablation/{quote(label, safe='')}"
    patched = {f"{folder}/{key}": partial(_under_variant, label, job) for key, job in jobs.items()}
    return results.gather("ablation", f"ablation, {label}", patched)


def _under_variant(label: str, job: Callable[[], T]) -> T:
    with VARIANTS[label]:  # in the process that does the work
        return job()
