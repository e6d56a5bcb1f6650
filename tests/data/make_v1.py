"""Made the version-1 fixture. A change that cannot read it needs a new format version, not a new fixture."""

from pathlib import Path

import numpy as np

import pcfast

rng = np.random.default_rng(0)
X, other = rng.standard_normal((48, 3)), rng.gamma(2, size=(30, 2))
truth = X[:, 0] + X[:, 1] ** 2
domain = pcfast.ReferenceDomain(other, {"all": np.square}, name="squares")
model = pcfast.PredictorCombiner([domain], predictor=pcfast.RankSVM().fit(X[:8], truth[:8]))
model.fit(X[8:40], truth[8:40])
folder = Path(__file__).parent
pcfast.save(model, folder / "combiner_v1.npz")
np.savez(folder / "combiner_v1_expected.npz", X=X[40:], improved=model.predict(X[40:]))
