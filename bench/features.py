"""Synthetic rows like a network's pooled activations: clustered, non-negative, with a long spectrum."""

from __future__ import annotations

import numpy as np

_LATENT, _CLASSES, _BLOCK = 256, 50, 8192


def activations(n_rows: int, n_features: int, seed: int, out: np.ndarray | None = None) -> np.ndarray:
    """float32 rows, written into `out` if given. Each seed is another distribution."""
    rng = np.random.default_rng(seed)
    spectrum = np.arange(1, _LATENT + 1) ** -rng.uniform(0.45, 0.65)
    spectrum /= np.linalg.norm(spectrum)
    mixing = (rng.standard_normal((_LATENT, n_features)) * spectrum[:, None]).astype(np.float32)
    centres = rng.standard_normal((_CLASSES, _LATENT), dtype=np.float32)
    out = np.empty((n_rows, n_features), np.float32) if out is None else out
    for start in range(0, n_rows, _BLOCK):
        size = min(_BLOCK, n_rows - start)
        latent = centres[rng.integers(_CLASSES, size=size)] + rng.standard_normal((size, _LATENT), dtype="f4")
        noise = rng.random((size, n_features), dtype=np.float32)
        out[start : start + size] = np.maximum(latent @ mixing + noise - 0.5, 0)
    return out
