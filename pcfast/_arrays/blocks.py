"""Working through many rows in bounded memory."""

from __future__ import annotations

from collections.abc import Iterator

from sklearn.utils import gen_batches

_BLOCK_ELEMENTS = 1 << 20


def row_blocks(n_rows: int, width: int = 256) -> Iterator[slice]:
    """Slices of rows of about this width that each stay in cache."""
    return gen_batches(n_rows, max(1, _BLOCK_ELEMENTS // max(width, 64))) if n_rows else iter(())
