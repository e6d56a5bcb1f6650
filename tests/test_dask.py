"""The Dask functions against the dense twins and the local ones, and on worker processes."""

import os
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import twins
from twins import BUDGET

import pcfast

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
blocks = pcfast.dask

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 5))
Y = np.sin(X) + RNG.normal(0.3, 0.5, X.shape)
WEIGHTS = RNG.uniform(size=90) * (np.arange(90) >= 20)  # the first block weighs nothing
X_CHUNKS, Y_CHUNKS = ((17, 0, 1, 40, 32), (2, 3)), ((50, 40), (5,))
precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(autouse=True)
def keep_small_blocks(monkeypatch):
    monkeypatch.setattr("pcfast.dask.blocks.LEAST_ROWS", 1)


def check(name, x, y, **options):
    twin, both = {"mmd2": twins.mmd, "hsic": twins.hsic}[name], getattr(blocks, f"{name}_and_grad")
    budget, (expected, expected_gradient, size) = BUDGET[x.dtype.type], twin(x, y, **options)
    value, gradient = both(da.from_array(x, X_CHUNKS), da.from_array(y, Y_CHUNKS), **options)
    assert abs(value - expected) <= budget["normalized" if options.get("normalize") else "statistic"]
    assert (gradient.chunks, gradient.dtype) == (X_CHUNKS, x.dtype)
    assert np.abs(gradient.compute() - expected_gradient).max() <= budget["gradient"] * size


def assert_same(found, expected):
    assert found[0] == pytest.approx(expected[0], abs=1e-12, rel=0)
    assert found[1].shape == expected[1].shape
    np.testing.assert_allclose(
        found[1].compute(), expected[1], atol=1e-10 * np.abs(expected[1]).max(), rtol=0
    )


@precisions
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mmd2", {}),
        ("mmd2", {"gamma": "median", "unbiased": True}),
        ("mmd2", {"gamma": [0.1, 2.0], "weights_x": WEIGHTS, "unbiased": True}),
        ("hsic", {}),
        ("hsic", {"gamma_x": "median", "gamma_y": [0.1, 2.0], "unbiased": True}),
        ("hsic", {"gamma_x": 0.2, "gamma_y": 0.3, "normalize": True, "weights": WEIGHTS}),
        ("hsic", {"normalize": True, "unbiased": True}),
    ],
)
def test_uneven_and_column_chunks_keep_the_error_budget(name, options, dtype):
    check(name, X.astype(dtype), Y.astype(dtype), **options)


@precisions
def test_offsets_and_far_clusters_keep_the_error_budget(dtype):
    shift = 1e4 + 1e3 * (np.arange(90) >= 58)[:, None]  # one block lies far from the others
    x, y = (X + shift).astype(dtype), (Y + shift).astype(dtype)
    check("mmd2", x, y, gamma=0.3)
    check("hsic", x, y, gamma_x=0.3, gamma_y=0.3, normalize=True)


@precisions
def test_a_nearly_flat_kernel_keeps_the_error_budget(dtype):
    check("hsic", X.astype(dtype), Y.astype(dtype), gamma_x=2e-4, normalize=True)


def test_the_std_rule_sees_all_blocks():
    rows = np.c_[X, np.full(len(X), 0.1)]
    x, y = da.from_array(rows, 40), da.from_array(rows**2, 70)
    options = {"length_scale": "std", "weights_y": np.arange(len(X)) % 3}
    assert pcfast.dask.mmd2(x, y, **options) == pytest.approx(
        pcfast.mmd2(rows, rows**2, **options), abs=1e-12
    )
    options = {"length_scale_x": "std", "length_scale_y": "std"}
    assert pcfast.dask.hsic(x, y, **options) == pytest.approx(
        pcfast.hsic(rows, rows**2, **options), abs=1e-12
    )


def test_rules_see_length_scales_and_skip_rows_without_weight():
    x, y, scales = da.from_array(X, 30), da.from_array(Y, 50), np.geomspace(0.5, 4, 5)
    options = {"weights_y": WEIGHTS, "length_scale": scales}
    assert_same(blocks.mmd2_and_grad(x, y, **options), pcfast.mmd2_and_grad(X, Y, **options))
    options = {"weights": WEIGHTS, "length_scale_x": scales, "gamma_x": "median", "length_scale_y": 2}
    assert_same(blocks.hsic_and_grad(x, y, **options), pcfast.hsic_and_grad(X, Y, **options))


