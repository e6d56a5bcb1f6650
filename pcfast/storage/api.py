"""`save` and `load`."""

from __future__ import annotations

import os
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .black_boxes import attach, require_users_own
from .file import DAMAGE, VERSION, read_archive, split_entries, write_archive
from .schema import MODELS
from .values import ManifestWriter, read_manifest
from .version1 import read_version_1

_READERS = {1: read_version_1, VERSION: read_manifest}


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, a `combine` result or a `ReferenceSample` to exactly `path`.

    A failure leaves an earlier file whole. Black boxes are not stored: pass them again to `load`.
    """
    if type(model) not in MODELS:
        kinds = ", ".join(kind.__name__ for kind in MODELS)
        raise TypeError(f"model must be one of pcfast's {kinds}, got {type(model).__name__}.")
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    require_users_own(model)
    writer = ManifestWriter()
    manifest = writer.write(model)
    try:
        read_manifest(manifest, writer.arrays)  # so that no file is written that `load` would refuse
    except DAMAGE as error:
        raise ValueError(f"model is inconsistent, and cannot be saved: {error}") from error
    write_archive(path, manifest, writer.arrays)


def load(
    path: str | os.PathLike[str],
    domains: Any = None,
    *,
    predictor: Any = None,
    references: Any = None,
    features: Any = None,
) -> Any:
    """Read what `save` wrote. A file that is damaged, foreign or newer raises ValueError.

    Parameters
    ----------
    path : the file.
    domains : an estimator's black boxes again: the list of ReferenceDomain objects, or a
        dict from each domain's name or position to its predictors. Without them the results can be read,
        but `predict` raises.
    predictor, references, features : the fitted models or callables that its constructor was given.
    """
    with open(path, "rb") as file:
        try:
            version, entries = read_archive(file)
            model = _read_model(version, entries) if version in _READERS else None
        except DAMAGE as error:
            raise ValueError(f"{path} is truncated, damaged or not a pcfast model: {error}") from error
    if model is None:
        advice = "A newer pcfast wrote it; upgrade to read it." if version > VERSION else "It is damaged."
        raise ValueError(
            f"{path} has format version {version}, but this pcfast reads versions 1 to {VERSION}. {advice}"
        )
    attach(model, domains=domains, predictor=predictor, references=references, features=features)
    return model


def _read_model(version: int, entries: dict[str, Any]) -> Any:
    model = _READERS[version](*split_entries(version, entries))
    if type(model) not in MODELS:
        raise ValueError("it holds no model")
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    return model
