"""Working through many rows in bounded memory."""

from __future__ import annotations

from collections.abc import Iterator

_BLOCK_ELEMENTS = 1 << 20


def row_blocks(n_rows: int, width: int = 256) -> Iterator[slice]:
    """Slices of rows of about this width that each stay in cache."""
    step = max(1, _BLOCK_ELEMENTS // max(width, 64))
    return (slice(start, start + step) for start in range(0, n_rows, step))
