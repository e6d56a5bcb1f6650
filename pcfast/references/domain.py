"""ReferenceDomain: black boxes, with a sample of the inputs that they were made for."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Hashable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.utils import gen_batches

from .._inputs.checks import Array, as_floats, as_rows
from .._inputs.containers import take_rows
from .._inputs.forms import TableForm
from .._inputs.matching import column_labels, labels_of
from .._inputs.options import check_choice, check_count, check_flag
from .._runtime.progress import progress
from ..alignment.chart import ChartMap
from ..alignment.inputs import shared_columns
from .black_box import BATCH_SIZE, BlackBoxError, call_black_box, check_width
from .interfaces import MAPPING_METHODS, check_black_box, fitted_columns

_BLOCK_ELEMENTS = 1 << 22
_KEY_ROWS = 64
_BUILT_IN_CHARTS = ("identity", "moments", "learnt")


class TargetRows(NamedTuple):
    """The target's rows as a numeric `matrix` with the labels `columns`, and as they came."""

    matrix: Array
    columns: Any
    raw: Any = None
    is_encoded: bool = False  # whether the matrix has other columns than the raw rows


@dataclass(frozen=True, eq=False, repr=False)
class ReferenceDomain:
    """Predictors made for other data, and a sample of that data. All of them share the domain's chart.

    Parameters
    ----------
    X : array of shape (M, d)
        A sample of the predictors' inputs. It needs no labels.
    predictors : a dict by name, a list, or a single predictor
        Each is a callable from an array of rows to one score a row or to several columns, a fitted
        scikit-learn model, or a torch module.
    name : optional
        The domain's name in results and errors. By default its position.
    same_space : bool or None
        Whether the target's columns are the same features. If so, the identity and moment-matched charts
        are candidates beside the learnt one. None assumes so if the columns agree in number and labels.
    chart : optional
        Replaces those candidates: "identity", "moments", "learnt", a ChartMap (an unfitted one is copied
        and fitted, with this X as its reference), any fitted transformer or callable from the target's
        rows to this domain's, or a dict of such candidates by name.
    match_columns : bool
        Give the charts that are fitted here `match_columns=True`, so that each mapped column has the
        sample's range, spread and kind of values. The identity is left alone if it was asked for.
    clip : bool
        Keep each column within the sample's range under every chart, including those that you give.
    batch_size : int, or a dict by predictor name
        The most rows in one call. The default is 1024.
    cache : a folder or a joblib.Memory, optional
        Keeps each batch's outputs on disk, under the domain, the predictor's name and the rows.
        Clear it or rename a predictor when that predictor changes.
    """

    X: Any
    predictors: Any
    _: KW_ONLY
    name: Hashable = None
    same_space: bool | None = None
    chart: Any = None
    match_columns: bool = True
    clip: bool = False
    batch_size: int | Mapping[Hashable, int] = BATCH_SIZE
    cache: str | os.PathLike[str] | joblib.Memory | None = None

    def __post_init__(self) -> None:
        as_rows("The domain's X", self.X)
        object.__setattr__(self, "predictors", by_name(self.predictors))
        if not self.predictors:
            raise ValueError("predictors is empty, but a domain needs at least one.")
        for name, predictor in self.predictors.items():
            check_black_box(f"predictors[{name!r}]", predictor)
        if not isinstance(self.name, Hashable):
            raise TypeError(f"name must be hashable, such as a string, got {self.name!r}.")
        if self.same_space is not None:
            check_flag("same_space", self.same_space)
        check_flag("match_columns", self.match_columns)
        check_flag("clip", self.clip)
        if self.chart is not None and not self.given_charts():
            raise ValueError("chart is an empty dict, but a domain needs at least one.")
        for chart in self.given_charts().values():
            if isinstance(chart, str):
                check_choice("chart", chart, _BUILT_IN_CHARTS)
            elif not isinstance(chart, ChartMap):
                check_black_box("chart", chart, MAPPING_METHODS)
        if not isinstance(self.cache, str | os.PathLike | joblib.Memory | None):
            raise TypeError(f"cache must be a folder or a joblib.Memory, got {self.cache!r}.")
        self._batch_sizes()

    def __sklearn_clone__(self) -> Self:
        return self  # a clone of a fitted black box would be unfitted

    def __repr__(self) -> str:
        name = "" if self.name is None else f", name={self.name!r}"
        return f"ReferenceDomain(X of shape {self._shape}, predictors={list(self.predictors)}{name})"

    def given_charts(self) -> dict[Hashable, Any]:
        """The `chart` option as a dict by name."""
        if self.chart is None or isinstance(self.chart, Mapping):
            return dict(self.chart or {})
        return {self.chart if isinstance(self.chart, str) else "given": self.chart}

    def candidate_charts(
        self, X: Any, width: int, random_state: int, n_threads: int | None
    ) -> dict[Any, Any]:
        """The charts for a target X of `width` columns. The ChartMaps among them may be unfitted."""
        needed_by = "same_space=True" if self.same_space else ""
        columns = shared_columns(X, self.X, (width, self.width), needed_by=needed_by)
        is_shared = columns is not None and self.same_space in (None, True)
        charts = self.given_charts() or {
            name: name for name in (_BUILT_IN_CHARTS if is_shared else ["learnt"])
        }
        for name, chart in charts.items():
            if isinstance(chart, str):
                is_asked_for = chart == "identity" and (self.same_space or self.chart is not None)
                charts[name] = ChartMap(
                    self.X,
                    match_columns=self.match_columns and not is_asked_for,
                    random_state=random_state,
                    n_threads=n_threads,
                )
                if chart != "learnt":
                    charts[name].set_params(start=chart, max_iter=0)
                elif not is_shared:
                    charts[name].set_params(start="axes")
            elif is_unfitted_chart(chart):
                charts[name] = clone(chart).set_params(
                    X_reference=self.X, match_columns=self.match_columns or chart.match_columns
                )
        return charts

    def evaluate(
        self,
        label: Hashable,
        charts: Mapping[Hashable, Any],
        rows: Array,
        columns: Any,
        raw: Any = None,
        is_encoded: bool = False,
    ) -> dict[tuple[Hashable, Hashable], Array]:
        """Each predictor's outputs on `rows` under each chart, by (chart, predictor). See `TargetRows`.

        Rows are mapped a block at a time, so all mapped rows are never held at once.
        """
        sizes, width, own_columns = self._batch_sizes(), self.width, labels_of(self.X, "columns")
        largest = max(sizes.values())
        step = largest * max(1, _BLOCK_ELEMENTS // (largest * max(width, rows.shape[1])))
        call = self._caller()
        outputs: dict[tuple[Hashable, Hashable], list[Array]] = {}
        with progress(f"Calling domain {label!r}", len(rows) * len(charts) * len(sizes)) as bar:
            for chart_name, chart in charts.items():
                where = f"of domain {label!r}" + (f" (under chart {chart_name!r})" if len(charts) > 1 else "")
                is_users = raw is not None and not isinstance(chart, ChartMap)
                takes_raw = is_users and (is_encoded or fitted_columns(chart) is not None)
                for run in gen_batches(len(rows), step):
                    block = take_rows(raw if takes_raw else rows, run)
                    title = f"Chart {chart_name!r} of domain {label!r}"
                    mapped = self._map_rows(title, chart, block, columns)
                    for name, size in sizes.items():
                        title = f"Reference {name!r} {where}"
                        batches = outputs.setdefault((chart_name, name), [])
                        for part in gen_batches(len(mapped), size):
                            batch = mapped[part]
                            given = self._like_sample(self.predictors[name], batch)
                            try:
                                batches.append(call(title, self.predictors[name], given, own_columns))
                            except BlackBoxError as error:
                                self._note_signs(error, batch)
                                raise
                            check_width(title, batches[-1], batches[0].shape[1])
                            bar.update(len(batch))
        return {key: np.vstack(outputs.pop(key)) for key in list(outputs)}

    def _map_rows(self, title: str, chart: Any, rows: Any, columns: Any) -> Array:
        outputs = call_black_box(title, chart, rows, columns, MAPPING_METHODS)
        mapped = outputs.in_order(column_labels(self.X)).values
        if mapped.shape[1] != self.width:
            raise BlackBoxError(
                f"{title} returned {mapped.shape[1]} column(s), but the domain's X has {self.width}."
            )
        return np.clip(mapped, *self._range) if self.clip else mapped

    def _like_sample(self, predictor: Any, batch: Array) -> Any:
        """Rows in the shape of the sample's, or for a model of a table, its kind of table with its dtypes."""
        if len(self._shape) > 2:
            return batch.reshape(-1, *self._shape[1:])
        columns = labels_of(self.X, "columns")
        if columns is None or not self.match_columns or fitted_columns(predictor) is None:
            return batch
        return self._form.build(batch, columns)

    @cached_property
    def _form(self) -> TableForm:
        return TableForm.of(self.X)

    def _note_signs(self, error: BlackBoxError, batch: Array) -> None:
        """Point to the likeliest cause of a failure that is not the predictor's own."""
        columns = np.flatnonzero((self._range[0] >= 0) & (batch.min(axis=0) < 0))
        if len(columns):
            error.add_note(
                f"Mapped rows are negative in column {columns[0]}, where the domain's X never is. "
                "If that is the cause, pass clip=True to the ReferenceDomain."
            )

    @cached_property
    def _range(self) -> tuple[Array, Array]:
        sample = as_rows("X", self.X)
        return sample.min(axis=0), sample.max(axis=0)

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        return as_floats("X", self.X).shape

    @property
    def width(self) -> int:
        """How many numbers a row of the sample has."""
        return math.prod(self._shape[1:])

    def _caller(self) -> Callable[..., Array]:
        """A predictor's call, through the cache if there is one."""
        if self.cache is None:
            return partial(_cached_call, "")
        memory = self.cache if isinstance(self.cache, joblib.Memory) else joblib.Memory(self.cache, verbose=0)
        # Two domains may have the same names and be given the same rows, so the key holds the sample too.
        sample = joblib.hash(as_rows("X", self.X[:_KEY_ROWS]))
        return partial(memory.cache(_cached_call, ignore=["box"]), sample)

    def _batch_sizes(self) -> dict[Hashable, int]:
        sizes = self.batch_size
        if not isinstance(sizes, Mapping):
            return dict.fromkeys(self.predictors, check_count("batch_size", sizes))
        if unknown := [name for name in sizes if name not in self.predictors]:
            raise ValueError(f"batch_size names {unknown[0]!r}, which is not one of the predictors.")
        return {
            name: check_count(f"batch_size[{name!r}]", sizes.get(name, BATCH_SIZE))
            for name in self.predictors
        }


def by_name(predictors: Any) -> dict[Hashable, Any]:
    """Predictors as a dict. Those without names get their positions."""
    if isinstance(predictors, Mapping):
        return dict(predictors)
    return dict(enumerate(predictors if isinstance(predictors, list | tuple) else [predictors]))


def is_unfitted_chart(chart: Any) -> bool:
    """Whether this is a ChartMap that has yet to be fitted."""
    return isinstance(chart, ChartMap) and not hasattr(chart, "chart_")


def _cached_call(sample: str, name: str, box: Any, rows: Any, columns: Any) -> Array:
    return call_black_box(name, box, rows, columns).values
