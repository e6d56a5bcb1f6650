"""Writes the version-2 fixtures that are missing, each with its outputs. Never remake a released one.

tests/test_storage_version2.py imports `open_model` and `output_of`, so their inputs must not change either.
"""

from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

import pcfast
from pcfast._steps import StepModel, source, step
from pcfast.storage import VERSION

FOLDER = Path(__file__).parent
N, N_LABELS = 64, 48
WORDS = ["Good", "bad!", "fine?", "naïve", "日本", "x_1", "don't", "€5", "🙂", "slow", "fast"]


def numbers(n_rows: int, width: int, seed: int) -> np.ndarray:
    """Scattered values without a random generator, whose stream NumPy may change."""
    index = np.arange(n_rows * width).reshape(n_rows, width) + 1000 * seed
    return 2 * np.sin(index**2 % 1009.0)


def rows(name: str, seed: int) -> Any:
    """Seed 0 gives the rows of the fit, and 1 new ones."""
    X = numbers(N, 90 if name == "chart_radial" else 3, seed)
    if name == "sparse":
        return scipy.sparse.csr_array(np.maximum(numbers(N, 104, seed) - 1.9, 0))
    if name != "table":
        return X
    codes = (1000 * abs(X)).astype(int)
    return pd.DataFrame(
        {
            "number": np.where(codes[:, 0] % 9, X[:, 1], np.nan),
            "category": [("a", "b", None)[code % 3] for code in codes[:, 0]],
            "date": [datetime(2020, 1, 1) + timedelta(hours=7 * int(code)) for code in codes[:, 1]],
            "text": [" ".join(WORDS[code % len(WORDS)] for code in row) for row in codes],
            "vector": list(X[:, :2]),
        }
    )


def regressor(X: Any) -> np.ndarray:
    return np.asarray(X)[:, 0]


def classifier(X: Any) -> np.ndarray:
    return np.asarray(X)[:, :2] * [1, -1]


def reference(X: Any) -> np.ndarray:
    return np.asarray(X)[:, 1] ** 2


def domains() -> list[pcfast.ReferenceDomain]:
    chart = pcfast.ChartMap(None, n_landmarks=6, max_iter=3)
    return [pcfast.ReferenceDomain(numbers(20, 2, 2), {"box": np.tanh}, name="other", chart=chart)]


def every_step() -> StepModel:
    """A sum to which each operation adds, whether or not a fit chooses it."""
    x, points = source("references", 2), numbers(6, 2, 3)
    squares, first = step("square", x), step("take", x, columns=[0])
    terms = [
        step("constant", x, values=[0.5, -1.0]),
        step("concat", first, step("row_max", x)),
        step("multiply", x, first),
        step("scatter_add", x, first, columns=[1]),
        step("clip", x, low=-1.0, high=[0.5, 1.5]),
        step("soft_clip", x, low=-1.0, high=1.0, margin=0.3),
        step("arcsinh", x),
        step("sqrt", squares),
        step("log", step("affine", squares, center=-1.0, scale=[2.0, 3.0], shift=0.5)),
        step("exp", x),
        step("fill", step("affine", x, shift=[0.0, np.nan]), first),
        step("softmax", x),
        step("normalize", x, order=1, epsilon=1.0),
        step("normalize", x, order=2, epsilon=1.0),
        step("rbf", x, landmarks=points, coefficients=points, gamma=0.3),
        step("neighbors", x, anchors=points, values=points, count=3, tolerance=1e-3),
    ]
    return StepModel(step("matmul", step("add", *terms), weights=[[1.0], [0.7]], bias=[0.1]))


