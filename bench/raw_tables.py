"""The estimators on real tables as they come: python -m bench.raw_tables DATA [--seeds 3]

DATA is the data folder of docs/results.md. A linear pipeline that was trained on 300 rows is deployed. Its
reference is a forest that saw 300 others, and has no answer for a fifth of the rows. Gains are the percent by
which the squared error (the Brier score for classes) falls on unseen rows.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import pcfast

TRAINING_ROWS, SERVED_ROWS, LABEL_COUNTS = 300, 300, (100, 300)


def encoder_for(table: pd.DataFrame) -> Any:
    """What a careful user would write by hand."""
    numeric = list(table.select_dtypes("number"))
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    others = OneHotEncoder(max_categories=12, handle_unknown="ignore", sparse_output=False)
    return make_column_transformer((numbers, numeric), remainder=others)


def in_pandas(rows: Any) -> pd.DataFrame:
    return rows if isinstance(rows, pd.DataFrame) else rows.to_pandas()


def trials(table: pd.DataFrame, has_classes: bool, seed: int) -> Iterator[dict[str, float]]:
    table = table.dropna(subset="target").sample(frac=1, random_state=seed, ignore_index=True)
    y = table.pop("target")
    first = min(2 * TRAINING_ROWS, len(table) // 2 - 100)  # the rows before trained the black boxes
    own, theirs = slice(first // 2), slice(first // 2, first)
    served, unseen = slice(first, first + SERVED_ROWS), slice(first + SERVED_ROWS, None)
    linear, forest = (
        (LogisticRegression(C=0.3, max_iter=500), RandomForestClassifier(40, random_state=0))
        if has_classes
        else (RidgeCV(), RandomForestRegressor(40, max_features=0.4, random_state=0))
    )
    deployed = make_pipeline(encoder_for(table), linear).fit(table[own], y[own])
    other = make_pipeline(encoder_for(table), forest).fit(table[theirs], y[theirs])
    kind, method = (
        (pcfast.CombinedClassifier, "predict_proba") if has_classes else (pcfast.CombinedRegressor, "predict")
    )

    def vendor(rows: Any) -> np.ndarray:
        rows = in_pandas(rows)
        outputs = getattr(other, method)(rows)
        outputs[pd.util.hash_pandas_object(rows, index=False).to_numpy() % 5 == 0] = np.nan
        return outputs

    def predictions(model: Any, rows: Any = table[unseen]) -> np.ndarray:
        found = getattr(model, method)(rows)
        return found @ (model.classes_[:, None] == np.unique(y)) if has_classes else found

    goal = (y[unseen].to_numpy()[:, None] == np.unique(y)) if has_classes else y[unseen].to_numpy()
    before = np.square(predictions(deployed) - goal).sum()
    for n_labels in LABEL_COUNTS:
        rows, labels = table[served], y[served].where(np.arange(SERVED_ROWS) < n_labels)
        raw = kind(deployed, references={"vendor": vendor}).fit(rows, labels)
        by_hand = kind(deployed, references={"vendor": vendor}, features=encoder_for(table)).fit(rows, labels)
        found = {"labels": n_labels}
        for name, model in ("raw", raw), ("encoded by hand", by_hand):
            found[name] = 100 * (1 - np.square(predictions(model) - goal).sum() / before)
        if not has_classes:
            low, high = raw.predict_interval(table[unseen]).T
            found["90% covers"] = 100 * np.mean((low <= goal) & (goal <= high))
        if n_labels == LABEL_COUNTS[0] and seed == 0:
            for name, convert in ("Polars differs", pl.from_pandas), ("Arrow differs", pa.Table.from_pandas):
                model = kind(lambda rows: getattr(deployed, method)(in_pandas(rows)), references=[vendor])
                model.set_params(**{"classes": deployed.classes_} if has_classes else {})
                converted = predictions(model.fit(convert(rows), labels), convert(table[unseen]))
                found[name] = np.abs(converted - predictions(raw)).max()
        yield found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    folder = options.data / "tables"
    fits = pd.DataFrame(
        {"table": name} | found
        for name, task in pd.read_csv(folder / "index.csv")[["name", "task"]].to_numpy()
        for seed in range(options.seeds)
        for found in trials(pd.read_csv(folder / f"{name}.csv.gz"), task != "regression", seed)
    )
    print(fits.groupby(["labels", "table"]).mean().to_string(float_format="{:.3g}".format))
    print(fits.groupby("labels").mean(numeric_only=True).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
