"""`python -m pcfast`: the whole job, on data that ships with scikit-learn."""

from __future__ import annotations

import argparse

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from . import PredictorCombiner, RankSVM, ReferenceDomain, kendall_score, show_config
from ._inputs.checks import Array

N_TRAINING, N_LABELS = 300, 100


def _domain(name: str, predictor: str, X: Array, classes: Array) -> ReferenceDomain:
    classifier = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, classes)
    return ReferenceDomain(X, {predictor: classifier}, name=name)


def main() -> None:
    """Rank handwritten digits by value, then improve the ranking with wine and tumour classifiers."""
    parser = argparse.ArgumentParser(prog="python -m pcfast", description=main.__doc__)
    parser.add_argument("--seed", type=int, default=0, help="chooses the split")
    parser.add_argument("--method", choices=("auto", "joint", "diffusion"), default="auto")
    arguments = parser.parse_args()
    if arguments.seed < 0:
        parser.error("--seed must be at least 0")

    X, digits = load_digits(return_X_y=True)
    order = np.random.default_rng(arguments.seed).permutation(len(X))
    training, labelled, test = np.split(order, [N_TRAINING, N_TRAINING + N_LABELS])
    scores = RankSVM().fit(X[training], digits[training]).predict(X)
    y = np.full(len(X), np.nan)
    y[labelled] = digits[labelled]

    domains = [
        _domain("wine", "cultivar", *load_wine(return_X_y=True)),
        _domain("breast cancer", "benign", *load_breast_cancer(return_X_y=True)),
    ]
    model = PredictorCombiner(domains, method=arguments.method, random_state=arguments.seed)
    improved, result = model.fit_predict(X, y, scores=scores), model.result_

    print(
        f"Ranking digits by value: a linear RankSVM on {N_TRAINING} rows, combined on {N_LABELS} more labels."
    )
    print(f"\nKendall's tau on {len(test)} held-out rows")
    print(f"  before  {kendall_score(digits[test], scores[test]):.3f}")
    print(f"  after   {kendall_score(digits[test], improved[test]):.3f}")
    print(f"\nGain estimated from the labels: {result.gain:+.3f} +/- {result.gain_stderr:.3f}", end="")
    print(f", of which {result.gain_from_references:+.3f} from the references")
    print("\nRelevance of each (domain, predictor, column)")
    for name, share in result.relevance_by_name.items():
        print(f"  {name!s:<34} {share:.2f}")
    print("\nCPU target (simd), threads and libraries")
    show_config()


if __name__ == "__main__":
    main()
