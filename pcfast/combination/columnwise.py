"""The paper's methods behind `combine`: one fit a score column, on one chart a domain."""

from __future__ import annotations

import inspect
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeCV

from .._inputs.checks import Array, require_finite
from .._runtime.threads import map_jobs
from .diffusion import fit_diffusion
from .inputs import Rows
from .joint import fit_joint
from .joint_tuning import ScoreModel
from .labels import Labels
from .scaling import Scaler

FITS: dict[str, Any] = {"joint": fit_joint, "diffusion": fit_diffusion}
_NOT_SETTINGS = ("scores", "references", "y", "pairs", "n_threads")


@dataclass(frozen=True)
class ColumnwiseModel:
    """A model for each score column, and the columns of the references that it reads."""

    models: tuple[ScoreModel, ...]
    chosen: tuple[Array, ...]

    def predict(self, rows: Rows, n_threads: int) -> Array:
        _refuse_gaps(rows)
        return np.column_stack(
            [
                model.predict(rows.scores[:, column], _references(rows, column, chosen), n_threads=n_threads)
                for column, (model, chosen) in enumerate(zip(self.models, self.chosen, strict=True))
            ]
        )


def _refuse_gaps(rows: Rows) -> None:
    if rows.references.size:
        require_finite("references", rows.references)


def _references(rows: Rows, column: int, chosen: Array) -> Array:
    """The chosen references, then the other score columns."""
    references = rows.references if len(chosen) == rows.references.shape[1] else rows.references[:, chosen]
    return (
        references
        if rows.scores.shape[1] == 1
        else np.hstack([references, np.delete(rows.scores, column, 1)])
    )


def check_settings(method: str, settings: Mapping[str, Any]) -> None:
    known = [name for name in inspect.signature(FITS[method]).parameters if name not in _NOT_SETTINGS]
    if unknown := [name for name in settings if name not in known]:
        raise ValueError(f"settings holds {unknown[0]!r}, but method={method!r} takes {', '.join(known)}.")


def fit_columnwise(
    method: str,
    rows: Rows,
    labels: Sequence[Labels],
    groups: Mapping[tuple[Hashable, Hashable], Array],
    settings: Mapping[str, Any],
    n_threads: int | None,
    n_jobs: int | None,
) -> tuple[ColumnwiseModel, Array, Array]:
    """The model, and each column's relevances and three gains. `labels` has one entry a column, or none."""
    n_scores, n_references, _ = rows.widths
    _refuse_gaps(rows)
    if n_scores + n_references == 1:
        raise ValueError(f"method={method!r} needs references, or several columns of scores.")
    jobs = [
        partial(_fit_column, method, rows, column, own, groups, settings, n_threads)
        for column, own in enumerate(labels or [None] * n_scores)
    ]
    models, chosen, relevance, gains = zip(*map_jobs(jobs, n_jobs), strict=True)
    return ColumnwiseModel(models, chosen), np.array(relevance), np.array(gains)


def _fit_column(
    method: str,
    rows: Rows,
    column: int,
    labels: Labels | None,
    groups: Mapping[tuple[Hashable, Hashable], Array],
    settings: Mapping[str, Any],
    n_threads: int | None,
) -> tuple[ScoreModel, Array, Array, tuple[float, float, float]]:
    given: dict[str, Any] = {}
    if labels is not None:
        labels = labels.untrained()
        if not labels.vary:
            raise ValueError(
                f"method={method!r} needs two different labels outside trained_on for score column {column}."
            )
        y = np.full(len(rows), np.nan)
        y[labels.rows] = labels.values
        given = {"y": y} if labels.pairs is None else {"pairs": labels.pairs}
    chosen = _choose_charts(rows, column, labels, groups)
    references = _references(rows, column, chosen)
    fit = FITS[method](rows.scores[:, column], references, **given, **settings, n_threads=n_threads)
    relevance = np.zeros(rows.references.shape[1])
    relevance[chosen] = fit.relevance[: len(chosen)] / (fit.relevance[: len(chosen)].sum() or 1)
    return fit.model, chosen, relevance, (fit.gain, fit.gain_stderr, fit.gain)


def _choose_charts(
    rows: Rows, column: int, labels: Labels | None, groups: Mapping[tuple[Hashable, Hashable], Array]
) -> Array:
    """The columns of each domain's chart that best predicts held-out labels, or else of its first."""

    def error(columns: Array) -> float:
        if labels is None:
            return 0.0
        design = np.column_stack(
            [rows.scores[labels.rows, column], rows.references[np.ix_(labels.rows, columns)]]
        )
        design = Scaler.fit(design)(design)
        design[:, 1:] /= np.sqrt(len(columns))
        return -float(RidgeCV(np.logspace(-2, 3, 11)).fit(design, labels.values).best_score_)

    charts: dict[Hashable, list[Array]] = {}
    for (domain, _), columns in groups.items():
        charts.setdefault(domain, []).append(columns)
    best = [min(options, key=error) if len(options) > 1 else options[0] for options in charts.values()]
    return np.sort(np.concatenate([np.zeros(0, dtype=np.intp), *best]))
