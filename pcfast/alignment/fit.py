"""The flow of a fit: take a start, descend from it, and try the radial problem if that chart is poor."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .descent import ChartFit, descend
from .inputs import HSIC_WEIGHT, ChartSettings, Sides
from .maps.columns import ColumnMatch, column_factors
from .maps.radial import RadialChart
from .problems import PROBLEMS
from .problems.radial import RadialProblem
from .quality import GOOD_COST, SAMPLING_MMD2, Quality, cost, hsic_on_more_rows, judge
from .samples.scaled import ChartData
from .samples.selection import JUDGED_ROWS, SelectedRows
from .starts import choose_start, start_chart

_FEWEST_RADIAL_ROWS, _FEWEST_RADIAL_JUDGED = 24, 4
_MOST_RADIAL_VALUES = 1 << 23  # in both samples; a second try would more than double the longest fits


def fit_chart(
    rows: SelectedRows, settings: ChartSettings, *, max_iter: int, early_stopping: bool
) -> dict[str, Any]:
    """A ChartMap's fitted attributes, but for those that describe X's columns."""
    data = ChartData.of(rows.fitted, rows.partners, settings)
    return fitted_state(*_best_fit(data, rows, max_iter, early_stopping), data)


def fit_matched_chart(
    rows: SelectedRows, settings: ChartSettings, *, max_iter: int, early_stopping: bool
) -> dict[str, Any]:
    """The same between standardised columns, with each output column then matched to the sample's."""
    factors = Sides(*map(column_factors, rows.fitted))
    if isinstance(settings.landmarks, Sides):
        settings = replace(settings, landmarks=settings.landmarks.times(factors))
    fitted, judged, partners = (each.times(factors) for each in (rows.fitted, rows.judged, rows.partners))
    data = ChartData.of(fitted, partners, settings)
    fit, start = _best_fit(data, rows._replace(judged=judged), max_iter, early_stopping)

    read = np.vstack([judged.target, fitted.target]) if rows.is_held_out else fitted.target
    match = ColumnMatch.fit(factors.target, fit.chart(read, settings.n_threads), rows.reference_sample)
    quality = judge(lambda *given: match(fit.chart(*given)) * factors.reference, data, judged)
    return fitted_state(fit._replace(quality=quality), start, data) | {"column_match_": match}


def fitted_state(fit: ChartFit, start: str, data: ChartData) -> dict[str, Any]:
    """The attributes of a ChartMap that holds `fit`."""
    chart = fit.chart
    if isinstance(chart, RadialChart):
        start = "radial"
    elif start == "identity" and chart.correction is None:  # leave out the centring, and so its rounding
        chart = replace(chart, center=np.zeros_like(chart.center), offset=np.zeros_like(chart.offset))
    energy, mmd2, hsic = np.array(fit.history).T.copy()
    return {
        "chart_": chart,
        "column_match_": None,
        "start_": start,
        "mmd2_": fit.quality.mmd2,
        "hsic_": fit.quality.hsic,
        "history_": {"iteration": np.arange(len(energy)), "energy": energy, "mmd2": mmd2, "hsic": hsic},
        "n_iter_": len(energy) - 1,
        "gamma_": data.target.gamma,
        "reference_gamma_": data.reference.gamma,
    }


def _best_fit(
    data: ChartData, rows: SelectedRows, max_iter: int, early_stopping: bool
) -> tuple[ChartFit, str]:
    """The best fit by the judged rows, and the name of its start."""
    settings, judged = data.settings, rows.judged
    name = choose_start(data, judged) if settings.start == "auto" else settings.start
    start = start_chart(name, data)
    if not max_iter and name != "random":
        quality = judge(start, data, judged)
        return ChartFit(start, quality, [(np.nan, *quality)]), name
    problem = PROBLEMS[settings.objective](data, start)
    fits = [descend(problem, judged, max_iter=max_iter, early_stopping=early_stopping)]
    # Matched moments keep the columns' meaning, which a radial chart would lose.
    if name == "axes" and _may_try_radial(data, rows) and _misses_the_bar(fits[0], data, judged):
        # It has few parameters, so stopping by a few noisy rows would do more harm than overfitting.
        has_enough = len(judged.target) == JUDGED_ROWS
        fits.append(descend(RadialProblem(data), judged, max_iter=max_iter, early_stopping=has_enough))
        fits.sort(key=lambda fit: cost(_expected_quality(fit, data, judged)))
    return fits[0], name


def _may_try_radial(data: ChartData, rows: SelectedRows) -> bool:
    settings, ours, theirs = data.settings, data.target.rows, data.reference.rows
    options = settings.start, settings.objective, settings.hsic, settings.hsic_weight
    return (
        options == ("auto", "sampled", "normalized", HSIC_WEIGHT)
        and not len(data.partners.target)
        and rows.is_held_out
        and len(rows.judged.target) >= _FEWEST_RADIAL_JUDGED
        and len(ours) >= _FEWEST_RADIAL_ROWS
        and ours.size + theirs.size <= _MOST_RADIAL_VALUES
    )


def _misses_the_bar(fit: ChartFit, data: ChartData, judged: Sides) -> bool:
    mmd2 = fit.quality.mmd2 + (SAMPLING_MMD2 if len(judged.target) == JUDGED_ROWS else 0.0)
    hsic = min(fit.quality.hsic, _expected_quality(fit, data, judged).hsic)
    return max(mmd2, HSIC_WEIGHT * (1 - hsic)) > GOOD_COST


def _expected_quality(fit: ChartFit, data: ChartData, judged: Sides) -> Quality:
    """The fit's quality, had it been judged on the full number of rows."""
    rows, gammas, n_threads = (
        judged.target,
        (data.target.gamma, data.reference.gamma),
        data.settings.n_threads,
    )
    if len(rows) == JUDGED_ROWS:
        return fit.quality
    hsic = hsic_on_more_rows(rows, fit.chart(rows, n_threads), gammas, JUDGED_ROWS, n_threads)
    return fit.quality._replace(hsic=hsic)
