"""The default combination with one part removed at a time, on one seed and without the held-out sets."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from unittest.mock import patch
from urllib.parse import quote

import numpy as np
import pandas as pd

from pcfast._inputs.checks import Array
from pcfast._steps import Step, step
from pcfast.combination.auto import assessment, models, opinions, target
from pcfast.combination.auto.batch import Batch
from pcfast.combination.auto.problem import Problem, with_features, with_references
from pcfast.combination.auto.process import KernelTerm, Regression

from .comparison import HELD_OUT, as_frame, default_predictions, measure_set, set_names
from .data import AMAZON
from .experiments import Experiment, Results, measure

T = TypeVar("T")


def _no_model(*_: Any, **__: Any) -> None:
    return None


def _no_step(pool: Batch, _: Step, scores: Step, *__: Any) -> Step:
    return step("affine", scores, scale=0.0)


def _no_blocks(names: Any, values: Array, n_classes: int) -> Array:
    return np.zeros((0, n_classes), np.intp)


def _equal_importance(pool: Batch, features: Step, scores: Step) -> Array:
    return np.ones(features.width)


def _equal_weights(data: Regression, predictions: Array, *_: Any) -> Array:
    return np.full((1 + len(data.folds.held_out), len(predictions)), 1 / len(predictions))


def _edited(edit: Callable[[Problem], Problem]) -> AbstractContextManager[Any]:
    """Passes each problem that the models are given through `edit`."""
    return patch.multiple(
        target,
        with_features=lambda *given: edit(with_features(*given)),
        with_references=lambda *given: edit(with_references(*given)),
    )


def _without(**fields: None) -> AbstractContextManager[Any]:
    return _edited(lambda problem: replace(problem, **fields))


def _without_kernels(ending: str) -> AbstractContextManager[Any]:
    def rest(kernels: dict[str, KernelTerm]) -> dict[str, KernelTerm]:
        return {name: kernel for name, kernel in kernels.items() if not name.endswith(ending)}

    return _edited(
        lambda old: replace(
            old, residual_kernels=rest(old.residual_kernels), level_kernels=rest(old.level_kernels)
        )
    )


BASELINE = "everything"
# Each is entered many times, as `unittest.mock.patch` and `patch.multiple` allow. The cache knows its label.
VARIANTS: dict[str, AbstractContextManager[Any]] = {
    BASELINE: nullcontext(),
    "without the second opinion": patch.object(models, "second_opinion", _no_model),
    "without the residual process": patch.object(models, "residual_process", _no_model),
    "without the relevance process": patch.object(models, "relevance_process", _no_model),
    "without the feature process": patch.object(models, "feature_process", _no_model),
    "without the level process": patch.object(models, "level_process", _no_model),
    "without smoothing": patch.object(opinions, "towards_smoothed", _no_step),
    "without the consensus": patch.object(opinions, "towards_consensus", _no_step),
    "without feature importance": patch.object(opinions, "feature_importance", _equal_importance),
    "without the additive kernel": _without_kernels("additive"),
    "without the references' kernels": _without_kernels("references"),
    "without the angles": _without_kernels("angles"),
    "without the graphs": _without_kernels("graph"),
    "without the kernel on ranks and score": _without(ranks_and_score=None),
    "without reading references as classifiers": patch.object(assessment, "class_blocks", _no_blocks),
    "without the single reference": _without(rivals=None),
    "without matching references to levels": _without(detectors=None),
    "equal weights, without evidence": patch.object(target, "weigh", _equal_weights),
}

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
