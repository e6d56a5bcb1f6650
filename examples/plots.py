"""Four plots: rank three traits of handwritten digits, helped by wine and tumour classifiers.

Run `python examples/plots.py docs/images/plots.png` to redraw it. The data ship with scikit-learn.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import pcfast

X, digits = load_digits(return_X_y=True)
traits = {"value": digits, "loops": np.array([1, 0, 0, 0, 0, 0, 1, 0, 2, 1])[digits], "odd": digits % 2}
truth = np.column_stack(list(traits.values()))
training, labelled, _ = np.split(np.random.default_rng(0).permutation(len(X)), [300, 400])
scores = np.column_stack([pcfast.RankSVM().fit(X[training], trait[training]).predict(X) for trait in truth.T])
y = np.full(truth.shape, np.nan)
y[labelled] = truth[labelled]

domains = []
for name, predictor, load in ("wine", "cultivar", load_wine), ("tumours", "benign", load_breast_cancer):
    rows, classes = load(return_X_y=True)
    rows = scale(rows)
    domains.append(
        pcfast.ReferenceDomain(rows, {predictor: LogisticRegression().fit(rows, classes)}, name=name)
    )
model = pcfast.PredictorCombiner(domains).fit(X, y, scores=scores)

chart = model.charts_["wine"]["learnt"]
figure, axes = plt.subplots(2, 2, figsize=(9, 6), layout="constrained")
pcfast.plot.mapped_rows(chart, X, values=digits, max_rows=700, ax=axes[0, 0]).set_title("Digits among wines")
pcfast.plot.convergence(chart, ax=axes[0, 1]).set_title("Learning that chart")
pcfast.plot.relevances(model, ax=axes[1, 0]).set_title("Which black boxes helped")
pcfast.plot.gains(model, names=list(traits), ax=axes[1, 1]).set_title("Gain from 100 labels, by trait")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "plots.png", dpi=90)
plt.close(figure)
