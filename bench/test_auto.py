"""The default combination, from one small target to a million rows. It has no peer to race."""

import numpy as np
import pytest

import pcfast

# rows, features, references, targets, labels
CASES = [
    (772, 542, 115, 1, 100),
    (37_322, 2_048, 200, 80, 300),
    (100_000, 32, 20, 1, 2_000),
    (1_000_000, 32, 20, 1, 20_000),
]


@pytest.mark.parametrize("contender", ["pcfast"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_auto(race, size, case, contender):
    n_rows, n_features, n_references, n_targets, n_labels = map(min, case, size(case, (300, 8, 5, 2, 100)))
    rng = np.random.default_rng(0)
    cluster = rng.integers(50, size=n_rows)
    hidden = (rng.normal(size=(50, 20))[cluster] + 0.8 * rng.normal(size=(n_rows, 20))).astype(np.float32)
    X = hidden @ rng.standard_normal((20, n_features), dtype=np.float32)
    X += 4 * rng.standard_normal(X.shape, dtype=np.float32)
    references = np.tanh(hidden @ rng.standard_normal((20, n_references), dtype=np.float32) / 4)
    y = rng.integers(10, size=(50, n_targets))[cluster].astype(float)
    scores = y + 3 * rng.normal(size=y.shape)
    y[n_labels:] = np.nan

    name = "combine, {:,} x {:,}, {} references, {} targets, {:,} labels".format(*case)
    rounds = 5 if n_rows < 10_000 else 1
    result = race(name, contender, lambda: pcfast.combine(scores, references, y=y, X=X), rounds=rounds)
    assert result.scores.shape == scores.shape
