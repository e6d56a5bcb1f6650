"""Tiny synthetic sets under the real names, to check that the command runs. Their results mean nothing."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from .data import AMAZON, CALTECH, RESNET_SETS, Study

N_TRAIN = 30
LABEL_COUNTS = (20,)


def synthetic_study(folder: Path) -> Study:
    write_synthetic_sets(folder / "data")
    write_synthetic_tasks(folder / "data")
    return Study(folder / "data", folder, N_TRAIN, LABEL_COUNTS)


def write_synthetic_sets(folder: Path, n_rows: int = 150) -> None:
    (folder / "models").mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    widths = {"pubfig": 6, "osr": 5, "atp1d": 4, AMAZON: 8, CALTECH: 8} | dict.fromkeys(RESNET_SETS, 7)
    for name, n_features in widths.items():
        classes = np.arange(n_rows) % 3
        X = rng.normal(size=(3, n_features))[classes] + rng.normal(size=(n_rows, n_features))
        if name in (AMAZON, CALTECH):
            np.savez(folder / name, X=np.exp(X), y=classes)
        else:
            Y = np.column_stack([classes + X[:, 1] * (name == "atp1d"), classes + X[:, 0]])
            fields = {"X": X, "Y": Y, "target_names": ["first", "second"]}
            if name in RESNET_SETS:
                np.savez(folder / "models" / name, logits=X[:, :4] - X[:, -4:], **fields)
            else:
                np.savez(folder / name, **fields)


def write_synthetic_tasks(folder: Path, n_rows: int = 680) -> None:
    """Two tables with text and blanks and two models' outputs. One of each is held out."""
    for part in ("tables", "models"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    logits = X + rng.normal(size=X.shape)
    values, classes = logits.sum(axis=1), logits.argmax(axis=1)

    columns = {
        "a": X[:, 0],
        "b": np.where(X[:, 1] > 2, np.nan, X[:, 1]),
        "c": np.where(X[:, 2] > 0, "up", None),
    }
    for name, target in {"abalone": values, "segment": np.array(["x", "y", "z"])[classes]}.items():
        pd.DataFrame(columns | {"target": target}).to_csv(folder / "tables" / f"{name}.csv.gz", index=False)
    index = pd.DataFrame({"name": ["abalone", "segment"], "task": ["regression", "multiclass"]})
    index.to_csv(folder / "tables" / "index.csv", index=False)

    references = logits + rng.normal(size=X.shape)
    np.savez(folder / "models" / "sentiment_nyt", scores=5 * X[:, 0], references=references, X=X, y=values)
    np.savez(folder / "models" / "topic_agnews", scores=X / 10, references=references, X=X, y=classes)
