"""HSIC between every two of many samples, with each kernel matrix computed once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _native
from .._inputs.checks import Array, as_rows
from .._inputs.matching import labels_of, match_labels
from .._inputs.options import check_flag
from .._runtime.threads import resolve_threads
from .bandwidth import Gamma
from .centring import Centring
from .factors import RESIDUAL, Factor, affordable_rank, factor_of
from .grids import MOST_FEATURES
from .hsic import hsic, lost_digits, pack_together
from .inputs import Kernel, as_length_scale
from .rounding.hsic import hsic_holds, pack_rounded

_GROUP = 32  # samples of either list in one pass
_NORMALIZED_BUDGET = {4: 1e-4, 8: 1e-9}
_FLOATS = np.dtype(np.float32), np.dtype(np.float64)
_SLAB_NUMBERS = 1 << 22
_JOINED_COLUMNS = 480
_ROWS_FOR_GRIDS = 8192  # from here on, a grid for each pair costs less than a shared pass over the pairs


def hsic_matrix(
    samples: Any,
    others: Any = None,
    *,
    gamma: Gamma = "mean",
    normalize: bool = True,
    unbiased: bool = False,
    length_scale: Any = None,
    n_threads: int | None = None,
) -> Array:
    """`hsic` of every two `samples`, or of each of them (rows) with each of the `others` (columns).

    Parameters
    ----------
    samples, others : lists of arrays with the same rows and any columns; a vector is one column. To screen
        the columns of a matrix against a target, pass `list(X.T), [y]`.
    gamma, length_scale : as in `hsic`, for every sample. A rule is applied to each sample's own rows.
    normalize : unlike in `hsic`, the default is CKA, by which different pairs can be compared.
    unbiased, n_threads : as in `hsic`.
    """
    threads, normalize = resolve_threads(n_threads), check_flag("normalize", normalize)
    named = _named("samples", samples)
    n_left = len(named)
    named |= {} if others is None else _named("others", others)
    pool = _Pool(named, gamma, length_scale, check_flag("unbiased", unbiased), normalize, threads)
    left = np.arange(n_left)
    right = left if others is None else np.arange(n_left, len(named))
    values = pool.between(left, right) if len(left) >= len(right) else pool.between(right, left).T
    if others is None:
        values = np.tril(values) + np.tril(values, -1).T
    return np.clip(values, None if unbiased else 0.0, 1.0 if normalize else np.inf, order="C")


def _named(name: str, samples: Any) -> dict[str, Any]:
    if isinstance(samples, Mapping | str) or hasattr(samples, "columns") or not np.iterable(samples):
        raise TypeError(
            f"{name} must be a list of samples, got {type(samples).__name__}. "
            "For the columns of a table, pass [table[column] for column in table.columns]."
        )
    if isinstance(samples, np.ndarray) and samples.ndim == 1 and samples.dtype != object:
        raise TypeError(f"{name} must be a list of samples, got one vector. Pass [{name}].")
    named = {f"{name}[{index}]": sample for index, sample in enumerate(samples)}
    if not named:
        raise ValueError(f"{name} is empty, but at least one sample is needed.")
    return named


def _as_view(name: str, sample: Any) -> Array:
    """As `as_rows`, but a column of a float matrix stays in place."""
    if (
        type(sample) is np.ndarray
        and sample.ndim == 1
        and sample.dtype in _FLOATS
        and sample.flags.aligned
        and len(sample)
    ):
        return sample[:, None]
    return as_rows(name, sample, finite=False)


def _fill(values: Array, rows: Array, columns: Array, block: Array) -> None:
    place = np.ix_(rows, columns)
    values[place] = np.where(np.isnan(values[place]), block, values[place])


class _Pool:
    """Checked samples, known by position. A route gives NaN for a pair that it cannot hold to the budget."""

    def __init__(
        self, named: dict[str, Any], gamma: Gamma, scale: Any, unbiased: bool, normalize: bool, n_threads: int
    ) -> None:
        self.names, self.given = list(named), list(named.values())
        self.gamma, self.scale, self.normalize, self.n_threads = gamma, scale, normalize, n_threads
        labelled = ((name, labels_of(sample, "index")) for name, sample in named.items())
        owner, labels = next((each for each in labelled if each[1] is not None), ("", None))
        self.rows = [
            _as_view(name, match_labels(name, sample, "index", labels, owner))
            for name, sample in named.items()
        ]
        self.widths = np.array([rows.shape[1] for rows in self.rows])
        for name, rows in zip(self.names, self.rows, strict=True):
            if len(rows) != len(self.rows[0]):
                raise ValueError(
                    f"{self.names[0]} and {name} must have the same rows, "
                    f"but have shapes {self.rows[0].shape} and {rows.shape}."
                )
        self.itemsize = max(rows.itemsize for rows in self.rows)
        self.centring = Centring(len(self.rows[0]), unbiased)
        self.kernels: dict[int, Kernel] = {}

    def kernel(self, index: int) -> Kernel:
        if index not in self.kernels:
            rows = np.ascontiguousarray(self.rows[index])
            scales = as_length_scale("length_scale", self.scale, self.given[index], rows.shape[1])
            self.kernels[index] = Kernel(
                "gamma", self.gamma, {self.names[index]: rows}, self.n_threads, scales
            )
        return self.kernels[index]

    def between(self, many: Array, few: Array) -> Array:
        """The matrix of two lists. If they are one, only its lower triangle."""
        values = np.full((len(many), len(few)), np.nan)
        if many is few:
            values[np.triu_indices(len(many), 1)] = 0
        for itemsize in sorted({self.itemsize, 8}):
            self._by_factors(many, few, values, itemsize)
            for listed, side in (many, values), (few, values.T):
                unsettled = np.flatnonzero(np.isnan(side).any(1))
                side[[at for at in unsettled if self.kernel(listed[at]).spread.max_square == 0]] = 0
        if self.centring.n_rows > _ROWS_FOR_GRIDS:
            on_grid = self.widths[many, None] + self.widths[few] <= MOST_FEATURES
            self._one_by_one(many, few, values, on_grid)
        for itemsize in (2, 4, 8) if self.itemsize == 4 else (8,):  # 2 stands for rounded rows
            self._by_pairs(many, few, values, itemsize)
        self._one_by_one(many, few, values, True, np.float64)
        return values

    def _one_by_one(self, many: Array, few: Array, values: Array, chosen: Any, dtype: Any = None) -> None:
        for row, column in np.argwhere(np.isnan(values) & chosen):
            x, y = self.kernel(many[row]), self.kernel(few[column])
            values[row, column] = hsic(
                *(np.asarray(kernel.samples[0], dtype) for kernel in (x, y)),
                gamma_x=x.gammas,
                gamma_y=y.gammas,
                normalize=self.normalize,
                unbiased=self.centring.unbiased,
                n_threads=self.n_threads,
            )

    def _scaled(self, joint: Array, variances: Array, other_variances: Array) -> Array:
        return joint / np.sqrt(variances)[:, None] / np.sqrt(other_variances) if self.normalize else joint

    def _by_factors(self, many: Array, few: Array, values: Array, itemsize: int) -> None:
        """What is still NaN of single columns among `many`, against those of `few` with a low-rank factor."""
        n = self.centring.n_rows
        singles = np.flatnonzero(np.isnan(values).any(1) & (self.widths[many] == 1))
        if not len(singles) or len(self.kernel(few[0]).gammas) > 1:
            return
        most_rank, step = affordable_rank(n, n // 4), max(self.n_threads, _SLAB_NUMBERS // n)
        open_columns, group, factors = np.flatnonzero(np.isnan(values[singles]).any(0)), [], []
        for column in open_columns:
            factor = factor_of(self.kernel(few[column]), itemsize, most_rank)
            if factor is not None and self.kernel(few[column]).spread.max_square > 0:
                group.append(column)
                # Trimming a factor repays its cost on many columns, and float32's budget has room for it.
                trims = itemsize == 4 and len(singles) > factor.rank
                factors.append(factor.principal().leading(RESIDUAL[4]) if trims else factor)
            if factors and (
                column == open_columns[-1] or sum(each.rank for each in factors) > _JOINED_COLUMNS
            ):
                wanted = singles[np.isnan(values[singles[:, None], group]).any(1)]
                for first in range(0, len(wanted), step):
                    slab = wanted[first : first + step]
                    _fill(
                        values, slab, np.array(group), self._against(many[slab], factors, itemsize, most_rank)
                    )
                group, factors = [], []

    def _against(self, indices: Array, factors: list[Factor], itemsize: int, most_rank: int) -> Array:
        centring, residual = self.centring, RESIDUAL[itemsize]
        columns, gammas = self._columns(indices)
        other = np.hstack([factor.columns for factor in factors])
        found, squares, own, diagonals = _native.factor_moments(
            columns, gammas, other, residual, most_rank, self.normalize, centring.unbiased, self.n_threads
        )
        joint = np.add.reduceat(squares, np.cumsum([0] + [factor.rank for factor in factors[:-1]]), axis=1)
        other_diagonals = np.array([factor.diagonal for factor in factors])
        if centring.unbiased:
            traces = np.outer(diagonals.sum(1), other_diagonals.sum(1))
            joint = centring.of_centred(joint, np.einsum("ik,jk->ij", diagonals, other_diagonals), traces)
        else:
            joint /= centring.pairs
        joint[~found] = np.nan
        if not self.normalize:
            return joint
        grams = [_native.crossprod(factor.columns, factor.columns, 1) for factor in factors]
        other_own = np.array([np.square(gram).sum() for gram in grams])
        variances = [self._variances(own, diagonals), self._variances(other_own, other_diagonals)]
        for each in variances:  # what a factor leaves out may be missing from a variance
            each[each < 2 * residual / _NORMALIZED_BUDGET[self.itemsize]] = np.nan
        return self._scaled(joint, *variances)

    def _variances(self, squares: Array, diagonals: Array) -> Array:
        if not self.centring.unbiased:
            return squares / self.centring.pairs
        return self.centring.of_centred(squares, np.square(diagonals).sum(1), diagonals.sum(1) ** 2)

    def _columns(self, indices: Array) -> tuple[list[Array], list[float] | None]:
        """Single columns and their gammas. The usual options need no `Kernel`, which is slow beside them."""
        if self.scale is None and (not isinstance(self.gamma, str) or self.gamma == "mean"):
            gammas = (
                None if isinstance(self.gamma, str) else [self.kernel(indices[0]).gammas[0]] * len(indices)
            )
            return [self.rows[index] for index in indices], gammas
        kernels = [self.kernel(index) for index in indices]
        return [kernel.samples[0] for kernel in kernels], [kernel.gammas[0] for kernel in kernels]

    def _by_pairs(self, many: Array, few: Array, values: Array, itemsize: int) -> None:
        """What is still NaN, from passes over all pairs of rows, each for a group of either list."""
        open_columns = np.flatnonzero(np.isnan(values).any(0))
        for first in range(0, len(open_columns), _GROUP):
            columns = open_columns[first : first + _GROUP]
            rows = np.flatnonzero(np.isnan(values[:, columns]).any(1))
            among = many is few
            later = np.setdiff1d(rows, columns) if among else rows
            for start in range(0, max(len(later), 1), _GROUP):
                streamed = later[start : start + _GROUP]
                block = self._one_pass(few[columns], many[streamed], among and start == 0, itemsize)
                _fill(values, np.r_[columns, streamed] if among and start == 0 else streamed, columns, block)

    def _one_pass(self, held: Array, streamed: Array, among_held: bool, itemsize: int) -> Array:
        kernels, centring = [self.kernel(index) for index in (*held, *streamed)], self.centring
        samples = (
            pack_rounded(kernels, None, self.n_threads)
            if itemsize == 2
            else pack_together(kernels, None, itemsize, self.n_threads)
        )
        first = 0 if among_held else len(held)
        if samples is None:
            return np.full((len(kernels) - first, len(held)), np.nan)
        dots, margins = _native.list_moments(samples, len(held), among_held, self.n_threads)
        own, diagonal = dots[:, -1], len(kernels[0].gammas)
        np.fill_diagonal(dots[: len(held)], own[: len(held)])
        joint, variances = centring.products(dots[:, :-1], own, margins, diagonal)
        if itemsize == 2:
            joint[~hsic_holds(kernels, samples, variances, centring, self.normalize)[:, : len(held)]] = np.nan
        if self.normalize:
            variances[lost_digits(variances, own / centring.pairs, samples[0].frame.dtype.itemsize)] = np.nan
        return self._scaled(joint, variances, variances[: len(held)])[first:]
