"""Pictures of a fitted chart or combination. Each function draws on `ax`, or a new one, and returns it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted

from ._inputs.checks import Array, as_rows, as_vector
from ._inputs.fitted import rows_like_fitted
from ._inputs.matching import labels_of, match_labels
from ._inputs.options import Seed, as_generator, check_count
from ._runtime.extras import needs_extra
from .alignment.chart import ChartMap
from .alignment.maps.columns import column_factors
from .combination.result import CombinationResult
from .estimators.base import BaseCombiner
from .estimators.domains import OWN

with needs_extra("plot"):
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator

__all__ = ["before_after", "convergence", "gains", "mapped_rows", "relevances"]

_GREY = "0.7"
_LONGEST_NAME = 40


def mapped_rows(
    chart: ChartMap,
    X: Any,
    *,
    values: Any = None,
    max_rows: int = 2000,
    random_state: Seed = 0,
    ax: Axes | None = None,
) -> Axes:
    """X's rows, as `chart` maps them, over the reference sample, on that sample's two principal axes.

    `values`, one number a row of X, colours the points. At most `max_rows` random rows of each side are
    drawn. A reference with one feature gives two histograms.
    """
    rows, rng = rows_like_fitted(_as_chart(chart), X), as_generator(random_state)
    reference, max_rows = (
        as_rows("X_reference", chart.X_reference),
        check_count("max_rows", max_rows, minimum=2),
    )
    shown = rng.permutation(len(rows))[:max_rows]
    colours: dict[str, Any] = {"color": "C0"}
    if values is not None:
        values = match_labels("values", values, "index", labels_of(X, "index"), "X")
        colours = {"c": as_vector("values", values, length=len(rows))[shown]}
    reference = reference[rng.permutation(len(reference))[:max_rows]].astype(np.float64)
    mapped, ax = np.asarray(chart.transform(rows[shown])), _or_new(ax)
    if reference.shape[1] == 1:
        bins = np.histogram_bin_edges(np.vstack([reference, mapped]), 30).tolist()
        ax.hist(reference, bins, density=True, color=_GREY, label="reference sample")
        ax.hist(mapped, bins, density=True, histtype="step", color="C0", linewidth=2, label="mapped rows")
        ax.set(xlabel="the reference's feature", ylabel="density")
    else:
        if chart.column_match_ is not None:  # or the column with the largest units would be all that shows
            factors = column_factors(reference)
            reference, mapped = reference * factors, mapped * factors
        centre = reference.mean(0)
        axes = randomized_svd(reference - centre, 2, random_state=0)[2].T
        below, above = (((points - centre) @ axes).T for points in (reference, mapped))
        ax.scatter(below[0], below[1], s=30, color=_GREY, linewidths=0, label="reference sample")
        ax.scatter(above[0], above[1], s=6, linewidths=0, label="mapped rows", **colours)
        ax.set(xlabel="the reference's first principal axis", ylabel="second axis")
    _legend_on_top(ax)
    return ax


def convergence(chart: ChartMap, *, ax: Axes | None = None) -> Axes:
    """MMD² and 1 - normalised HSIC of the chart's held-out rows at each iteration. Lower is better."""
    history, ax = _as_chart(chart).history_, _or_new(ax)
    ax.plot(history["iteration"], history["mmd2"], ".-", label="MMD² to the reference")
    ax.plot(history["iteration"], 1 - history["hsic"], ".-", label="1 − HSIC with the input")
    ax.set_yscale("symlog", linthresh=1e-3, linscale=0.5)  # the unbiased MMD² can be negative
    ax.set_ylim(min(ax.get_ylim()[0], 0), max(ax.get_ylim()[1], 1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="iteration", ylabel="lower is better")
    ax.legend()
    return ax


def relevances(
    result: CombinationResult | BaseCombiner,
    *,
    target: int | None = None,
    top: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """A bar for each of the `top` most relevant references, and one for the rest together.

    References that did not help beyond a standard error have no bar. With several targets, `target` is the
    position of the one to show. The default is their mean.
    """
    result, top = _as_result(result), check_count("top", top)
    by_name: dict[Hashable, Any] = {}
    for name, share in result.relevance_by_name.items():
        if isinstance(name, tuple) and len(name) == 3 and name[0] == OWN:  # one bar for all its columns
            name = f"reference {name[1]}" if isinstance(name[1], int) else str(name[1])
        by_name[name] = by_name.get(name, 0.0) + share
    if not by_name:
        raise ValueError("result has no references, so there are no relevances to draw.")
    table = np.array([np.atleast_1d(shares) for shares in by_name.values()])
    if result.method != "auto":  # the paper's relevances do not ask whether the references helped
        table = table * ~np.less_equal(result.gain_from_references, result.gain_stderr)
    if target is not None:
        table = table[:, [check_count("target", target, minimum=0, maximum=table.shape[1] - 1)]]
    shares, names, ax = table.mean(1), _reference_labels(list(by_name)), _or_new(ax)
    shown, rest = np.split(np.argsort(-shares, kind="stable"), [top])
    labels = [names[index] for index in shown]
    ax.barh(np.arange(len(shown)), shares[shown], color="C0")
    if len(rest):
        ax.barh(len(shown), shares[rest].sum(), color=_GREY)
        labels.append(f"{len(rest)} more")
    _name_bars(ax, labels)
    ax.set(xlabel="share of the references' influence", xlim=(0, 1))
    if not shares.any():
        ax.text(
            0.5, 0.5, "no reference helped\nbeyond chance", ha="center", va="center", transform=ax.transAxes
        )
    return ax


def before_after(
    result: CombinationResult | BaseCombiner, *, target: int = 0, ax: Axes | None = None
) -> Axes:
    """The labelled rows' initial and out-of-fold predictions: residuals, or for classes a reliability curve.

    With several targets, `target` is the position of the one to show.
    """
    result = _as_result(result)
    by_target = result.validation if isinstance(result.validation, tuple) else (result.validation,)
    validation = by_target[check_count("target", target, minimum=0, maximum=len(by_target) - 1)]
    metric, title = ("log_loss", "log loss") if result.metric == "accuracy" else ("rmse", "RMSE")
    if validation is None or metric not in result.metrics:
        raise ValueError(
            "result has no out-of-fold predictions to draw. They need method='auto', and enough labels as y "
            "that did not train the model."
        )
    ax, y = _or_new(ax), validation.y
    sides = ("before", validation.before, "0.55"), ("after", validation.after, "C0")
    for (name, predicted, colour), error in zip(sides, result.metrics[metric], strict=True):
        size = np.atleast_1d(error)[target]
        style: dict[str, Any] = {
            "color": colour,
            "label": f"{name} {size:{',.0f' if size >= 99.95 else '#.3g'}}",
        }
        if metric == "rmse":
            ax.scatter(predicted, y - predicted, s=12, linewidths=0, alpha=0.8, **style)
        else:
            ax.plot(*_reliability(predicted, y), "o-", **style)
    if metric == "rmse":
        ax.axhline(0, color="0.2", linewidth=0.8)
        ax.set(xlabel="prediction", ylabel="label − prediction")
    else:
        ax.plot([0, 1], [0, 1], color="0.2", linewidth=0.8, zorder=1)
        which = "second" if validation.after.shape[1] == 2 else "predicted"
        ax.set(xlabel=f"probability of the {which} class", ylabel="share of rows that have it")
        ax.set_yticks(np.linspace(0, 1, 6))
    ax.legend(title=title, fontsize="small", title_fontsize="small")
    return ax


def _reliability(chances: Array, classes: Array) -> Array:
    """The mean probability and the share of hits, in bins of about equal counts. Ties share a bin."""
    chosen = np.ones(len(classes), np.intp) if chances.shape[1] == 2 else chances.argmax(axis=1)
    chance = chances[np.arange(len(chosen)), chosen]
    n_bins = int(np.clip(np.sqrt(len(chance)) / 2, 2, 10))
    edges = np.quantile(chance, np.arange(1, n_bins) / n_bins)
    bins = np.unique(np.searchsorted(edges, chance), return_inverse=True)[1]
    return np.array([np.bincount(bins, each) for each in (chance, chosen == classes)]) / np.bincount(bins)


def gains(
    result: CombinationResult | BaseCombiner,
    *,
    names: Sequence[Hashable] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each target's cross-validated gain with one standard error, and the part owed to the references.

    `names` default to the columns of the scores, or their positions.
    """
    result = _as_result(result)
    gain, errors, borrowed = map(
        np.atleast_1d, (result.gain, result.gain_stderr, result.gain_from_references)
    )
    if np.isnan(gain).all():
        raise ValueError("result was fitted without labels, so it has no gain to draw.")
    if names is None:
        columns = result.model.columns[0] or ()
        names = columns if len(columns) == len(gain) else [f"target {index}" for index in range(len(gain))]
    if isinstance(names, str) or len(names) != len(gain):
        raise ValueError(f"names must list one name for each of the {len(gain)} target(s), got {names!r}.")
    positions, ax = np.arange(len(gain)), _or_new(ax)
    ax.barh(positions, gain, xerr=errors, color="C0", ecolor="0.2", label="gain ± s.e.")
    ax.barh(positions + 0.25, borrowed, height=0.3, color="C1", label="from references")
    ax.axvline(0, color="0.2", linewidth=0.8)
    _name_bars(ax, [str(name) for name in names])
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.set_xlabel(f"cross-validated gain in {'Kendall’s τ' if result.metric == 'kendall' else result.metric}")
    _legend_on_top(ax)
    return ax


def _or_new(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def _legend_on_top(ax: Axes) -> None:
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top + 0.15 * (top - bottom))
    ax.legend(loc="upper right", ncols=2, fontsize="small", columnspacing=1, handletextpad=0.4)


def _as_chart(chart: Any) -> ChartMap:
    if not isinstance(chart, ChartMap):
        raise TypeError(
            f"chart must be a ChartMap, such as combiner.charts_[0]['learnt'], got {type(chart).__name__}."
        )
    check_is_fitted(chart)
    return chart


def _as_result(result: Any) -> CombinationResult:
    if isinstance(result, BaseCombiner):
        check_is_fitted(result)
        return result.result_
    if not isinstance(result, CombinationResult):
        raise TypeError(
            f"result must come from combine or be an estimator with a result_, got {type(result).__name__}."
        )
    return result


def _reference_labels(names: list[Hashable]) -> list[str]:
    """Names as text. (domain, predictor, column) loses the column if the predictor has no other."""
    parts = [name if isinstance(name, tuple) else (name,) for name in names]
    widths = Counter(name[:2] for name in parts)
    parts = [name[:2] if name[2:] == (0,) and widths[name[:2]] == 1 else name for name in parts]
    return [" / ".join(map(str, name)) for name in parts]


def _name_bars(ax: Axes, labels: list[str]) -> None:
    half = _LONGEST_NAME // 2
    labels = [text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}" for text in labels]
    ax.set_yticks(np.arange(len(labels)), labels, parse_math=False, usetex=False)
    ax.set_ylim(len(labels) - 0.4, -0.6)
