import pickle

import numpy as np
import pandas as pd
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pcfast
from pcfast import _native
from pcfast.kernels import pairings, splits


def reference_test(X, Y, **options):
    return pcfast.ReferenceSample(Y).test(X, **options)


each_test = pytest.mark.parametrize("test", [pcfast.mmd_test, reference_test, pcfast.hsic_test])
KINDS = {
    "normal": lambda rows: rows,
    "levels": lambda rows: np.round(rows),
    "flags": lambda rows: 1.0 * (rows > 0),
    "long tails": lambda rows: rows**3,
    "offset": lambda rows: rows + 1e4,
}
cases = st.tuples(
    st.integers(0, 10**6),
    st.sampled_from(list(KINDS)),
    st.sampled_from([np.float32, np.float64]),
    st.booleans(),
)


def seeds_of(count):
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)


def share_reaching(observed, values):
    return (1 + np.sum(np.array(values) >= observed - 1e-13)) / (1 + len(values))


@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("gamma", ["median", [0.1, 1]])
def test_statistics_are_those_of_the_functions(unbiased, gamma):
    X, Y = np.random.default_rng(0).normal(size=(2, 70, 3))
    options = {"gamma": gamma, "unbiased": unbiased, "length_scale": [1, 2, 3]}
    for pair in (X, Y[:9]), (X[:9], Y):
        assert pcfast.mmd_test(*pair, **options).statistic == pytest.approx(
            pcfast.mmd2(*pair, **options), abs=1e-12
        )
    options = {"gamma_x": gamma, "unbiased": unbiased, "length_scale_y": [1, 2, 3]}
    assert pcfast.hsic_test(X, Y, **options).statistic == pytest.approx(
        pcfast.hsic(X, Y, **options), abs=1e-12
    )


@each_test
def test_p_values_are_uniform_without_an_effect(test):
    rng = np.random.default_rng(0)
    pvalues = np.array(
        [test(*rng.normal(size=(2, 30, 2)), n_permutations=199, random_state=rng).pvalue for _ in range(2000)]
    )
    assert stats.binomtest(int(np.sum(pvalues <= 0.05)), len(pvalues), 0.05).pvalue > 0.01
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


@each_test
def test_an_effect_gets_the_smallest_p_value(test):
    x = np.random.default_rng(0).normal(size=200)
    assert test(x, x**2, n_permutations=99).pvalue == 0.01


@each_test
def test_ties_count_against_the_effect(test):
    assert test(np.ones(20), np.ones(20)).pvalue == 1
    assert test([0, 0, 1, 1] * 5, [0, 1, 0, 1] * 5).pvalue == 1


def dense_mmd_test(X, Y, gamma, unbiased, count):
    n, m, pooled = len(X), len(Y), np.vstack([X, Y])
    K, subsets = twins.kernel(pooled, pooled, gamma), np.empty((count, min(n, m)), np.int32)
    _native.draw_subsets(seeds_of(count), n + m, subsets, 1)
    K -= unbiased * np.diag(K.diagonal())

    def statistic(members):
        u = 1.0 * np.isin(np.arange(n + m), members)
        own = sum(w @ K @ w / (w.sum() * (w.sum() - unbiased)) for w in (u, 1 - u))
        return own - 2 * u @ K @ (1 - u) / (n * m)

    observed = statistic(np.arange(n))
    return observed, share_reaching(observed, [statistic(members) for members in subsets])


@pytest.mark.parametrize("route", ["sweep", "gather", "grid"])
@given(cases, st.integers(2, 250), st.integers(2, 250), st.sampled_from([1, 2, 5, 70]), st.booleans())
def test_mmd_p_values_are_those_of_the_dense_matrix(route, case, n, m, d, several):
    (seed, kind, dtype, unbiased), d = case, min(d, 2) if route == "grid" else d
    pooled = KINDS[kind](np.random.default_rng(seed).normal(size=(n + m, d))).astype(dtype)
    gamma = [0.2 / d, 2 / d] if several else 0.5 / d
    observed, pvalue = dense_mmd_test(pooled[:n], pooled[n:], gamma, unbiased, 60)
    reference = pcfast.ReferenceSample(pooled[n:], gamma, unbiased=unbiased)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splits.Splits, "_costs", lambda *_: {route: 0})
        direct = pcfast.mmd_test(pooled[:n], pooled[n:], gamma=gamma, unbiased=unbiased, n_permutations=60)
        results = direct, reference.test(pooled[:n], n_permutations=60)
    for result in results:
        assert result.statistic == pytest.approx(observed, abs=twins.BUDGET[dtype]["statistic"], rel=0)
        assert result.pvalue == pvalue


