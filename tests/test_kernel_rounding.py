"""16-bit integer products against the dense float64 twins, and the estimates that decide on them."""

import numpy as np
import pytest
import twins
from hypothesis import given, settings
from hypothesis import strategies as st
from test_kernel_accuracy import check_hsic, check_mmd

import pcfast
from pcfast import _native
from pcfast.kernels import hsic
from pcfast.kernels.inputs import Kernel
from pcfast.kernels.mmd import mmd_terms
from pcfast.kernels.rounding import errors
from pcfast.kernels.rounding import hsic as hsic_rounding
from pcfast.kernels.rounding.mmd import MmdRounding

pytestmark = pytest.mark.skipif(not _native.has_integers(), reason="this target has no 16-bit products")

BUDGET = twins.BUDGET[np.float32]
KINDS = {
    "normal": lambda rows: rows,
    "activations": lambda rows: np.maximum(rows + rows[:, :1], 0) ** 2,
    "counts": lambda rows: np.floor(np.exp(1.5 * rows - 2)),
    "flags": lambda rows: 1.0 * (rows > 0),
    "offset": lambda rows: rows + 1e4,
    "equal columns": lambda rows: rows[:, :1] + 0 * rows,
    "strong column": lambda rows: rows * np.where(np.arange(rows.shape[1]), 1, 100),
    "tight clusters": lambda rows: np.sign(rows[:, :1]) + 1e-4 * rows,
    "duplicates": lambda rows: rows[np.arange(len(rows)) % 20],
    "uneven rows": lambda rows: rows * np.exp(rows[:, :1] / 2),
}
cases = st.tuples(
    st.integers(0, 10**6),
    st.sampled_from(list(KINDS)),
    st.integers(96, 300),
    st.sampled_from([0.01, 0.3, 1, 1, 8, [0.25, 1]]),
    st.booleans(),
    st.booleans(),
)


@pytest.fixture(autouse=True, scope="module")
def small_inputs_are_rounded():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(errors, "_LEAST_WORK", 0)
        patch.setattr(hsic_rounding, "_LEAST_ROWS_FOR_GRADIENT", 0)
        yield


def draw(n, d, seed=0, kind="normal", shift=0.0):
    return KINDS[kind](np.random.default_rng(seed).normal(shift, 1, (n, d))).astype(np.float32)


def forbid_floats(monkeypatch):
    frame = Kernel.frame

    def only_integers(kernel, *arguments, goal="statistic"):
        assert goal == "integers"
        return frame(kernel, *arguments, goal=goal)

    monkeypatch.setattr(Kernel, "frame", only_integers)


@settings(max_examples=15)
@given(cases, st.sampled_from([0, 0.1, 1]))
def test_mmd_keeps_its_budget_whatever_the_forecast(case, shift):
    seed, kind, d, narrowness, unbiased, weighted = case
    X, Y = draw(192 + seed % 97, d, seed, kind), draw(192 + seed % 89, d, seed + 1, kind, shift)
    gamma = np.multiply(narrowness, twins.rule("mean", np.vstack([X, Y]))).tolist()
    weights = np.random.default_rng(seed).random(len(X)) ** 3 if weighted else None
    with pytest.MonkeyPatch.context() as patch:
        if seed % 2:
            for forecast in "_value_forecast", "_gradient_forecast":
                patch.setattr(MmdRounding, forecast, lambda *_: 0)
        check_mmd(X, Y, gamma=gamma, unbiased=unbiased, weights_x=weights)
        found = pcfast.ReferenceSample(X, gamma, unbiased=unbiased, weights=weights).mmd2(Y)
    assert found == pytest.approx(
        twins.mmd(X, Y, gamma, unbiased, weights)[0], abs=BUDGET["statistic"], rel=0
    )


@settings(max_examples=15)
@given(cases, st.booleans(), st.sampled_from([2, 100]))
def test_hsic_keeps_its_budget(case, normalize, other_columns):
    seed, kind, d, narrowness, unbiased, weighted = case
    X = draw(192 + seed % 97, d, seed, kind)
    Y = draw(len(X), other_columns, seed + 1) + X[:, :1] / X[:, 0].std(dtype=float).clip(1e-3).astype(
        np.float32
    )
    options = {"gamma_x": np.multiply(narrowness, twins.rule("mean", X)).tolist(), "unbiased": unbiased}
    options["weights"] = np.random.default_rng(seed).random(len(X)) if weighted and not unbiased else None
    with pytest.MonkeyPatch.context() as patch:
        if seed % 2:
            patch.setattr(hsic_rounding, "_hsic_forecast", lambda *_: 0)
        check_hsic(X, Y, normalize=normalize, **options)


@pytest.mark.parametrize("fine", [False, True])
def test_the_estimate_of_hsic_s_gradient_covers_its_error(fine, monkeypatch):
    X = draw(300, 200, kind="flags")
    Y, estimates = X[:, :1] + X[:, 1:2] / 2, []
    monkeypatch.setattr(hsic_rounding, "_hsic_forecast", lambda samples, _: 0.9 * (samples[0].fine != fine))
    monkeypatch.setattr(
        hsic,
        "hsic_gradient_error",
        lambda *given: estimates.append(hsic_rounding.hsic_gradient_error(*given)) or 0,
    )
    _, expected, size = twins.hsic(X, Y)
    error = np.abs(pcfast.hsic_and_grad(X, Y)[1] - expected).max() / size / BUDGET["gradient"]
    assert error < estimates[0] < 10 * error


