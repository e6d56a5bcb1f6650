"""The paper's Figures 1 to 3, redrawn from this package's results."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

import pcfast
from pcfast.combination.relevance import fit_relevance

from .experiments import Results
from .references import domain_outputs, unrelated_references
from .tables import DETAILED_SETS, TITLES, methods

CHART_SETTINGS = {"start": "random", "objective": "exact", "early_stopping": False, "max_iter": 300}
COLOURS = {"Id": "#999999", "IT": "#e69f00", "MMD": "#56b4e9", "joint": "#0072b2", "auto": "#009e73"}


def charts(results: Results) -> Figure:
    """Figure 1: a Gaussian mapped onto a bent band, from one random start, with and without HSIC."""
    rng, n = np.random.default_rng(0), 2 * results.study.n_train
    white, angle = rng.normal(size=(n, 2)), rng.uniform(0, np.pi, n)
    X, colour = white * [1.0, 0.6], np.linalg.norm(white, axis=1)
    reference = np.column_stack([np.cos(angle), np.sin(angle)]) * rng.normal(2.5, 0.4, (n, 1)) - [0, 1.5]
    figure = Figure(figsize=(10, 2.6), layout="constrained")
    axes = figure.subplots(1, 4, sharex=True, sharey=True, subplot_kw={"xticks": [], "yticks": []})
    dots = {"c": colour, "s": 7, "cmap": "viridis", "vmax": 2.5, "linewidths": 0}
    figure.colorbar(axes[0].scatter(*X.T, **dots), ax=axes, label="Mahalanobis distance in X", pad=0.01)
    axes[0].set_title("Target rows X")
    axes[1].set_title("Reference rows")
    for ax in axes[1:]:
        ax.scatter(*reference.T, c="0.75", s=7, linewidths=0)
    for ax, title, weight in ((axes[2], "MMD alone", 0), (axes[3], "MMD and HSIC", None)):
        Z = pcfast.ChartMap(reference, hsic_weight=weight, **CHART_SETTINGS).fit_transform(X)
        ax.scatter(*Z.T, **dots)
        ax.set_title(title)
        ax.set_xlabel(f"MMD² {pcfast.mmd2(Z, reference):.4f}, HSIC {pcfast.hsic(X, Z, normalize=True):.2f}")
    return figure


def relevances(results: Results) -> Figure:
    """Figure 2: Σ for the first attribute of OSR, without and with the entropy term."""
    study = results.study
    scores, references = (
        study.initial_scores("osr", results.seeds[0])[:, 0],
        unrelated_references(study, "osr"),
    )
    sizes = [domain_outputs(study, "osr", domain, "default").shape[1] for domain in study.unrelated("osr")]
    colours = np.repeat(np.resize(["#0072b2", "#56b4e9"], len(sizes)), sizes)
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes = figure.subplots(2, sharex=True, sharey=True)
    for ax, title, weight in zip(axes, ("Likelihood alone", "With the entropy term"), (0, 100), strict=True):
        relevance = fit_relevance(scores, references, entropy_weight=weight)
        ax.bar(range(len(relevance)), relevance / relevance.mean(), color=colours)
        ax.set(title=title, ylabel="relevance / mean", xlim=(-1, len(relevance)))
    domains = [domain.removeprefix("office_").removesuffix("_surf") for domain in study.unrelated("osr")]
    axes[1].set_xticks(np.cumsum(sizes) - (np.array(sizes) + 1) / 2, domains)
    return figure


def gains(results: Results) -> Figure:
    """Figure 3: the gain on each attribute, with twice its standard deviation over splits."""
    figure = Figure(figsize=(10, 7), layout="constrained")
    for ax, name in zip(figure.subplots(len(DETAILED_SETS)), DETAILED_SETS, strict=True):
        shown = {label: experiment for label, experiment in methods(name).items() if label in COLOURS}
        names, width = results.study.dataset(name).target_names, 0.8 / len(shown)
        for k, (label, experiment) in enumerate(shown.items()):
            values, x = results(experiment), np.arange(len(names)) + (k + 0.5) * width - 0.4
            spread = {"yerr": 2 * values.std(axis=0, ddof=1), "error_kw": {"linewidth": 0.6}}
            ax.bar(x, values.mean(axis=0), width, label=label, color=COLOURS[label], **spread)
        ax.axhline(0, color="black", linewidth=0.6)
        ax.set_xticks(range(len(names)), names, fontsize=8, rotation=15)
        ax.set(title=TITLES[name], ylabel="gain in τ × 100")
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside lower center", ncols=len(COLOURS), frameon=False
    )
    return figure


FIGURES = {"results-charts": charts, "results-relevances": relevances, "results-gains": gains}