@pytest.mark.parametrize(
    ("kind", "n", "m", "gamma", "unbiased"),
    [
        ("normal", 193, 1201, 0.005, False),
        ("normal", 1201, 193, [0.002, 0.01], True),
        ("normal", 193, 900, 0.005, False),
        ("flags", 193, 1201, 0.02, True),
        ("long tails", 193, 1201, 3e-4, False),
    ],
)
def test_a_small_side_needs_no_second_pass_over_all_pairs(kind, n, m, gamma, unbiased, monkeypatch):
    X, Y = np.split(KINDS[kind](np.random.default_rng(0).normal(size=(n + m, 100))).astype(np.float32), [n])
    statistic, pvalue = dense_mmd_test(X, Y, gamma, unbiased, 60)
    rough, subset_sums, rounded = splits.Splits.rough, _native.subset_sums, []

    def with_one_split_open(self, drawn):
        values, doubt = rough(self, drawn)
        exact = self._statistics(
            drawn, *subset_sums(self.kernel.frame(8).pack(self.pooled, None, 1), drawn, 1)
        )
        assert np.ptp(values - exact) < doubt
        return values, max(doubt, np.abs(values[1:] - values[0]).min())

    monkeypatch.setattr(splits.Splits, "_costs", lambda *_: {"sweep": 0})
    monkeypatch.setattr(splits.Splits, "rough", with_one_split_open)
    monkeypatch.setattr(
        _native,
        "subset_sums",
        lambda sample, *rest: rounded.append(sample.steps is not None) or subset_sums(sample, *rest),
    )
    found = pcfast.mmd_test(X, Y, gamma=gamma, unbiased=unbiased, n_permutations=60)
    assert found == (pytest.approx(statistic, abs=1e-6, rel=0), pvalue)
    assert rounded == [_native.has_integers() and n + m > 1200]


@pytest.mark.skipif(not _native.has_integers(), reason="this target has no 16-bit products")
def test_ties_among_rounded_rows_are_exact(monkeypatch):
    monkeypatch.setattr(splits.Splits, "_costs", lambda *_: {"sweep": 0})
    # Each row is as far from all the others, so only the count of the long ones tells splits apart.
    rows = np.diag(np.where(np.arange(1500) % 100, 1, 1.5)).astype(np.float32)
    subsets = np.empty((40, 200), np.int32)
    _native.draw_subsets(seeds_of(40), 1500, subsets, 1)
    assert 2 in np.sum(subsets % 100 == 0, axis=1)
    lengths = np.square(rows.diagonal(), dtype=float)
    K = np.exp(-0.5 * (lengths[:, None] + lengths) * (1 - np.eye(1500)))
    weights = [
        np.where(np.isin(np.arange(1500), each), 1 / 200, -1 / 1300) for each in (range(200), *subsets)
    ]
    observed, *values = (w @ K @ w for w in weights)
    by_pairs = splits.Splits._by_pairs

    def only_in_float64(self, drawn, frame):
        assert frame.dtype == np.float64
        return by_pairs(self, drawn, frame)

    monkeypatch.setattr(splits.Splits, "_by_pairs", only_in_float64)
    found = pcfast.mmd_test(rows[:200], rows[200:], gamma=0.5, n_permutations=40)
    assert found == (pytest.approx(observed, abs=1e-6), share_reaching(observed, values))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "m", "d"), [(401, 389, 1), (30, 1500, 5), (197, 2999, 131)])
def test_no_thread_changes_a_bit(n, m, d, dtype):
    X, Y = np.split(np.random.default_rng(0).normal(size=(n + m, d)).astype(dtype), [n])

    def everything(n_threads):
        options = {"n_permutations": 300, "n_threads": n_threads}
        return [
            pcfast.mmd_test(X, Y, **options),
            reference_test(X, Y, **options),
            pcfast.hsic_test(Y[:301], Y[-301:], **options),
            pcfast.hsic_matrix(list(Y[:301].T), [Y[-301:, 0]], n_threads=n_threads).tolist(),
        ]

    assert everything(1) == everything(5)