def fit(name: str) -> Any:
    X, few = numbers(N, 3, 0), {"n_landmarks": 6, "max_iter": 3, "early_stopping": False}
    scores, references, truth = X[:, 0], X[:, 1:] ** 2, X[:, 0] + X[:, 1] ** 2
    y = np.where(np.arange(N) < N_LABELS, truth, np.nan)
    sample = np.c_[numbers(20, 1, 2), numbers(20, 1, 3).round(), np.eye(2)[np.arange(20) % 2]]
    match name:
        case "reference_sample":
            return pcfast.ReferenceSample(X, [0.1, 0.5], length_scale="std")
        case "nystroem":
            return pcfast.Nystroem(n_components=5).fit(X)
        case "ranksvm_linear" | "ranksvm_rbf":
            return pcfast.RankSVM(kernel=name.removeprefix("ranksvm_"), n_components=6).fit(X, truth)
        case "chart_columns":
            return pcfast.ChartMap(sample, start="axes", match_columns=True, **few).fit(X)
        case "chart_radial":  # a fit ends in one only by chance
            return pcfast.load(FOLDER.parent / "v1" / "chart_radial.npz")
        case "joint":
            return pcfast.combine(scores, references, y=y, method=name, settings={"n_landmarks": 6})
        case "diffusion":
            return pcfast.combine(scores, references, y=y, method=name)
        case "table" | "sparse":
            return pcfast.combine(scores, references, y=y, X=rows(name, 0))
        case "steps" | "saturation":
            result = pcfast.combine(scores, references, y=np.where(np.arange(N) < 5, y, np.nan))
            rule = every_step() if name == "steps" else StepModel(source("scores", 1))
            return replace(result, model=replace(result.model, rule=rule))
        case "combiner":
            return pcfast.PredictorCombiner(domains(), predictor=regressor).fit(X, y)
        case "regressor":
            return pcfast.CombinedRegressor(regressor, references={"square": reference}).fit(X, y)
        case "classifier":
            labels = [*np.array(["a", "b", "c"])[np.digitize(-truth, [-4, -1])][:N_LABELS], *[None] * 16]
            return pcfast.CombinedClassifier(classifier, classes=["b", "c"]).fit(X, labels)


BLACK_BOXES: dict[str, dict[str, Any]] = {
    "combiner": {"domains": {"other": {"box": np.tanh}}, "predictor": regressor},
    "regressor": {"predictor": regressor, "references": {"square": reference}},
    "classifier": {"predictor": classifier},
}
NAMES = [
    *("reference_sample", "nystroem", "ranksvm_linear", "ranksvm_rbf", "chart_columns", "chart_radial"),
    *("joint", "diffusion", "table", "sparse", "steps", "saturation", *BLACK_BOXES),
]


def open_model(name: str, path: Path) -> Any:
    return pcfast.load(path, **BLACK_BOXES.get(name, {}))


def output_of(name: str, model: Any) -> np.ndarray:
    """The model's outputs for 16 new rows."""
    X, plain = rows(name, 1)[:16], numbers(N, 3, 1)[:16]
    scores, references = plain[:, 0], plain[:, 1:] ** 2
    match name:
        case "reference_sample":
            return np.array([model.mmd2(X), model.test(X, n_permutations=9).statistic])
        case "nystroem" | "chart_columns" | "chart_radial":
            return np.asarray(model.transform(X))
        case "joint" | "diffusion" | "steps":
            return model.predict(scores, references)
        case "saturation":
            return model.predict(np.sign(scores) * np.finfo(float).max, references)
        case "table" | "sparse":  # the encoding too, as the fit may ignore some of it
            return np.c_[model.predict(scores, references, X), model.model.row_encoder.transform(X)]
        case "regressor":
            return np.c_[model.predict(X), model.predict_interval(X, coverage=0.8)]
        case "classifier":
            return model.predict_proba(X)
    return model.predict(X)


if __name__ == "__main__":
    assert VERSION == 2
    for name in NAMES:
        if not (path := FOLDER / f"{name}.npz").exists():
            model = fit(name)
            pcfast.save(model, path)
            with np.load(path) as entries:
                stored = dict(entries)
            np.savez_compressed(path, **stored)
            np.save(FOLDER / f"{name}.npy", output_of(name, model))
