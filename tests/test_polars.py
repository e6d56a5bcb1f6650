"""Polars tables are matched by their column names, as pandas' are, with or without pandas."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import pcfast

X = np.random.default_rng(0).normal(size=(120, 3)) * [1, 2, 3]
TABLE = pl.DataFrame(X, schema=["a", "b", "c"], orient="row")
TURNED = TABLE.select("c", "a", "b")


def test_kernels():
    assert pcfast.mmd2(TABLE, TURNED) == pytest.approx(0, abs=1e-12)
    reference = pcfast.ReferenceSample(TABLE[:50])
    assert_allclose(reference.mmd2_and_grad(TURNED)[1], reference.mmd2_and_grad(X)[1][:, [2, 0, 1]])
    scaled = pcfast.mmd2(TABLE[:50], TABLE[50:], length_scale=TURNED.std())
    assert scaled == pytest.approx(pcfast.mmd2(X[:50], X[50:], length_scale=X.std(axis=0)))
    with pytest.raises(ValueError, match="column labels of Y do not match"):
        pcfast.mmd2(TABLE, TABLE.rename({"a": "d"}))


def test_estimators():
    nystroem = pcfast.Nystroem(n_components=9).fit(TABLE)
    assert_allclose(nystroem.transform(TURNED), nystroem.transform(X))
    assert_allclose(pcfast.ChartMap(TURNED, start="identity", max_iter=0).fit_transform(TABLE), TURNED)


def test_names_of_classes_and_references():
    scores = pl.DataFrame({"yes": X[:, 0], "no": -X[:, 0]})
    result = pcfast.combine(scores, TABLE, y=np.where(X[:, 0] + X[:, 1] > 0, "yes", "no"))
    assert max(result.relevance_by_name, key=result.relevance_by_name.get) == "b"
    assert_allclose(result.predict(scores, TURNED), result.scores)


def test_the_whole_job_without_pandas(run_python, tmp_path):
    run_python(f"""
        from importlib.machinery import PathFinder
        find = PathFinder.find_spec
        PathFinder.find_spec = lambda name, *rest: None if name == "pandas" else find(name, *rest)
        import numpy as np, pcfast, polars as pl
        from sklearn.linear_model import Ridge

        X = pl.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), schema=["a", "b"], orient="row")
        domain = pcfast.ReferenceDomain(X[:40], Ridge().fit(X, X["b"]))
        model = pcfast.PredictorCombiner([domain]).fit(X, X["a"] + X["b"], scores=X["a"])
        assert model.score(X.select("b", "a"), X["a"] + X["b"], scores=X["a"]) > 0.9
        pcfast.save(model, {str(tmp_path / "model.npz")!r})
        loaded = pcfast.load({str(tmp_path / "model.npz")!r}, [domain])
        assert (loaded.predict(X, scores=X["a"]) == model.predict(X, scores=X["a"])).all()
    """)
