"""Made the version-1 fixtures, with pcfast 0.1.0 (commit 91adf5c). Never make them again with a later one.

expected.npz holds, for each model, the arguments of a prediction, its output, and the public attributes.
"""

from operator import attrgetter
from pathlib import Path

import numpy as np
import pandas as pd

import pcfast
from pcfast import ChartMap, ChartObjective, Nystroem, PredictorCombiner, RankSVM, ReferenceDomain
from pcfast.storage import VERSION

assert VERSION == 1
FOLDER, N, RNG = Path(__file__).parent, 72, np.random.default_rng(0)
RESULT = (
    "scores relevance gain gain_stderr gain_from_references metric method reference_names reference_groups"
)
ATTRIBUTES = {
    "Nystroem": "components_ normalization_ gamma_ n_components gamma n_features_in_",
    "RankSVM": "coef_ intercept_ landmarks_ gamma_ kernel C n_features_in_",
    "ChartMap": "X_reference start_ mmd2_ hsic_ n_iter_ gamma_ reference_gamma_ start max_iter n_landmarks",
    "CombinationResult": f"{RESULT} model.columns",
    "PredictorCombiner": "method settings task " + " ".join(f"result_.{name}" for name in RESULT.split()),
}
expected: dict[str, np.ndarray] = {}


def new_rows(values: object) -> np.ndarray:
    """Eight of the rows, eight near them, and eight up to a million spreads away."""
    values = np.asarray(values)
    sizes = np.r_[np.zeros(8), np.full(8, 0.3), 3, 3, 10, 10, 100, 1e3, 1e4, 1e6]
    noise = (RNG.standard_normal(values[:24].shape).T * sizes).T * values.std(axis=0)
    return (values[:24] + noise).astype(values.dtype)


def keep(name: str, model: object, **fitted_on: object) -> None:
    pcfast.save(model, FOLDER / f"{name}.npz")
    arguments = {key: new_rows(value) for key, value in fitted_on.items() if value is not None}
    expected.update({f"{name}/arguments/{key}": value for key, value in arguments.items()})
    expected[f"{name}/output"] = np.asarray((getattr(model, "predict", None) or model.transform)(**arguments))
    for attribute in ATTRIBUTES[type(model).__name__].split():
        value = attrgetter(attribute)(model)
        is_numeric = hasattr(value, "shape") or isinstance(value, float)
        expected[f"{name}/attributes/{attribute}"] = np.asarray(value if is_numeric else repr(value))


def combined(
    name: str, scores: object, references: object = None, X: object = None, **options: object
) -> None:
    keep(name, pcfast.combine(scores, references, X=X, **options), scores=scores, references=references, X=X)


def labels(values: np.ndarray, count: int = 48) -> np.ndarray:
    values = values.astype(float)
    values[count:] = np.nan
    return values


def noisy(values: np.ndarray, size: float) -> np.ndarray:
    return values + size * RNG.standard_normal(values.shape)


def decaying(n_rows: int, width: int, power: float) -> np.ndarray:
    return RNG.standard_normal((n_rows, width)) * np.arange(1, width + 1) ** -power


X, other, alike = RNG.standard_normal((N, 3)), RNG.gamma(2, size=(30, 2)), RNG.gamma(2, size=(30, 3))
X32, table = X.astype(np.float32), pd.DataFrame(X, columns=["a", "b", "é"])
truth = X[:, 0] + X[:, 1] ** 2
scores, references = noisy(X[:, 0], 0.3), noisy(np.column_stack([truth, X[:, 1]]), 0.5)

keep("nystroem", Nystroem(n_components=9).set_output(transform="pandas").fit(table), X=X)
keep("nystroem_float32", Nystroem(landmarks=X32[[0, 1, 2, 2, 3]]).fit(X32), X=X32)
keep("ranksvm_linear", RankSVM(C=2.0).fit(pd.DataFrame(X, columns=[5, 3, 1]), truth), X=X)
keep("ranksvm_rbf", RankSVM(kernel="rbf", n_components=12).fit(X, truth), X=X)

