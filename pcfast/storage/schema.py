"""Format version 2: every kind of record, and its fields.

The names here are in users' files. Classes and attributes may move freely, but a released name stays. A new
field needs a `default`, which is its value in older files.
"""

from __future__ import annotations

from .._arrays.scaling import Scaling
from .._inputs.encoder import RowEncoder
from .._inputs.parts import Categories, Dates, Numbers, SparseAxes, Text, Vectors
from .._steps import StepModel
from ..alignment.chart import ChartMap
from ..alignment.maps.affine import Chart, Correction, TrendForm
from ..alignment.maps.columns import ColumnMatch, QuantileMaps
from ..alignment.maps.radial import RadialChart, RadialForm
from ..combination.columnwise import ColumnwiseModel
from ..combination.diffusion import DiffusionModel
from ..combination.intervals import Intervals
from ..combination.joint_space import JointModel
from ..combination.out_of_fold import Validation
from ..combination.result import CombinationModel, CombinationResult
from ..estimators.classes import ClassColumns
from ..estimators.classifier import CombinedClassifier
from ..estimators.combiner import PredictorCombiner
from ..estimators.ranking import RankSVM
from ..estimators.regressor import CombinedRegressor
from ..kernels.features import NystroemBasis
from ..kernels.nystroem import Nystroem
from ..kernels.reference import ReferenceSample
from ..references.black_box import Absent
from ..references.domain import ReferenceDomain
from . import consistency
from .records import UNSET, EstimatorKind, Field, Kind
from .rules import (
    ANY,
    COUNT,
    FLAG,
    NUMBER,
    POSITIVE,
    TEXT,
    Rule,
    array,
    dict_of,
    either,
    floats,
    instance,
    optional,
    positions,
    ragged,
    size,
    tuple_of,
)

# What `save` takes.
MODELS = (
    ReferenceSample,
    Nystroem,
    ChartMap,
    RankSVM,
    PredictorCombiner,
    CombinedClassifier,
    CombinedRegressor,
    CombinationResult,
)

_INPUT_COLUMNS: dict[str, Rule | Field] = {
    "n_features_in": size("features"),
    "feature_names_in": Field(array("features", "O"), default=UNSET),
    "column_labels": Field(array("features", "O"), default=UNSET),
}
_PER_TARGET = either(NUMBER, array("targets"))
_VALIDATION = optional(instance(Validation))

_KERNELS = [
    Kind(
        "reference_sample",
        ReferenceSample,
        {
            "rows": Field(floats("rows features"), "_rows"),
            "column_labels": Field(optional(array("features", "O")), "_column_labels"),
            "weights": Field(optional(array("rows")), "_weights"),
            "length_scale": Field(optional(array("features")), "_scales"),
            "gamma": either(POSITIVE, tuple_of(POSITIVE)),
            "unbiased": FLAG,
            "gamma_rule": Field(optional(TEXT), "_gamma_rule"),
            "standardises": Field(FLAG, "_standardises"),
            "own_term": Field(NUMBER, "_term"),
            "row_sums": Field(optional(array("rows")), "_row_sums"),
            "n_threads": optional(NUMBER),
        },
        make=ReferenceSample._restore,
    ),
    Kind(
        "nystroem_basis",
        NystroemBasis,
        {"landmarks": floats("rank features"), "gamma": POSITIVE, "factor": array("rank rank")},
    ),
    EstimatorKind(
        "nystroem",
        Nystroem,
        _INPUT_COLUMNS | {"basis": instance(NystroemBasis), "n_components": COUNT},
        check=consistency.nystroem,
    ),
    EstimatorKind(
        "rank_svm",
        RankSVM,
        _INPUT_COLUMNS
        | {
            "coef": array("terms"),
            "intercept": NUMBER,
            "landmarks": optional(array("terms features")),
            "gamma": optional(POSITIVE),
        },
        check=consistency.rank_svm,
    ),
]

