"""A result as text."""

from __future__ import annotations

import textwrap
from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np

from .._inputs.checks import Array

if TYPE_CHECKING:
    from .result import CombinationResult

_TITLES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "kendall": "Kendall's τ",
    "log_loss": "log loss",
    "brier": "Brier score",
}
_LEAST_SHARE = 0.1  # a reference with less is not named
_MOST_NOTES = 10


def reference_label(name: Hashable) -> str:
    """A reference as its user knows it. The estimators name a column (domain, predictor, position)."""
    if isinstance(name, tuple) and len(name) == 3:
        return str(name[1]) if name[0] == "own" else f"{name[0]} / {name[1]}"
    return f"column {name}" if isinstance(name, int) else str(name)


def summary(result: CombinationResult) -> str:
    head = f"CombinationResult(method={result.method!r}, scores of shape {result.scores.shape},"
    head += f" {result.metric} gain"
    if isinstance(result.gain, float):
        added = f"{result.gain_from_references:+.4f} from references"
        lines = [f"{head} {result.gain:+.4f} ± {result.gain_stderr:.4f}, {added})"]
    else:
        lines = [f"{head} {result.gain.mean():+.4f} on average over {len(result.gain)} targets)"]

    if result.metrics:
        title = "cross-validated" if np.size(result.gain) == 1 else "mean over targets"
        lines.append(f"  {title:<18}{'before':>11}{'after':>11}")
        for name, (before, after) in result.metrics.items():
            lines.append(f"  {_TITLES.get(name, name):<18}{_figure(before):>11}{_figure(after):>11}")
        if result.reference_names:
            lines.append(f"  References that helped: {_helpful(result) or 'none that the labels can show'}")
    for note in result.notes[:_MOST_NOTES]:
        lines += textwrap.wrap(note, 100, initial_indent="  Note: ", subsequent_indent=" " * 8)
    if len(result.notes) > _MOST_NOTES:
        lines.append(f"  .notes has {len(result.notes) - _MOST_NOTES:,} more.")
    return "\n".join(lines)


def _figure(values: Array | float) -> str:
    mean = np.nanmean(values)
    return f"{mean:,.0f}" if 1e3 <= mean < 1e8 else f"{mean:#.4g}"


def _helpful(result: CombinationResult) -> str:
    shares: dict[str, float] = {}
    for name, share in zip(result.reference_names, np.atleast_2d(result.relevance).sum(axis=0), strict=True):
        shares[reference_label(name)] = shares.get(reference_label(name), 0.0) + share
    total, ranked = sum(shares.values()), sorted(shares, key=lambda label: -shares[label])
    named = [label for label in ranked if shares[label] >= _LEAST_SHARE * total] or ranked[:1]
    return ", ".join(f"{label} {shares[label] / total:.0%}" for label in named) if total else ""
