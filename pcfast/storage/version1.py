"""Format version 1, which named the classes and attributes of pcfast 0.1.0, read as version 2.

Its names are plain data here. The constants are those that 0.1.0 predicted with but did not save, so they
never change.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._inputs.checks import Array
from .schema import KINDS
from .values import read_manifest
from .version1_auto import AUTO_PARTS, auto_model_as_steps

_ESTIMATORS = {
    "Nystroem": "nystroem",
    "RankSVM": "rank_svm",
    "ChartMap": "chart_map",
    "PredictorCombiner": "predictor_combiner",
}
_RECORDS = {
    "NystroemBasis": "nystroem_basis",
    "Correction": "kernel_correction",
    "Chart": "affine_chart",
    "RadialChart": "radial_chart",
    "Scaling": "scaling",
    "JointModel": "joint_model",
    "DiffusionModel": "diffusion_model",
    "ColumnwiseModel": "model_per_column",
    "CombinationModel": "combination_model",
    "CombinationResult": "combination_result",
    "Absent": "black_box",
    "ReferenceDomain": "reference_domain",
}
_RENAMED = {
    ("Scaling", "centre"): "center",
    ("ColumnwiseModel", "chosen"): "references",
    ("CombinationModel", "rule"): "model",
    ("PredictorCombiner", "widths_"): "output_widths",
    ("PredictorCombiner", "own_columns_"): "reference_columns",
}
_TREND_CONSTANTS = {
    "n_axes": 32,
    "radius_floor": 0.1,
    "log_factor": 6.0,
    "inverse_factor": 3.0,
    "axis_factor": 2.0,
    "max_log_zoom": 3.0,
}
_RADIAL_CONSTANTS = {
    "n_linear_axes": 16,
    "n_kernel_axes": 32,
    "n_shifted_axes": 32,
    "gamma": 4.0,
    "radius_floor": 0.1,
    "remainder_floor": 1e-6,
    "max_log_zoom": 3.0,
}


def read_version_1(manifest: Any, arrays: Sequence[Array]) -> Any:
    """The model in a version-1 file."""
    return read_manifest(manifest, arrays, _build)


def _build(header: list[Any], fields: dict[str, Any]) -> Any:
    tag, module, name = header
    if tag == "object" and module.startswith("pcfast."):
        if name in AUTO_PARTS:
            part = AUTO_PARTS[name].build(fields)
            return auto_model_as_steps(part) if name == "AutoModel" else part
        if name in _ESTIMATORS:
            return _estimator(name, fields)
        if name in _RECORDS:
            return KINDS[_RECORDS[name]].build(_record_fields(name, fields))
    raise ValueError(f"{module}.{name} is not a part of a pcfast model")


def _estimator(name: str, attributes: dict[str, Any]) -> Any:
    kind, added_by_user = KINDS[_ESTIMATORS[name]], {}
    fields: dict[str, Any] = {"options": {}}
    for key, value in attributes.items():
        if key == "_sklearn_output_config":
            fields["output"] = value
        elif not key.endswith("_"):
            fields["options"][key] = value
        elif (field := _RENAMED.get((name, key), key[:-1])) in kind.fields:
            fields[field] = value
        else:
            added_by_user[key] = value
    estimator = kind.build(fields)
    vars(estimator).update(added_by_user)
    return estimator


def _record_fields(name: str, attributes: dict[str, Any]) -> dict[str, Any]:
    fields = {_RENAMED.get((name, key), key): value for key, value in attributes.items()}
    if name == "Correction":
        fields["constants"] = KINDS["trend_constants"].build(_TREND_CONSTANTS)
    elif name == "RadialChart":
        fields["constants"] = KINDS["radial_constants"].build(_RADIAL_CONSTANTS)
    elif name == "ReferenceDomain":
        fields.pop("cache")
        fields.setdefault("clip", False)
    return fields
