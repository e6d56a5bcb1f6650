"""Markdown tables and their numbers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

MISSING = "not run"


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def signed(value: float, digits: int = 2) -> str:
    return MISSING if np.isnan(value) else f"{round(value, digits) + 0.0:+.{digits}f}".replace("-", "−")
