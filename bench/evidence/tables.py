"""The tables of docs/results.md, as Markdown. Asking `results` for a cell is what runs its experiment."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from pcfast._inputs.checks import Array

from . import published
from .data import AMAZON, REGRESSION_SETS, RESNET_SETS
from .default_tables import ablation, families, hard_cases, peers
from .experiments import Experiment, Results
from .markup import MISSING, markdown, signed
from .significance import harmed, standard_error, verdicts

TITLES = {
    "pubfig": "PubFig",
    "osr": "OSR",
    "pubfig_resnet": "PubFig (ResNet)",
    "osr_resnet": "OSR (ResNet)",
    AMAZON: "Amazon",
}
PAPER_SETS = ("pubfig", "osr")
DETAILED_SETS = (*PAPER_SETS, AMAZON)  # shown attribute by attribute, and beside the default
FEW_SPLITS = 3  # for the default on 2,048 features or 1,000 references


def mean_cell(values: Array) -> str:
    """The mean over splits and attributes, with its standard error over splits."""
    by_split = values.mean(axis=1)
    return (
        MISSING if np.isnan(values).any() else f"{signed(by_split.mean())} ± {standard_error(by_split):.2f}"
    )


def count_cell(gains: Array, *, corrected: bool = False) -> str:
    found = verdicts(gains, corrected=corrected)
    return MISSING if np.isnan(gains).any() else f"{(found > 0).sum()} / {(found < 0).sum()}"


def harm_cell(*gains: Array) -> str:
    return MISSING if any(np.isnan(g).any() for g in gains) else str(sum(map(harmed, gains)))


def methods(name: str) -> dict[str, Experiment]:
    """The paper's comparison. Param and Id need the references to share the target's feature space."""
    source = "caltech" if name == AMAZON else "resnet" if name in RESNET_SETS else "unrelated"
    joint = Experiment(name, "joint", source)
    shared = {"Param": replace(joint, method="param"), "Id": replace(joint, chart="identity")}
    rows = ({} if source == "unrelated" else shared) | {
        "MTL": replace(joint, method="mtl"),
        "IT": replace(joint, chart="translation"),
        "MMD": replace(joint, chart="mmd"),
        "joint": joint,
        "joint, literal chart": replace(joint, chart="literal"),
        "joint, literal chart, MMD alone": replace(joint, chart="literal-mmd"),
        "joint, caution=0": replace(joint, method="joint-plain"),
        "joint, no entropy": replace(joint, method="joint-2020"),
        "diffusion": replace(joint, method="diffusion"),
    }
    return rows | ({"auto": replace(joint, method="auto")} if name in DETAILED_SETS else {})


def attributes(name: str, results: Results) -> str:
    shown = {label: experiment for label, experiment in methods(name).items() if "," not in label}
    before = results(shown["joint"], "before")
    columns = {
        "initial τ": [
            f"{m:.1f} ({s:.1f})" for m, s in zip(before.mean(0), before.std(0, ddof=1), strict=True)
        ]
    }
    for label, experiment in shown.items():
        gains = results(experiment)
        marks = [{1: " ▲", -1: " ▼"}.get(verdict, "") for verdict in verdicts(gains)]
        cells = zip(gains.mean(axis=0), gains.std(axis=0, ddof=1), marks, strict=True)
        columns[label] = [MISSING if np.isnan(m) else f"{signed(m)} ({s:.2f}){mark}" for m, s, mark in cells]
    if name in PAPER_SETS:
        columns["published initial τ"] = [f"{value:.1f}" for value in published.INITIAL[name]]
        columns["published joint"] = [signed(value) for value in published.GAINS[name, "joint"]]
    names = results.study.dataset(name).target_names
    return markdown(["attribute", *columns], zip(names, *columns.values(), strict=False))


def summary(name: str, results: Results) -> str:
    rows, joint = [], results(methods(name)["joint"])
    for label, experiment in methods(name).items():
        gains, cited = results(experiment), ""
        if (name, label) in published.GAINS:
            better, worse = published.BETTER_WORSE[name, label]
            cited = f"{signed(np.mean(published.GAINS[name, label]))}; {better} / {worse}"
        versus = "" if label == "joint" else count_cell(joint - gains)
        rows.append(
            [label, mean_cell(gains), count_cell(gains), count_cell(gains, corrected=True), versus, cited]
        )
    return markdown(
        [TITLES[name], "gain", "better / worse", "with Holm", "joint against it", "published"], rows
    )


def controls(results: Results) -> str:
    arms = {
        "joint, unrelated references": ("joint", "unrelated"),
        "joint, random projections of X": ("joint", "projections"),
        "joint, sibling rankers": ("joint", "siblings"),
        "auto, unrelated references": ("auto", "unrelated"),
        "auto, random projections of X": ("auto", "projections"),
        "auto, no references": ("auto", "none"),
        "ranker retrained on both sets of labels": ("retrained", "none"),
    }
    cases = [(name, n) for name in PAPER_SETS for n in label_counts(results)]
    rows = [
        [label, *(mean_cell(results(Experiment(name, *arm, n_labels=n))) for name, n in cases)]
        for label, arm in arms.items()
    ]
    return markdown(["", *(f"{TITLES[name]}, {n} labels" for name, n in cases)], rows)


def resnet(results: Results) -> str:
    names = (*RESNET_SETS, *PAPER_SETS)
    sources = {
        "none": "no references",
        "resnet": "the other set's ResNet rankers",
        "unrelated": "unrelated references",
        "charted-imagenet": "ImageNet logits through a chart",
        "imagenet": "ImageNet logits of the images",
        "projections": "random projections of X",
    }
    rows = [
        ["initial τ", *(f"{results(Experiment(n, 'joint', 'resnet'), 'before').mean():.1f}" for n in names)],
        ["published initial τ", *(f"{np.mean(published.INITIAL[name]):.1f}" for name in names)],
        ["published joint", *(signed(np.mean(published.GAINS[name, "joint"])) for name in names)],
    ]
    for source in ("resnet", "charted-imagenet", "unrelated", "imagenet", "projections"):
        gains = [results(Experiment(name, "joint", source)) for name in names]
        rows.append([f"joint, {sources[source]}", *(f"{mean_cell(g)}; {count_cell(g)}" for g in gains)])
    few = results.on_first(FEW_SPLITS)
    for source in ("none", "resnet", "imagenet"):
        rows.append(
            [f"auto, {sources[source]}", *(mean_cell(few(Experiment(n, "auto", source))) for n in names)]
        )
    return markdown(["", *(TITLES[name] for name in names)], rows)


def label_counts(results: Results) -> tuple[int, ...]:
    return 20, 100, results.study.n_train


def optimism(results: Results) -> str:
    rows = [
        [f"{TITLES[name]}, {n} labels"]
        + [
            mean_cell(results(Experiment(name, "joint-plain", n_labels=n), what))
            for what in ("labelled_gain", "gain")
        ]
        for name in PAPER_SETS
        for n in label_counts(results)
    ]
    return markdown(["joint, caution=0", "gain on the rows it was tuned on", "gain on test rows"], rows)


def goals(results: Results) -> str:
    cases = [(name, source) for source in ("unrelated", "siblings") for name in PAPER_SETS]
    rows = []
    for name, source in (*cases, (AMAZON, "caltech")):
        gains, alone = results(Experiment(name, "auto", source)), results(Experiment(name, "auto", "none"))
        gain, added = mean_cell(gains), mean_cell(gains - alone)
        rows.append([TITLES[name], source, gain, added, count_cell(gains, corrected=True), harm_cell(gains)])
    header = ["target", "references", "gain", "over no references", "better / worse (Holm)", "harmed"]
    return markdown(header, rows)


def other_sets(results: Results) -> str:
    rows = []
    for name in filter(results.study.has, ("pubfig900", *REGRESSION_SETS)):
        for source in ("none", "unrelated", "siblings"):
            experiment = Experiment(name, "auto", source, n_labels=50 if name in REGRESSION_SETS else 100)
            gains, before = results(experiment), results(experiment, "before").mean()
            error = mean_cell(results(experiment, "rmse_change")) if name in REGRESSION_SETS else ""
            counts = count_cell(gains, corrected=True)
            rows.append([name, source, f"{before:.1f}", mean_cell(gains), error, counts, harm_cell(gains)])
    header = [
        "target",
        "references",
        "initial τ",
        "gain",
        "change in RMSE, %",
        "better / worse (Holm)",
        "harmed",
    ]
    return markdown(header, rows)


def safety(results: Results) -> str:
    hazards = {
        "references of pure noise": {"source": "noise"},
        "a copy of the target": {"source": "copy"},
        "20 labels, unrelated references": {"n_labels": 20},
        "unrelated references": {},
        "training labels in y too, with `trained_on`": {"source": "none", "training_labels": "declared"},
        "only training labels in y, no `trained_on`": {
            "source": "none",
            "training_labels": "undeclared",
            "n_labels": 0,
        },
    }
    rows = []
    for label, options in hazards.items():
        for with_X in (True,) if "training_labels" in options else (True, False):
            gains = [results(Experiment(name, "auto", with_X=with_X, **options)) for name in PAPER_SETS]
            rows.append([label, "yes" if with_X else "no", *map(mean_cell, gains), harm_cell(*gains)])
    return markdown(["auto, given", "X", *(TITLES[name] for name in PAPER_SETS), "harmed"], rows)


def estimates(results: Results) -> str:
    cases = [Experiment(name, "auto", source) for name in PAPER_SETS for source in ("unrelated", "siblings")]
    cases += [Experiment(AMAZON, "auto", "caltech")]
    cases += [Experiment(name, "auto", "noise", with_X=False) for name in PAPER_SETS]
    cases += [Experiment(name, "joint") for name in PAPER_SETS]
    rows = []
    for case in cases:
        gains, estimate, stderr = (results(case, what) for what in ("gain", "estimate", "stderr"))
        covered = np.mean(np.abs(estimate - gains) <= 2 * stderr)
        row = [f"{case.method}, {TITLES[case.dataset]}, {case.source}" + ("" if case.with_X else ", no X")]
        row += [signed(estimate.mean()), signed(gains.mean()), f"{stderr.mean():.2f}", f"{covered:.0%}"]
        if case.method == "auto" and case.with_X:
            added = gains - results(replace(case, source="none"))
            rows.append([*row, signed(results(case, "from_references").mean()), signed(added.mean())])
        else:
            rows.append([*row, "", ""])
    header = ["", "`gain`", "on test rows", "`gain_stderr`", "within 2 stderr", "`gain_from_references`"]
    return markdown([*header, "on test rows"], rows)


def neural(results: Results) -> str:
    rows = []
    for name in PAPER_SETS:
        for initial, label in (("svm", "RankSVM"), ("neural", "neural")):
            joint, auto = (Experiment(name, method, initial=initial) for method in ("joint", "auto"))
            before = results(joint, "before").mean()
            rows.append(
                [TITLES[name], label, f"{before:.1f}", mean_cell(results(joint)), mean_cell(results(auto))]
            )
    return markdown(["target", "initial predictor", "initial τ", "joint", "auto"], rows)


TABLES: dict[str, Callable[[Results], str]] = {
    **{table.__name__: table for table in (peers, families, ablation, hard_cases)},
    **{table.__name__: table for table in (goals, safety, controls, estimates, other_sets, optimism, neural)},
    **{f"summary_{name}": partial(summary, name) for name in TITLES},
    **{f"attributes_{name}": partial(attributes, name) for name in DETAILED_SETS},
    "resnet": resnet,
}