def test_hsic_has_both_gradients_without_floats(monkeypatch):
    forbid_floats(monkeypatch)
    X = draw(211, 130)
    Y = np.tanh(X[:, :101]) + draw(211, 101, 1)
    gradients = hsic.hsic_terms(X, Y, gradients=(0, 1), n_threads=1)[1]
    for pair, found, threaded in zip(
        ((X, Y), (Y, X)), gradients, hsic.hsic_terms(X, Y, gradients=(0, 1), n_threads=5)[1], strict=True
    ):
        _, expected, size = twins.hsic(*pair)
        np.testing.assert_allclose(found, expected, rtol=0, atol=BUDGET["gradient"] * size)
        np.testing.assert_array_equal(found, threaded)


@pytest.mark.parametrize(("n", "m", "d"), [(193, 241, 257), (781, 769, 131), (290, 383, 801)])
def test_usual_rows_need_no_floats_and_no_thread_changes_a_bit(n, m, d, monkeypatch):
    forbid_floats(monkeypatch)
    X, Y = draw(n, d), draw(m, d, 1, shift=0.05)
    check_mmd(X, Y)
    layers = [X, np.tanh(X), X[::-1]]

    def everything(n_threads):
        value, gradients = mmd_terms(X, Y, n_threads=n_threads, gradients=(0, 1))
        return value, *gradients, pcfast.hsic_matrix(layers, n_threads=n_threads)

    expected = everything(1)
    for found, serial in zip(everything(5), expected, strict=True):
        np.testing.assert_array_equal(found, serial)
    _, gradient, size = twins.mmd(Y, X)
    np.testing.assert_allclose(expected[2], gradient, rtol=0, atol=BUDGET["gradient"] * size)
    cka = twins.hsic(*layers[:2], normalize=True)[0]
    assert [expected[3][0, 1], pcfast.hsic(*layers[:2], normalize=True)] == pytest.approx([cka] * 2, abs=1e-4)


def test_samples_far_apart_are_rounded_more_finely(monkeypatch):
    forbid_floats(monkeypatch)
    X, Y = draw(400, 512), draw(400, 512, 1, shift=0.65)
    kernel = Kernel("gamma", "mean", {"X": X, "Y": Y}, 1)
    checks, frame = MmdRounding(kernel, (None, None), (), False), errors.integer_frame(kernel)
    assert checks.pack(frame, 1)
    assert checks.samples[0].steps.mean() < 0.8 * frame.pack_rounded(X, None, False, 0, 1).steps.mean()
    check_mmd(X, Y)


def test_a_narrow_kernel_rounds_only_for_the_value(monkeypatch):
    X, Y = draw(400, 300), draw(400, 300, 1)
    check_mmd(X, Y, gamma=8 / 300)
    forbid_floats(monkeypatch)
    pcfast.mmd2(X, Y, gamma=8 / 300)
    with pytest.raises(AssertionError):
        pcfast.mmd2_and_grad(X, Y, gamma=8 / 300)


def test_unlike_spreads_waste_no_attempt(monkeypatch):
    X, Y = draw(300, 300), draw(300, 300, 1) / 2
    holds, verdicts = MmdRounding.gradient_holds, []
    monkeypatch.setattr(
        MmdRounding, "gradient_holds", lambda *given: verdicts.append(holds(*given)) or verdicts[-1]
    )
    for factor in 0.5, 1, 2, 4:
        check_mmd(X, Y * factor)
    assert any(verdicts)
    assert all(verdicts)


@pytest.mark.parametrize(("n", "d"), [(191, 300), (300, 95)])
def test_few_rows_or_features_are_not_rounded(n, d):
    X, Y = draw(n, d), draw(n, d, 1)
    assert errors.integer_frame(Kernel("gamma", "mean", {"X": X, "Y": Y}, 1)) is None
    check_mmd(X, Y)


@pytest.mark.parametrize("n", [511, 512])
def test_both_sides_of_the_switch_for_hsic_s_gradient(n, monkeypatch):
    monkeypatch.setattr(hsic_rounding, "_LEAST_ROWS_FOR_GRADIENT", 512)
    X, Y = draw(n, 130), draw(n, 101, 1)
    kernels = [Kernel("gamma", "mean", {"X": rows}, 1) for rows in (X, Y)]
    assert (hsic_rounding.pack_for_gradients(kernels, (0,), 1) is None) == (n < 512)
    check_hsic(X, Y)


@pytest.mark.parametrize("strong", [1, 2, 8, 256])
def test_the_largest_products_do_not_overflow(strong):
    X = np.outer(np.resize([1, -1], 200), np.arange(1024) % 256 < strong).astype(np.float32)
    gamma = 0.1 / strong
    sample = Kernel("gamma", gamma, {"X": X}, 1).frame(goal="integers").pack_rounded(X, None, False, 0, 1)
    K = np.empty((200, 200), np.float32)
    _native.kernel_store(sample, None, K, False, 1)
    np.testing.assert_allclose(K, twins.kernel(X, X, gamma), atol=1e-4)
