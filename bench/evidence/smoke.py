"""Tiny synthetic sets under the real names, to check that the command runs. Their results mean nothing."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from .data import AMAZON, CALTECH

N_TRAIN = 30


def write_synthetic_sets(folder: Path, n_rows: int = 150) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for name, n_features in {"pubfig": 6, "osr": 5, "atp1d": 4, AMAZON: 8, CALTECH: 8}.items():
        classes = np.arange(n_rows) % 3
        X = rng.normal(size=(3, n_features))[classes] + rng.normal(size=(n_rows, n_features))
        if name in (AMAZON, CALTECH):
            np.savez(folder / name, X=np.exp(X), y=classes)
        else:
            Y = np.column_stack([classes, classes + X[:, 0]])
            np.savez(folder / name, X=X, Y=Y, target_names=["first", "second"])