@pytest.mark.parametrize(
    ("n", "m", "d", "length_scale", "trials"), [(20, 20, 100, "std", 200), (100, 10, 1, None, 2000)]
)
def test_a_reference_s_rules_raise_no_false_alarms(n, m, d, length_scale, trials):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(trials):
        X, Y = np.split(rng.lognormal(0, 2, (n + m, d)), [n])
        reference = pcfast.ReferenceSample(Y, length_scale=length_scale)
        statistic, pvalue = reference.test(X, n_permutations=39, random_state=rng)
        alarms += pvalue <= 0.05
    assert statistic == pytest.approx(reference.mmd2(X), abs=1e-12)
    assert stats.binomtest(alarms, trials, 0.05).pvalue > 0.01


@pytest.mark.parametrize("route", ["factors", "stored", "passes"])
@given(cases, st.integers(4, 200), st.sampled_from([1, 2]), st.booleans())
def test_hsic_p_values_are_those_of_the_dense_matrices(route, case, n, d, several):
    seed, kind, dtype, unbiased = case
    rows = KINDS[kind](np.random.default_rng(seed).normal(size=(n, d + 1))).astype(dtype)
    x, y, gamma = rows[:, :d], rows[:, d:], [0.2, 2] if several else 0.5
    K, L = (twins.centred(twins.kernel(z, z, gamma), unbiased, np.full(n, 1 / n)) for z in (x, y))
    K, orders = K / (n * (n - 3 * unbiased)), np.empty((30, n), np.int32)
    _native.draw_orders(seeds_of(30), orders, 1)
    factor_of = pairings.factor_of
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            pairings, "factor_of", lambda k, *_: factor_of(k, 8, 500) if route == "factors" else None
        )
        patch.setattr(pairings, "_STORED_ROWS", 200 * (route == "stored"))
        result = pcfast.hsic_test(x, y, gamma_x=gamma, gamma_y=gamma, unbiased=unbiased, n_permutations=30)
    assert result.statistic == pytest.approx(np.sum(K * L), abs=twins.BUDGET[dtype]["statistic"], rel=0)
    assert result.pvalue == share_reaching(
        np.sum(K * L), [np.sum(K * L[order][:, order]) for order in orders]
    )


@pytest.mark.parametrize("n", [300, 60_000])
def test_ties_among_many_flags_are_exact(n):
    subsets, rng = np.empty((100, n), np.int32), np.random.default_rng(1)
    _native.draw_subsets(seeds_of(100), 2 * n, subsets, 1)
    gaps = [0, 1]
    while gaps[0] not in gaps[1:]:  # MMD² rises with the gap between the two sides' counts
        flags = 1.0 * (rng.random(2 * n) < 0.3)
        gaps = np.abs(2 * flags[np.vstack([np.arange(n), subsets])].sum(1) - flags.sum())
    assert pcfast.mmd_test(flags[:n], flags[n:], n_permutations=100).pvalue == np.mean(gaps >= gaps[0])


def test_draws_are_uniform():
    orders, subsets = np.empty((24_000, 4), np.int32), np.empty((24_000, 2), np.int32)
    _native.draw_orders(seeds_of(24_000), orders, 2)
    _native.draw_subsets(seeds_of(24_000), 67, subsets, 2)
    assert (np.sort(orders) == np.arange(4)).all()
    assert (np.diff(subsets) > 0).all()
    for drawn, kinds in (orders, 24), (subsets, 67 * 33):
        counts = np.unique(drawn, axis=0, return_counts=True)[1]
        assert len(counts) == kinds
        assert stats.chisquare(counts).pvalue > 0.01


@each_test
def test_batches_do_not_change_the_result(test, monkeypatch):
    X, Y = np.random.default_rng(0).normal(size=(2, 41, 2))
    expected = test(X, Y, n_permutations=100)
    monkeypatch.setattr(pairings, "_BATCH_NUMBERS", 1)
    monkeypatch.setattr(splits, "_SWEPT_FLAGS", 1)
    assert test(X, Y, n_permutations=100) == expected