_CHARTS = [
    Kind(
        "trend_constants",
        TrendForm,
        {
            "n_axes": COUNT,
            "radius_floor": POSITIVE,
            "log_factor": NUMBER,
            "inverse_factor": NUMBER,
            "axis_factor": NUMBER,
            "max_log_zoom": POSITIVE,
        },
    ),
    Kind(
        "kernel_correction",
        Correction,
        {
            "landmarks": floats("landmarks inputs"),
            "gamma": POSITIVE,
            "weights": floats("landmarks shifts"),
            "bias": floats("shifts"),
            "trend_weights": optional(floats("trends shifts")),
            "constants": Field(instance(TrendForm), "form"),
        },
    ),
    Kind(
        "affine_chart",
        Chart,
        {
            "center": floats("features"),
            "offset": floats("outputs"),
            "source": optional(positions("outputs", below="features")),
            "gain": optional(floats("outputs")),
            "axes": optional(floats("features rank")),
            "correction": optional(instance(Correction)),
            "images": optional(floats("coordinates outputs")),
        },
        check=consistency.affine_chart,
    ),
    Kind(
        "radial_constants",
        RadialForm,
        {
            "n_linear_axes": COUNT,
            "n_kernel_axes": COUNT,
            "n_shifted_axes": COUNT,
            "gamma": POSITIVE,
            "radius_floor": POSITIVE,
            "remainder_floor": Field(POSITIVE, "spray_floor"),
            "max_log_zoom": POSITIVE,
        },
    ),
    Kind(
        "radial_chart",
        RadialChart,
        {
            "center": floats("features"),
            "scale": POSITIVE,
            "axes": floats("features rank"),
            "stretch": floats("rank"),
            "source": positions("outputs", below="features"),
            "gain": floats("outputs"),
            "landmarks": floats("landmarks directions"),
            "weights": floats("terms moves"),
            "images": floats("rank outputs"),
            "offset": floats("outputs"),
            "reference_scale": POSITIVE,
            "constants": Field(instance(RadialForm), "form"),
        },
        check=consistency.radial_chart,
    ),
    Kind(
        "quantile_maps",
        QuantileMaps,
        {
            "center": floats("outputs"),
            "scale": floats("outputs"),
            "table": floats("outputs steps"),
            "is_discrete": array("outputs", "b1"),
        },
    ),
    Kind(
        "column_match",
        ColumnMatch,
        {
            "factors": floats("features"),
            "maps": optional(instance(QuantileMaps)),
            "low": floats("outputs"),
            "high": floats("outputs"),
            "is_whole": array("outputs", "b1"),
            "continues": array("outputs", "b1"),
        },
    ),
    EstimatorKind(
        "chart_map",
        ChartMap,
        _INPUT_COLUMNS
        | {
            "chart": instance(Chart, RadialChart),
            "column_match": Field(optional(instance(ColumnMatch)), default=None),
            "start": TEXT,
            "mmd2": NUMBER,
            "hsic": NUMBER,
            "history": dict_of(array("iterations", "f4 f8 i4 i8")),
            "n_iter": COUNT,
            "gamma": POSITIVE,
            "reference_gamma": POSITIVE,
        },
        check=consistency.chart_map,
    ),
]

_ROWS = [
    Kind(
        "number_columns",
        Numbers,
        {
            "columns": positions("columns"),
            "fill": array("columns"),
            "flagged": positions("flags", below="columns"),
        },
    ),
    Kind("category_column", Categories, {"column": COUNT, "categories": tuple_of(TEXT)}),
    Kind("date_column", Dates, {"column": COUNT, "fill": NUMBER, "periods": array("periods")}),
    Kind("vector_column", Vectors, {"column": COUNT, "fill": floats("entries")}),
    Kind("sparse_projection", SparseAxes, {"used": positions("used"), "axes": floats("used axes")}),
    Kind(
        "text_column",
        Text,
        {"column": COUNT, "words": instance(SparseAxes), "word_pattern": TEXT, "n_hashed": COUNT},
        check=consistency.text_column,
    ),
    Kind(
        "row_encoder",
        RowEncoder,
        {
            "n_columns": size("columns"),
            "names": optional(tuple_of(ANY, "columns")),
            "numbers": optional(instance(Numbers)),
            "others": tuple_of(instance(Categories, Dates, Vectors, Text)),
            "sparse": optional(instance(SparseAxes)),
        },
        check=consistency.row_encoder,
    ),
]