few = {"n_landmarks": 8, "max_iter": 6}
keep("chart_learnt", ChartMap(pd.DataFrame(other, columns=["p", "q"]), start="axes", **few).fit(table), X=X)
keep("chart_paper", ChartMap.paper(other.tolist(), **few).fit(X), X=X)
keep("chart_identity", ChartMap(alike, start="identity", max_iter=0).fit(X), X=X)
keep("chart_moments", ChartMap(alike, start="moments", max_iter=0).fit(X), X=X)
keep("chart_moments_learnt", ChartMap(alike, start="moments", early_stopping=False, **few).fit(X), X=X)
keep("chart_axes", ChartMap(other, start="axes", max_iter=0).fit(X), X=X)
keep("chart_outliers", ChartMap(other, **few).fit(np.vstack([X, np.full(3, -99999.0)])), X=X)
objective = ChartObjective(X, other, n_landmarks=8)
keep("chart_objective", objective.to_chart(noisy(objective.x0, 0.1)), X=X)
diffuse, narrow = decaying(130, 90, 0.5).astype(np.float32), decaying(60, 36, 0.1).astype(np.float32)
keep(
    "chart_wide_float32", ChartMap(narrow, start="axes", early_stopping=False, **few).fit(diffuse), X=diffuse
)
tries = (ChartMap(narrow, n_landmarks=8, random_state=seed).fit(diffuse) for seed in range(30))
keep("chart_radial", next(chart for chart in tries if chart.start_ == "radial"), X=diffuse)

y = labels(truth)
combined("auto", scores, references, X, y=y)
combined("auto_float32", scores, references.astype(np.float32), X32, y=y)
combined("auto_scores_alone", scores[:, None], y=labels(scores**2))
combined("auto_few_labels", scores, references, y=labels(truth, 5))
combined("auto_counts", scores, references, y=labels(np.maximum(truth, 0).round()), task="regression")
combined("auto_zero_one", scores, references, y=labels(truth > 0.7))
pairs = RNG.permutation(N * 2).reshape(-1, 2) % 50
pairs = np.array([pair if truth[pair[0]] > truth[pair[1]] else pair[::-1] for pair in pairs if np.ptp(pair)])
combined("auto_pairs", scores, references, pairs=pairs)
wide = noisy(X @ RNG.standard_normal((3, 130)), 0.3).astype(np.float32)[:36]
combined("auto_wide", scores[:36], None, wide, y=labels(truth[:36], 30))
targets = np.column_stack([truth, X[:, 2] - truth, X[:, 2]])
several, partial = pd.DataFrame(noisy(targets, 1.0), columns=["u", "v", "w"]), labels(targets)
partial[4:, 2] = np.nan
combined("auto_targets", several, pd.DataFrame(references, columns=[("r", 0), ("r", 1)]), table, y=partial)

logits = noisy(2 * X, 1.5)
chances, classes = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True), labels(X.argmax(axis=1))
binary = {"y": labels(truth > 0.7), "task": "classification"}
combined("classes_probabilities", pd.DataFrame(chances, columns=["x", "y", "z"]), noisy(X, 0.3), y=classes)
combined("classes_logits", 100 * logits, None, X, y=classes)
combined("classes_few_labels", logits, y=labels(X.argmax(axis=1), 6))
combined("classes_one_probability", 1 / (1 + np.exp(-scores)), references, **binary)
combined("classes_threshold", 600 + 50 * noisy(truth, 1.0), references, **binary)

fixed = {"strength": 1, "noise": 1, "n_steps": 2, "n_landmarks": 12}
combined("joint", scores, references, y=y, method="joint", settings={"n_landmarks": 12})
combined("joint_targets", several, references.astype(np.float32), method="joint", settings=fixed)
combined("diffusion", scores, references, y=y, method="diffusion")
combined("diffusion_targets", several, y=labels(targets), method="diffusion")

# The black boxes are all np.tanh, and the chart that is a function is np.abs.
charts = {"own": ChartMap(None, **few), "function": np.abs, "basis": Nystroem(n_components=3).fit(X).basis_}
domains = [
    ReferenceDomain(pd.DataFrame(other, columns=["p", "q"]), {"box": np.tanh}, name="other", clip=True),
    ReferenceDomain(alike, {"box": np.tanh, ("ranker", 1): RankSVM().fit(alike, alike[:, 0])}, chart=charts),
]
combiner = PredictorCombiner(domains, predictor=RankSVM().fit(X, scores))
keep(
    "combiner_auto",
    combiner.fit(table, y, references=pd.DataFrame({"r": references[:, 0]})),
    X=X,
    references=references[:, :1],
)
domains = [ReferenceDomain(alike, {"box": np.tanh}, batch_size={"box": 7})]
for method, settings in (("joint", fixed), ("diffusion", None)):
    combiner = PredictorCombiner(domains, method=method, settings=settings).fit(X, y, scores=scores)
    keep(f"combiner_{method}", combiner, X=X, scores=scores)

np.savez_compressed(FOLDER / "expected.npz", **expected)
