"""What the combiner, the classifier and the regressor share: charts, black-box calls and `combine`."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Self

import joblib
import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags

from .._inputs.checks import Array, as_rows
from .._inputs.encoder import RowEncoder
from .._inputs.fitted import replace_fitted_state
from .._inputs.forms import as_table
from .._inputs.options import Seed, as_generator
from ..combination.api import combine
from ..combination.result import CombinationResult
from ..references.black_box import check_width
from ..references.domain import ReferenceDomain, TargetRows
from ..references.outputs import Names
from .domains import Blocks, Charts, Domains, as_spares, by_label, call_domains, fit_charts
from .rows import columns_of

_BLACK_BOXES = ("predictor", "references", "features")


class BaseCombiner(BaseEstimator):
    """An estimator around fitted black boxes, which it never changes and its clones share."""

    predictor: Any
    domains: Sequence[ReferenceDomain]
    random_state: Seed
    n_threads: int | None
    n_jobs: int | None

    result_: CombinationResult
    charts_: Charts
    domains_: Domains
    predictor_: Any
    predictor_names_: Names | None  # of its output's columns
    widths_: dict[tuple[Hashable, Hashable, Hashable], int]
    row_encoder_: RowEncoder | None  # for the charts

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn, but an option such as `predictor__alpha` is set on a copy of that model."""
        for name in {key.partition("__")[0] for key in params if "__" in key}.intersection(_BLACK_BOXES):
            params[name] = copy.deepcopy(params.get(name, getattr(self, name, None)))
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        """An unfitted copy that shares the black boxes, since a clone of a fitted one would be unfitted."""
        shared = {name: value for name, value in vars(self).items() if name in _BLACK_BOXES}
        bare = copy.copy(self)
        bare.__dict__.update(dict.fromkeys(shared))
        return BaseEstimator.__sklearn_clone__(bare).set_params(**shared)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def __sklearn_tags__(self) -> Tags:
        """Any rows can be encoded, so it is the predictor that decides which are accepted."""
        tags = super().__sklearn_tags__()
        if isinstance(self.predictor, BaseEstimator):
            theirs, ours = get_tags(self.predictor).input_tags, tags.input_tags
            ours.allow_nan, ours.sparse, ours.string = theirs.allow_nan, theirs.sparse, theirs.string
        return tags

    def _seed(self) -> int:
        """One number that seeds every chart, in this process or another."""
        drawn = as_generator(self.random_state).integers(2**31)
        return int(self.random_state if isinstance(self.random_state, int | np.integer) else drawn)

    def _fit_combination(
        self,
        rows: Any,
        features: Any,
        scores: Any,
        own: Blocks,
        request: dict[str, Any],
        state: dict[str, Any],
        notes: Sequence[str],
    ) -> None:
        """Fit the charts, call the domains and combine, then take on `state` with the outcome.

        `features` are the rows, or the user's embedding of them. `request` has the keywords for `combine`.
        """
        domains, charts, blocks = by_label(self.domains), {}, own
        state["row_encoder_"] = None
        if domains:
            state["row_encoder_"], matrix = RowEncoder.fit_transform(features)
            target = _target_rows(rows, features, matrix, state)
            table = target.matrix if target.columns is None else as_table(target.matrix, target.columns)
            earlier, spares = getattr(self, "_spare_charts", (None, {}))
            spares = spares if spares and earlier == self._digest(table) else {}
            charts = fit_charts(domains, table, spares, request["random_state"], self.n_threads, self.n_jobs)
        try:
            if domains:
                blocks = call_domains(domains, charts, target, self.n_jobs) | own
            keys = [(*key, column) for key, block in blocks.items() for column in range(block.shape[1])]
            result = combine(
                scores,
                _side_by_side(blocks),
                X=features,
                reference_names=[(domain, name, column) for domain, _, name, column in keys],
                reference_groups=[key[:2] for key in keys],
                n_threads=self.n_threads,
                n_jobs=self.n_jobs,
                **request,
            )
        except Exception:
            if domains:
                self._spare_charts = self._digest(table), as_spares(charts)
            raise
        result = replace(result, notes=(*notes, *result.notes))
        widths = {key: block.shape[1] for key, block in blocks.items()}
        state |= {"result_": result, "charts_": charts, "domains_": domains, "widths_": widths}
        replace_fitted_state(self, state)
        self.__dict__.pop("_spare_charts", None)

    def _reference_columns(self, rows: Any, features: Any, own: Blocks) -> Array | None:
        """All the references on new rows, in the order of the fit."""
        if not self.domains_:
            return _side_by_side(own)
        encoder = self.row_encoder_
        matrix = as_rows("X", features) if encoder is None else encoder.transform(features)
        target = _target_rows(rows, features, matrix, self.__dict__)
        blocks = call_domains(self.domains_, self.charts_, target, self.n_jobs)
        for key, block in blocks.items():
            check_width(f"Reference {key[2]!r} of domain {key[0]!r}", block, self.widths_[key])
        return _side_by_side(blocks | own)

    def _digest(self, X: Any) -> str:
        seed = self.random_state if isinstance(self.random_state, int | np.integer) else None
        return joblib.hash((X, seed))


def _target_rows(rows: Any, features: Any, matrix: Array, state: dict[str, Any]) -> TargetRows:
    encoder = state.get("row_encoder_")
    if not matrix.shape[1]:
        raise ValueError("X has no column that a chart could map: all are blank, or never repeat a word.")
    if features is not rows or scipy.sparse.issparse(rows) or (encoder and not encoder.is_numeric):
        return TargetRows(matrix, None, rows, is_encoded=True)
    return TargetRows(matrix[:, : encoder.n_columns] if encoder else matrix, columns_of(state), rows)


def _side_by_side(blocks: Blocks) -> Array | None:
    return np.hstack(list(blocks.values())) if blocks else None
