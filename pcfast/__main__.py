"""`python -m pcfast`: the whole job, on data that ships with scikit-learn."""

from __future__ import annotations

import argparse

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from . import CombinedClassifier, ReferenceDomain, show_config


def main() -> None:
    """Mend a digit classifier whose scanner has faded, with other models and 100 labels."""
    parser = argparse.ArgumentParser(prog="python -m pcfast", description=main.__doc__)
    parser.add_argument("--seed", type=int, default=0, help="chooses the split")
    seed = parser.parse_args().seed
    if seed < 0:
        parser.error("--seed must be at least 0")

    X, digit = load_digits(return_X_y=True)
    old, other, new, test = np.split(np.random.default_rng(seed).permutation(len(X)), [100, 800, 1300])
    deployed = LogisticRegression(max_iter=1000).fit(X[old], digit[old])
    forest = RandomForestClassifier(random_state=0).fit(X[other], digit[other])
    faded = X + (12 - X) * np.tile(np.linspace(0.8, 0, 8), 8)
    y = np.where(np.arange(len(new)) < 100, digit[new], np.nan)
    scans = 15 * X[other]
    svm = SVC().fit(scans, digit[other])

    with_forest = CombinedClassifier(deployed, references={"forest": forest}).fit(faded[new], y)
    archive = ReferenceDomain(scans, {"svm": svm}, name="archive")
    with_chart = CombinedClassifier(deployed, domains=[archive]).fit(faded[new], y)
    models = {
        "the deployed model": deployed,
        "retrained on the new labels": LogisticRegression(max_iter=1000).fit(faded[new[:100]], y[:100]),
        "pcfast, with the labels alone": CombinedClassifier(deployed).fit(faded[new], y),
        "another team's forest": forest,
        "pcfast, with that forest": with_forest,
        "an SVM made for another scanner": svm,
        "pcfast, with that SVM through a chart": with_chart,
    }

    print("A digit classifier's scanner has faded on one side, and 100 new scans have been labelled.")
    print("A chart is a map, learnt without labels, from these scans to those that another model knows.")
    print(f"\nError on {len(test)} other scans")
    for name, model in models.items():
        print(f"  {name:<40}{1 - model.score(faded[test], digit[test]):6.1%}")
    print(f"\nWhat the last fit says of itself, from the labels alone\n{with_chart.result_}")
    print("\nCPU target (simd), threads and libraries")
    show_config()


if __name__ == "__main__":
    main()
