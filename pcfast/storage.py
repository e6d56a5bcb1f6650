"""Saving and loading fitted models as versioned .npz files, without pickle."""

from __future__ import annotations

import json
import math
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from sklearn.utils.validation import check_is_fitted

from ._black_box import Absent, check_black_box
from ._encoding import Encoder, decode
from ._validation import Array, labels_of
from .alignment.chart import ChartMap
from .combination.result import CombinationResult
from .combiner import PredictorCombiner
from .kernels.nystroem import Nystroem
from .ranking import RankSVM
from .references import ReferenceDomain, by_name

VERSION = 1
_MODELS = (Nystroem, ChartMap, RankSVM, PredictorCombiner, CombinationResult)
# `save` does not compress. This leaves room for a file that was compressed afterwards.
_MOST_EXPANSION = 100
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator or a `combine` result to exactly `path`.

    A failure leaves an earlier file whole. Black boxes are not stored: pass them again to `load`.
    """
    if type(model) not in _MODELS:
        kinds = ", ".join(kind.__name__ for kind in _MODELS)
        raise TypeError(f"model must be one of pcfast's {kinds}, got {type(model).__name__}.")
    if not isinstance(model, CombinationResult):
        check_is_fitted(model)
    encode = Encoder()
    manifest = np.frombuffer(json.dumps(encode(model)).encode("ascii"), np.uint8)
    arrays: dict[str, Any] = {f"array_{position}": array for position, array in enumerate(encode.arrays)}
    target = Path(path).resolve()
    temporary = target.with_name(f".pcfast-{uuid.uuid4().hex}.tmp")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    if target.exists() and not target.is_file():  # a rename would replace a pipe or a device
        kind = IsADirectoryError if target.is_dir() else OSError
        raise kind(f"Cannot save to {path}: it exists and is not a regular file.")
    try:
        with open(temporary, "xb") as file:
            np.savez(file, pcfast_version=VERSION, manifest=manifest, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], domains: Any = None, *, predictor: Any = None) -> Any:
    """Read what `save` wrote. A file that is damaged, foreign or newer raises ValueError.

    Parameters
    ----------
    path : the file.
    domains : for a PredictorCombiner, its black boxes again: the list of ReferenceDomain objects, or a
        dict from each domain's name or position to its predictors. Without them the results can be read,
        but `predict` raises.
    predictor : its initial model again, if it had one.
    """
    with open(path, "rb") as file:
        try:
            arrays = _read_arrays(file)
            version = int(arrays.pop("pcfast_version").item())
            model = _decode_model(arrays) if version == VERSION else None
        except _DAMAGE as error:
            raise ValueError(f"{path} is truncated, damaged or not a pcfast model: {error}") from error
    if model is None:
        advice = "A newer pcfast wrote it; upgrade to read it." if version > VERSION else "It is damaged."
        raise ValueError(
            f"{path} has format version {version}, but this pcfast reads version {VERSION}. {advice}"
        )
    if (domains is not None or predictor is not None) and not isinstance(model, PredictorCombiner):
        raise ValueError(f"{path} holds a {type(model).__name__}, which takes no domains or predictor.")
    if domains is not None:
        _attach_domains(model, domains)
    if predictor is not None:
        check_black_box("predictor", predictor)
        model.predictor = model.predictor_ = predictor
    return model


def _read_arrays(file: IO[bytes]) -> dict[str, Array]:
    """Every array in the archive. Sizes are checked against the file's before anything is allocated."""
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        if "pcfast_version.npy" not in archive.namelist():
            raise ValueError("it has no pcfast_version entry")
        declared = sum(member.file_size for member in archive.infolist())
        if declared > _MOST_EXPANSION * os.fstat(file.fileno()).st_size:
            raise ValueError(f"it declares {declared:,} bytes, far more than its size")
        for member in archive.infolist():
            with archive.open(member) as stream:
                is_first_format = npy.read_magic(stream) == (1, 0)
                read_header = npy.read_array_header_1_0 if is_first_format else npy.read_array_header_2_0
                shape, _, dtype = read_header(stream)
                if dtype.hasobject:
                    raise ValueError(f"{member.filename} holds pickled objects")
                if math.prod(shape) * max(dtype.itemsize, 1) != member.file_size - stream.tell():
                    raise ValueError(f"{member.filename} declares shape {shape}, which is not its size")
                stream.seek(0)
                arrays[member.filename.removesuffix(".npy")] = npy.read_array(stream, allow_pickle=False)
    return arrays


def _decode_model(arrays: dict[str, Array]) -> Any:
    manifest = json.loads(arrays.pop("manifest").tobytes())
    model = decode(manifest, {int(name.removeprefix("array_")): array for name, array in arrays.items()})
    if type(model) not in _MODELS:
        raise ValueError("it holds no model")
    return model


def _attach_domains(model: PredictorCombiner, domains: Any) -> None:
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
