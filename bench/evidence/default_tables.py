"""The tables of docs/results.md that set the default beside its peers, its own parts and hard cases."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd

from .ablation import BASELINE, PAPER_SAMPLE, VARIANTS, variant_fits, variant_tau
from .comparison import HELD_OUT, all_fits, family_means, mean_gain, percent_harmed
from .experiments import Results
from .hard_cases import CASES, measure_case, summarise
from .markup import MISSING, markdown, signed
from .peers import PEERS
from .tasks import FAMILIES


def peers(results: Results) -> str:
    fits, counts = all_fits(results), results.study.label_counts
    rows = []
    for method in ("pcfast", *PEERS):
        chosen = [_select(fits, n_labels, method) for n_labels in counts]
        rows.append([method, *(cell for each in chosen for cell in (_gain(mean_gain(each)), _harmed(each)))])
    return markdown(["", *(cell for n in counts for cell in (f"gain, {n} labels", "harmed"))], rows)


def families(results: Results) -> str:
    """Each cell is pcfast's mean gain, with the ensemble's in brackets."""
    everything, counts = all_fits(results), results.study.label_counts
    rows = []
    for sets, fits in (("all", everything), ("held out", everything[everything["name"].isin(HELD_OUT)])):
        columns = []
        for n_labels in counts:
            ours, theirs = (_family_cells(_select(fits, n_labels, name)) for name in ("pcfast", "ensemble"))
            columns.append([f"{a} ({b})" for a, b in zip(ours, theirs, strict=True)])
        rows += [[sets, *cells] for cells in zip((*FAMILIES, "mean", "harmed"), *columns, strict=True)]
    return markdown(["sets", "pcfast (ensemble)", *(f"{n} labels" for n in counts)], rows)


def ablation(results: Results) -> str:
    """The first row holds gains, and the others hold changes from it. "Harmed" is over all label counts."""
    counts, rows, gains = results.study.label_counts, [], {}
    for label in VARIANTS:
        fits = variant_fits(results, label)
        taus = [variant_tau(results, label, experiment) for experiment in PAPER_SAMPLE.values()]
        gains[label] = np.array([*(mean_gain(_select(fits, n, "pcfast")) for n in counts), *taus])
        if label == BASELINE:
            cells = [_gain(gain, digits=2) for gain in gains[label]]
        else:
            cells = [signed(change) for change in gains[label] - gains[BASELINE]]
        rows.append([label, *cells[: len(counts)], _harmed(fits), *cells[len(counts) :]])
    header = ["", *(f"{n} labels" for n in counts), "harmed", *(f"τ, {title}" for title in PAPER_SAMPLE)]
    return markdown(header, rows)


def hard_cases(results: Results) -> str:
    rows = []
    for name, case in CASES.items():
        jobs = {
            f"results/auto/hard_cases/{name}-{seed}": partial(measure_case, results.study, name, seed)
            for seed in results.seeds
        }
        runs = results.gather("auto", name, jobs)
        rows.append([case.given, summarise(runs) if runs else MISSING, case.right])
    return markdown(["input", "measured", "right result"], rows)


def _select(fits: pd.DataFrame, n_labels: int, method: str) -> pd.DataFrame:
    return fits[(fits["labels"] == n_labels) & (fits["method"] == method)]


def _gain(value: float, digits: int = 1) -> str:
    return signed(value, digits).removeprefix("+")


def _harmed(fits: pd.DataFrame) -> str:
    return f"{percent_harmed(fits):.1f}%" if len(fits) else MISSING


def _family_cells(fits: pd.DataFrame) -> list[str]:
    return [*map(_gain, family_means(fits)), _gain(mean_gain(fits)), _harmed(fits)]
