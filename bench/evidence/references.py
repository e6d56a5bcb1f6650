"""The reference columns that an experiment is given: black boxes evaluated through a chart, or controls."""

from __future__ import annotations

import numpy as np

import pcfast
from pcfast._inputs.checks import Array

from .data import AMAZON, CALTECH, OTHER_RESNET, Study

N_CONTROL_COLUMNS = 115
# The charts that a ReferenceDomain offers by default: their names here, and their names there.
CANDIDATE_CHARTS = {"clipped": "identity", "moments": "moments", "default": "learnt"}


def mapped_rows(X: Array, X_reference: Array, chart: str) -> Array:
    """X in the reference's space, under the named kind of chart."""
    if chart == "identity":
        return X
    if chart == "translation":
        from .neural import translate  # the only chart that needs PyTorch

        return translate(X, X_reference)
    X, X_reference = X.astype(np.float32), X_reference.astype(np.float32)
    if chart == "literal":
        return pcfast.ChartMap.paper(X_reference).fit_transform(X)
    if chart == "literal-mmd":
        return pcfast.ChartMap.paper(X_reference, hsic_weight=0).fit_transform(X)
    offered = pcfast.ReferenceDomain(X_reference, np.asarray).candidate_charts(X, X.shape[1], 0, None)
    if chart == "mmd":
        return offered["learnt"].set_params(hsic_weight=0).fit_transform(X)
    return offered[CANDIDATE_CHARTS[chart]].fit_transform(X)


def single_domain(name: str, source: str) -> str | None:
    """The set behind `source`, where that is one set."""
    return {"caltech": CALTECH, "resnet": OTHER_RESNET.get(name)}.get(source)


def domain_outputs(study: Study, name: str, domain: str, chart: str) -> Array:
    """The outputs of one domain's predictors on the rows of `name`. Charts see no label."""

    def evaluate() -> Array:
        related = (name, domain) == (AMAZON, CALTECH)
        predictor = study.caltech_classifier() if related else study.reference_predictor(domain)
        return predictor(mapped_rows(study.dataset(name).X, study.dataset(domain).X, chart))

    return study.cached(f"references/{chart}/{name}-{domain}", evaluate)


def charted_logits(study: Study, name: str, chart: str) -> Array:
    """ImageNet's logits for the rows of `name`, mapped into the other set's ResNet features."""

    def evaluate() -> Array:
        mapped = mapped_rows(study.dataset(name).X, study.dataset(OTHER_RESNET[name]).X, chart)
        return study.imagenet_classifier()(mapped)

    return study.cached(f"references/{chart}/{name}-imagenet", evaluate)


def unrelated_references(study: Study, name: str, chart: str = "default") -> Array:
    """The outputs of all unrelated sets' rankers on the rows of `name`."""
    return np.hstack([domain_outputs(study, name, domain, chart) for domain in study.unrelated(name)])


def references_for(
    study: Study, name: str, source: str, chart: str, scores: Array, target: int
) -> Array | None:
    """The references for one column of `scores`."""
    if domain := single_domain(name, source):
        return domain_outputs(study, name, domain, chart)
    X, rng = study.dataset(name).X, np.random.default_rng(target)
    sources = {
        "unrelated": lambda: unrelated_references(study, name, chart),
        "imagenet": lambda: study.imagenet_logits(name),
        "charted-imagenet": lambda: charted_logits(study, name, chart),
        "siblings": lambda: np.delete(scores, target, axis=1),
        "projections": lambda: X @ rng.normal(size=(X.shape[1], N_CONTROL_COLUMNS)),
        "noise": lambda: rng.normal(size=(len(X), N_CONTROL_COLUMNS)),
        "copy": lambda: scores[:, [target]],
        "none": lambda: None,
    }
    return sources[source]()