def test_rules_on_more_rows_than_the_median_reads():
    many, few_differ = RNG.normal(size=(3000, 2)), np.zeros((200_000, 1))
    few_differ[[5, 6, 7], 0] = 1, 2, 4
    for rows in many, 1e100 * many, few_differ, np.ones((2000, 2)):
        for rule in "mean", "median":
            found = blocks.resolve_gamma(rule, da.from_array(rows, len(rows) // 2 + 1))
            assert found == pytest.approx(pcfast.resolve_gamma(rule, rows), rel=1e-11, abs=0)


def test_vectors_integers_unknown_chunks_and_constants():
    x, labels = da.from_array(X[:, 0], 40), np.arange(90) % 3
    assert_same(blocks.hsic_and_grad(x, da.from_array(labels, 25)), pcfast.hsic_and_grad(X[:, 0], labels))
    assert_same(blocks.mmd2_and_grad(x[x > 0], labels), pcfast.mmd2_and_grad(X[X[:, 0] > 0, 0], labels))
    assert_same(blocks.hsic_and_grad(x, da.ones(90), normalize=True), (0, np.zeros(90)))


def test_small_chunks_are_merged_and_no_kernel_block_is_held(monkeypatch):
    monkeypatch.undo()
    rows = RNG.normal(size=(4200, 2)).astype(np.float32)
    x = da.from_array(rows, (100, 2))
    assert pcfast.dask.blocks.Blocks("X", x, None).sizes == (2100, 2100)
    assert pcfast.dask.blocks.block_sizes(da.empty((200, 10**6), chunks=(100, -1))) == (100, 100)
    tracemalloc.start()
    with dask.config.set(scheduler="sync"):
        found = blocks.mmd2(x, x + 1), blocks.hsic(x, x + 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == pytest.approx((pcfast.mmd2(rows, rows + 1), pcfast.hsic(rows, rows + 1)), abs=1e-6)
    assert peak < 2100 * 2100 * 4 / 2


def test_bad_input_names_the_argument_and_the_row():
    bad = Y.copy()
    bad[[61, 85], 3] = np.nan, np.inf
    x, y, fitted = da.from_array(X, 20), da.from_array(bad, (20, 2)), pcfast.Nystroem(n_components=5).fit(X)
    for statistic in blocks.mmd2, blocks.hsic:
        with pytest.raises(ValueError, match=r"Y contains NaN in row 61 \(column 3\)"):
            statistic(x, y)
    for call, message in [
        (lambda: blocks.transform(fitted, y)[80:].compute(), "X contains inf in row 85"),
        (lambda: blocks.transform(fitted, x[:, :2]), "X has 2 features"),
        (lambda: blocks.transform(pcfast.Nystroem(), x), "not fitted"),
        (lambda: blocks.transform(len, x), "fitted must be a Nystroem or a ChartMap"),
        (lambda: blocks.mmd2(x, x[:, :2]), "same columns"),
        (lambda: blocks.hsic(x, x[:9]), "same rows"),
        (lambda: blocks.mmd2(x[:0], x), "X must have shape"),
        (lambda: blocks.mmd2(x, 1j * x), "Y holds complex"),
        (lambda: blocks.mmd2(x, da.ma.masked_less(x, 0)), "Y has masked entries"),
        (lambda: blocks.mmd2(pd.DataFrame(X), x), "X has labels"),
        (lambda: blocks.hsic(x, x, gamma_y="mode"), "gamma_y must be"),
        (lambda: blocks.mmd2(x * 1e-170, x * 1e-170), "X and Y underflow"),
        (lambda: blocks.mmd2(x, x, n_threads=0), "n_threads"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


def test_a_lazy_transform_is_not_changed_by_a_refit():
    fitted = pcfast.Nystroem(n_components=8).set_output(transform="pandas").fit(X)
    expected, lazy = fitted.transform(Y), blocks.transform(fitted, da.from_array(Y, X_CHUNKS))
    fitted.fit(Y)
    np.testing.assert_allclose(lazy.compute(), expected, atol=1e-12)
    assert fitted.n_threads is None


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, processes=True, **options) as started:
        yield started


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


@pytest.mark.usefixtures("client")
def test_fitted_maps_on_worker_processes():
    chart = pcfast.ChartMap(Y[:, :3], n_landmarks=20, max_iter=3)
    for fitted in pcfast.Nystroem(n_components=20).fit(X), chart.fit(X):
        found, expected = blocks.transform(fitted, da.from_array(Y, X_CHUNKS)), fitted.transform(Y)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found.compute(), expected, atol=1e-11)


@pytest.mark.parametrize(("name", "options"), [("mmd2", {}), ("hsic", {"normalize": True})])
def test_results_equal_the_local_ones_also_when_a_worker_dies_midway(client, tmp_path, name, options):
    function = getattr(blocks, f"{name}_and_grad")
    x, y, obituary = da.from_array(X, X_CHUNKS), da.from_array(Y, Y_CHUNKS), tmp_path / "died"
    whole = function(x, y, **options)
    assert_same(whole, getattr(pcfast, f"{name}_and_grad")(X, Y, **options))

    class DieOnce(distributed.WorkerPlugin):
        """Ends a worker that holds blocks of the input and finished sums over pairs of them."""

        name, finished = "die-once", 0

        def transition(self, key, start, finish, **details):
            self.finished += finish == "memory" and str(key).startswith(("_within", "_stacked"))
            if self.finished == 3 and not obituary.exists():
                obituary.touch()
                os._exit(1)

    client.register_plugin(DieOnce())
    value, gradient = function(x, y, **options)
    assert value == whole[0]
    np.testing.assert_array_equal(gradient.compute(), whole[1].compute())
    assert obituary.exists()
    client.wait_for_workers(2)
    client.unregister_worker_plugin("die-once")
