"""Giving a loaded model its black boxes again."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

from .._black_box import Absent
from .._validation import labels_of
from ..combiner import PredictorCombiner
from ..references import ReferenceDomain, by_name


def attach_domains(model: PredictorCombiner, domains: Any) -> None:
    if not isinstance(domains, Mapping):
        listed = domains if isinstance(domains, list | tuple) else [domains]
        names = [each.name if isinstance(each, ReferenceDomain) else None for each in listed]
        labels = [*model.domains_, *range(len(model.domains_), len(listed))]
        domains = {labels[i] if name is None else name: listed[i] for i, name in enumerate(names)}
    if set(domains) != set(model.domains_):
        raise ValueError(f"domains are {list(domains)}, but the saved model has {list(model.domains_)}.")
    for label, saved in model.domains_.items():
        model.domains_[label] = domain = _with_black_boxes(label, saved, domains[label])
        for name, chart in model.charts_[label].items():
            if isinstance(chart, Absent):
                model.charts_[label][name] = domain.given_charts().get(name, chart)
    model.domains = list(model.domains_.values())


def _with_black_boxes(label: Hashable, saved: ReferenceDomain, given: Any) -> ReferenceDomain:
    is_domain = isinstance(given, ReferenceDomain)
    predictors = given.predictors if is_domain else by_name(given)
    if set(predictors) != set(saved.predictors):
        raise ValueError(
            f"Domain {label!r} has predictors {list(predictors)}, not the saved {list(saved.predictors)}."
        )
    in_saved_order = {name: predictors[name] for name in saved.predictors}
    if not is_domain:
        return replace(saved, predictors=in_saved_order)
    ours, theirs = labels_of(saved.X, "columns"), labels_of(given.X, "columns")
    if ours is not None and theirs is not None and ours.tolist() != theirs.tolist():
        raise ValueError(
            f"Domain {label!r} has other columns than the saved one, or has them in another order."
        )
    # The sample and `clip` decide what the predictors are given, so they stay as in the fit.
    return replace(given, X=saved.X, clip=saved.clip, name=saved.name, predictors=in_saved_order)
