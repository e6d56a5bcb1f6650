"""Rows for the benchmarks: real features from a data folder, or synthetic ones that resemble them."""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np

KINDS = {"text": 384, "pixels": 784, "ResNet": 2048, "GIST": 512, "digits": 256, "word counts": 800}
_LATENT, _CLASSES, _BLOCK = 256, 50, 8192


def activations(n_rows: int, n_features: int, seed: int, out: np.ndarray | None = None) -> np.ndarray:
    """float32 rows like a network's pooled activations: clustered, non-negative, with a long spectrum.

    They are written into `out` if given. Each seed is another distribution.
    """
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


@functools.cache
def rows_of(kind: str, folder: Path | None) -> np.ndarray:
    """All rows of one of the `KINDS`, shuffled. Without a folder, synthetic rows of that width."""
    if folder is None:
        return activations(6000, KINDS[kind], 0)
    patterns = {
        "text": ["models/sentiment_*", "models/intent_*"],
        "pixels": ["coil20"],
        "ResNet": ["models/*_resnet"],
        "GIST": ["osr"],
        "digits": ["usps"],
        "word counts": ["office_*_surf"],
    }[kind]
    paths = sorted(path for pattern in patterns for path in folder.glob(f"{pattern}.npz"))
    rows = np.vstack([np.load(path)["X"] for path in paths], dtype=np.float32)
    if kind == "pixels":  # five crops of each image
        images, corners = rows.reshape(-1, 32, 32), [(0, 0), (0, 4), (2, 2), (4, 0), (4, 4)]
        rows = np.vstack([images[:, i : i + 28, j : j + 28].reshape(-1, 784) for i, j in corners])
    return np.random.default_rng(0).permutation(rows)
