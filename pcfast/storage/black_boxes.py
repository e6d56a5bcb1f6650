"""Giving a loaded model its black boxes again."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

from .._inputs.matching import labels_of
from ..estimators.base import BaseCombiner
from ..references.black_box import Absent
from ..references.domain import ReferenceDomain, by_name
from ..references.interfaces import MAPPING_METHODS, SCORING_METHODS, check_black_box
from .schema import MODELS


def require_users_own(model: Any) -> None:
    """Refuse to save an estimator that trained a black box, as the user could not pass that to `load`."""
    for name in "predictor", "references", "features":
        given, used = (getattr(model, each, None) for each in (name, f"{name}_"))
        pairs = [(given, used)]
        if name == "references" and given is not None and used:
            pairs = [(box, used.get(key)) for key, box in by_name(given).items()]
        if any(
            hasattr(ours, "fit")
            and type(ours) not in MODELS
            and type(ours) is type(theirs)
            and ours is not theirs
            for theirs, ours in pairs
        ):
            raise ValueError(
                f"model uses its own fitted copy of {name}, and black boxes are not saved. "
                f"Keep model.{name}_ yourself, and call model.set_params({name}=model.{name}_) first."
            )


def attach(model: Any, **black_boxes: Any) -> None:
    """Put those of `load`'s black boxes that are not None in their places."""
    for name, given in black_boxes.items():
        if given is None:
            continue
        if not isinstance(model, BaseCombiner) or not hasattr(model, f"{name}_"):
            raise ValueError(f"The file holds a {type(model).__name__}, which takes no {name}.")
        if name == "domains":
            _attach_domains(model, given)
            continue
        used = given
        if name == "references":
            used = _in_saved_order(by_name(given), model.references_)  # type: ignore[attr-defined]
        elif name == "features" and model.features_ is None:  # type: ignore[attr-defined]
            raise ValueError("The saved model was fitted without features.")
        else:
            check_black_box(name, given, MAPPING_METHODS if name == "features" else SCORING_METHODS)
        model.__dict__.update({name: given, f"{name}_": used})


def _in_saved_order(references: dict[Hashable, Any], saved: dict[Hashable, Any]) -> dict[Hashable, Any]:
    if set(references) != set(saved):
        raise ValueError(f"references are {list(references)}, but the saved model has {list(saved)}.")
    for name, box in references.items():
        check_black_box(f"references[{name!r}]", box)
    return {name: references[name] for name in saved}


def _attach_domains(model: BaseCombiner, domains: Any) -> None:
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
    # The sample and these options decide what the predictors are given, so they stay as in the fit.
    return replace(
        given,
        X=saved.X,
        clip=saved.clip,
        match_columns=saved.match_columns,
        name=saved.name,
        predictors=in_saved_order,
    )