def test_single_columns_and_class_labels_need_no_pairs(monkeypatch):
    monkeypatch.delattr(pairings, "hsic")
    x = np.random.default_rng(0).normal(size=20_000)
    for y in x**2, np.eye(8)[np.digitize(x, np.linspace(-2, 2, 7))]:
        assert pcfast.hsic_test(x, y, n_permutations=19).pvalue == 0.05


def test_a_small_batch_needs_no_pass_over_the_reference(monkeypatch):
    Y = np.random.default_rng(0).normal(size=(3000, 5))
    reference = pcfast.ReferenceSample(Y, length_scale=Y.std(0))
    monkeypatch.delattr(_native, "subset_sums")
    batch = Y[:30] + 1
    assert reference.test(batch, n_permutations=99) == pytest.approx((reference.mmd2(batch), 0.01), abs=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length_scale", [None, 1.5])
def test_a_reference_remembers_its_share_of_repeated_splits(kind, dtype, length_scale, monkeypatch):
    rows = KINDS[kind](np.random.default_rng(0).normal(size=(1120, 70))).astype(dtype)
    Y, batches = rows[:1000], np.split(rows[1000:], 3)
    options = {"gamma": [0.01, 0.001], "unbiased": True, "length_scale": length_scale}
    reference = pcfast.ReferenceSample(Y, **options)
    expected = [pcfast.mmd_test(batch, Y, **options) for batch in batches]
    first = reference.test(batches[0])
    with monkeypatch.context() as patch:
        patch.delattr(splits.Splits, "_by_pairs")
        found = [reference.test(batch) for batch in batches]
    assert found[0] == first
    assert pickle.loads(pickle.dumps(reference)).test(batches[1]) == found[1]
    np.testing.assert_allclose(found, expected, rtol=0, atol=twins.BUDGET[dtype]["statistic"])
    other = pcfast.mmd_test(batches[0], Y, random_state=1, **options)
    assert reference.test(batches[0], random_state=1).pvalue == other.pvalue


def test_a_weighted_reference_is_not_tested():
    with pytest.raises(ValueError, match="exchangeable rows, but this sample has weights"):
        pcfast.ReferenceSample([0, 1, 2], weights=[1, 2, 3]).test([1, 2])


def test_standard_deviations_find_a_shift_that_one_column_hides():
    X, Y = np.random.default_rng(0).normal(size=(2, 100, 4)) * [1e4, 1, 1, 0]
    Y[:, 1:3] += 3
    assert pcfast.mmd_test(X, Y, n_permutations=99).pvalue > 0.1
    assert pcfast.mmd_test(X, Y, n_permutations=99, length_scale="std").pvalue == 0.01


def test_a_wide_kernel_does_not_turn_dependence_into_ties():
    X, other = 1e-4 * np.random.default_rng(0).normal(size=(2, 60, 2))
    options = {"gamma_x": 1, "gamma_y": 1, "n_permutations": 99}
    assert pcfast.hsic_test(X, X, **options).pvalue == 0.01
    assert 0.05 < pcfast.hsic_test(X, other, **options).pvalue < 1
    assert pcfast.mmd_test(*np.float32([X, X + 1e-4]), gamma=1, n_permutations=99).pvalue == 0.01


@pytest.mark.parametrize(
    "options", [{}, {"gamma": [0.1, 1], "unbiased": True, "length_scale": "std", "n_threads": np.int64(1)}]
)
@pytest.mark.parametrize("columns", [["a", "b", "c", "d"], pd.MultiIndex.from_product([["a", "b"], [0, 1]])])
def test_a_saved_reference_gives_the_same_results(tmp_path, monkeypatch, options, columns):
    Y = pd.DataFrame(np.random.default_rng(0).standard_normal((900, 4), np.float32), columns=columns)
    batch, path = Y[:20].iloc[:, ::-1] + 0.2, tmp_path / "reference.npz"
    weighted, reference = (pcfast.ReferenceSample(Y, weights=w, **options) for w in (np.arange(900), None))
    pcfast.save(weighted, path)
    for found, expected in zip(
        pcfast.load(path).mmd2_and_grad(batch), weighted.mmd2_and_grad(batch), strict=True
    ):
        np.testing.assert_array_equal(found, expected)
    expected = reference.test(batch)
    pcfast.save(reference, path)
    monkeypatch.delattr("pcfast.kernels.reference.row_sums")
    assert pcfast.load(path).test(batch) == expected