_COMBINATIONS = [
    Kind("step_model", StepModel, {"steps": tuple_of(instance(dict))}, make=StepModel.from_steps),
    Kind("scaling", Scaling, {"center": Field(array("columns"), "centre"), "scale": array("columns")}),
    Kind(
        "joint_model",
        JointModel,
        {
            "slope": NUMBER,
            "offset": NUMBER,
            "scaling": instance(Scaling),
            "landmarks": array("landmarks references"),
            "weights": array("landmarks"),
            "columns": optional(tuple_of(ANY, "references")),
        },
        check=consistency.paper_model,
    ),
    Kind(
        "diffusion_model",
        DiffusionModel,
        {
            "slope": NUMBER,
            "offset": NUMBER,
            "scaling": instance(Scaling),
            "weights": array("references"),
            "columns": optional(tuple_of(ANY, "references")),
        },
        check=consistency.paper_model,
    ),
    Kind(
        "model_per_column",
        ColumnwiseModel,
        {
            "models": tuple_of(instance(JointModel, DiffusionModel), "targets"),
            "references": Field(tuple_of(ragged(positions("chosen")), "targets"), "chosen"),
        },
    ),
    Kind(
        "intervals",
        Intervals,
        {
            "scale": instance(StepModel),
            "errors": tuple_of(ragged(array("labels")), "targets"),
            "low": array("targets"),
            "high": array("targets"),
        },
    ),
    Kind(
        "validation",
        Validation,
        {
            "rows": positions("labels"),
            "y": array("labels"),
            **dict.fromkeys(["before", "after"], either(array("labels"), array("labels classes"))),
        },
    ),
    Kind(
        "combination_model",
        CombinationModel,
        {
            "model": Field(instance(StepModel, ColumnwiseModel), "rule"),
            "widths": tuple_of(COUNT, "3"),
            "columns": tuple_of(optional(tuple_of(ANY)), "3"),
            "returns_vector": FLAG,
            "row_encoder": Field(optional(instance(RowEncoder)), default=None),
            "intervals": Field(optional(instance(Intervals)), default=None),
        },
        check=consistency.combination_model,
    ),
    Kind(
        "combination_result",
        CombinationResult,
        {
            "scores": either(array("rows"), array("rows columns")),
            "relevance": either(array("references"), array("targets references")),
            "gain": _PER_TARGET,
            "gain_stderr": _PER_TARGET,
            "gain_from_references": _PER_TARGET,
            "metric": TEXT,
            "method": TEXT,
            "reference_names": tuple_of(ANY, "references"),
            "reference_groups": tuple_of(tuple_of(ANY, "2"), "references"),
            "model": instance(CombinationModel),
            "metrics": Field(dict_of(tuple_of(_PER_TARGET, "2")), default={}),
            "notes": Field(tuple_of(TEXT), default=()),
            "validation": Field(either(_VALIDATION, tuple_of(_VALIDATION, "targets")), default=None),
        },
        check=consistency.combination_result,
    ),
]

_COMBINER: dict[str, Rule | Field] = _INPUT_COLUMNS | {
    "n_features_in": Field(size("features"), default=UNSET),  # a list of texts has none
    "result": instance(CombinationResult),
    "charts": dict_of(dict_of(ANY)),
    "domains": dict_of(instance(ReferenceDomain)),
    "predictor": ANY,
    "predictor_names": Field(optional(tuple_of(ANY)), default=None),
    "output_widths": Field(dict_of(COUNT), "widths_"),
    "row_encoder": Field(optional(instance(RowEncoder)), default=None),
}
_COMBINED_MODEL: dict[str, Rule | Field] = _COMBINER | {
    "predictor_width": COUNT,
    "references": dict_of(ANY),
    "reference_names": Field(dict_of(optional(tuple_of(ANY))), default={}),
    "features": ANY,
}

_BLACK_BOXES = [
    Kind("black_box", Absent, {}),
    Kind(
        "reference_domain",
        ReferenceDomain,
        # Its constructor checks them.
        dict.fromkeys(["X", "predictors", "name", "same_space", "chart", "clip", "batch_size"], ANY)
        | {"match_columns": Field(FLAG, default=False)},
        unsaved=["cache"],  # a cache unpickles what it finds, so a file may not say where it is
    ),
    EstimatorKind(
        "predictor_combiner",
        PredictorCombiner,
        _COMBINER
        | {
            "scores_class_pairs": Field(FLAG, default=False),
            "reference_columns": Field(optional(tuple_of(ANY)), "own_columns_"),
        },
        check=consistency.predictor_combiner,
    ),
    Kind(
        "class_columns",
        ClassColumns,
        {
            "classes": array("classes", "O b1 i4 i8 u8 f8"),
            "columns": array("classes", "i4 i8"),
            "has_probabilities": FLAG,
        },
    ),
    EstimatorKind(
        "combined_classifier",
        CombinedClassifier,
        _COMBINED_MODEL | {"class_columns": instance(ClassColumns)},
        check=consistency.combined_classifier,
    ),
    EstimatorKind("combined_regressor", CombinedRegressor, _COMBINED_MODEL, check=consistency.combined_model),
]

KINDS = {kind.name: kind for kind in (*_KERNELS, *_CHARTS, *_ROWS, *_COMBINATIONS, *_BLACK_BOXES)}
