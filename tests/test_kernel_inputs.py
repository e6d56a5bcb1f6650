"""Every usual form of input gives the clean array's result, and every bad one an error that says why."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pcfast

X, Y = np.random.default_rng(0).integers(0, 9, (2, 40, 6)).astype(float)
CALLS = {
    "mmd2": lambda x, y: pcfast.mmd2(x, y, gamma="median"),
    "mmd2_and_grad": lambda x, y: pcfast.mmd2_and_grad(x, y, gamma=0.1)[1],
    "hsic": lambda x, y: pcfast.hsic(x, y, normalize=True),
    "hsic_and_grad": lambda x, y: pcfast.hsic_and_grad(x, y, length_scale_x=2)[1],
    "mmd_test": lambda x, y: pcfast.mmd_test(x, y, n_permutations=9),
    "hsic_test": lambda x, y: pcfast.hsic_test(x, y, n_permutations=9),
    "rbf_kernel": pcfast.rbf_kernel,
    "kernel_matmul": lambda x, y: pcfast.kernel_matmul(x, y, np.arange(40.0), gamma=0.1),
    "ReferenceSample": lambda x, y: pcfast.ReferenceSample(y).mmd2_and_grad(x)[1],
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def unaligned(rows):
    return np.frombuffer(b"." + rows.tobytes(), offset=1).reshape(rows.shape)


FORMS = {
    "list": lambda rows: rows.tolist(),
    "int8": lambda rows: rows.astype(np.int8),
    "uint64": lambda rows: rows.astype(np.uint64),
    "longdouble": lambda rows: rows.astype(np.longdouble),
    "object": lambda rows: rows.astype(object),
    "big-endian": lambda rows: rows.astype(">f8"),
    "fortran": np.asfortranarray,
    "reversed": lambda rows: rows[::-1].copy()[::-1],
    "strided": lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
    "unaligned": unaligned,
    "nothing masked": np.ma.masked_invalid,
    "frame": pd.DataFrame,
    "nullable frame": lambda rows: pd.DataFrame(rows).astype("Int64"),
}


@each_call
def test_usual_forms(call, tmp_path):
    expected = call(X, Y)
    for name, form in FORMS.items():
        np.testing.assert_array_equal(call(form(X), form(Y)), expected, err_msg=name)
    np.save(tmp_path / "x.npy", X)
    np.testing.assert_array_equal(call(np.load(tmp_path / "x.npy", mmap_mode="r"), Y), expected)
    for dtypes in (np.float16, np.float16), (np.float32, np.float64), (np.float64, np.float32):
        np.testing.assert_allclose(call(X.astype(dtypes[0]), Y.astype(dtypes[1])), expected, atol=1e-4)


@each_call
def test_inputs_are_left_alone(call):
    x, y = X.copy(), Y.copy()
    call(x, y)
    assert (x == X).all()
    assert (y == Y).all()


@each_call
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_missing_values_are_located(call, bad, dtype):
    for side, name in enumerate("XY"):
        for row in 0, 39:
            pair = [X.astype(dtype), Y.astype(dtype)]
            pair[side][row, 5] = bad
            with pytest.raises(ValueError, match=f"{name} contains (NaN|inf) in row {row}"):
                call(*pair)


@each_call
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (X + 1j, "complex"),
        (X.astype(str), "text"),
        (np.ma.masked_equal(X, 3), "masked"),
        (sparse.csr_array(X), "sparse"),
        (X[:0], "empty"),
        (X[:, :0], "empty"),
        (X[None], "shape"),
        (X[:7, :5], "same (rows|columns)"),
        ([[1, 2], [3]], "rectangular"),
        (None, "None"),
        (pd.DataFrame(X).astype("Int64").mask(X == 3), "NaN"),
    ],
)
def test_what_cannot_be_computed_is_refused(call, bad, cause):
    with pytest.raises((ValueError, TypeError), match=f"X.*{cause}"):
        call(bad, Y)


@pytest.mark.parametrize(
    "option",
    [
        *(
            {"gamma": value}
            for value in (0, -1, np.nan, np.inf, "auto", None, True, [], [1, -1], [[1]], 1e305)
        ),
        *({"n_threads": value} for value in (0, -2, 1.5, 10**6)),
        *({"weights_x": value} for value in (np.ones(3), -np.ones(40), np.zeros(40), np.full(40, np.nan))),
        *({"length_scale": value} for value in (np.ones(3), 0, -np.ones(6), "sd")),
        {"unbiased": "no"},
    ],
)
def test_impossible_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        pcfast.mmd2(X, Y, **option)


@pytest.mark.parametrize(("scale", "cause"), [(1e200, "overflow"), (1e-200, "underflow")])
def test_scales_whose_squares_leave_float64_are_refused(scale, cause):
    with pytest.raises(ValueError, match=cause):
        pcfast.mmd2(X * scale, Y * scale)


def test_a_missing_value_in_the_multiplied_matrix_is_located():
    with pytest.raises(ValueError, match="V contains NaN in row 39"):
        pcfast.kernel_matmul(X, Y, np.r_[np.ones(39), np.nan])


def test_too_few_rows_for_an_unbiased_estimate():
    with pytest.raises(ValueError, match="2 rows in Y"):
        pcfast.mmd2(X, Y[:1], unbiased=True)


def test_labels_are_matched():
    x, y = (pd.DataFrame(rows, columns=list("abcdef")) for rows in (X, Y))
    weights, scales = pd.Series(np.arange(40.0)), pd.Series(np.arange(1.0, 7), x.columns)
    assert pcfast.mmd2(x, y.iloc[:, ::-1], weights_x=weights[::-1], length_scale=scales[::-1]) == pcfast.mmd2(
        X, Y, weights_x=weights.to_numpy(), length_scale=scales.to_numpy()
    )
    assert pcfast.hsic(x, y[::-1]) == pcfast.hsic(X, Y)
    np.testing.assert_array_equal(
        pcfast.kernel_matmul(x, y, weights[::-1]), pcfast.kernel_matmul(x, y, weights)
    )
    reference = pcfast.ReferenceSample(y)
    np.testing.assert_array_equal(
        reference.mmd2_and_grad(x.iloc[:, ::-1])[1], reference.mmd2_and_grad(x)[1][:, ::-1]
    )


def test_labels_that_differ_are_refused():
    with pytest.raises(ValueError, match="column labels of Y"):
        pcfast.mmd2(pd.DataFrame(X), pd.DataFrame(Y, columns=list("abcdef")))
    with pytest.raises(ValueError, match="row labels of Y"):
        pcfast.hsic(pd.DataFrame(X), pd.DataFrame(Y, index=range(1, 41)))


def test_results_have_the_shape_and_precision_of_the_input():
    x = np.float32(X[:, 0])
    for gradient in pcfast.mmd2_and_grad(x, Y[:, 0])[1], pcfast.hsic_and_grad(x, Y)[1]:
        assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype)
    assert type(pcfast.mmd2(x, x)) is type(pcfast.hsic(x, x)) is float


def test_requests_past_the_limits_are_refused():
    with pytest.raises(ValueError, match="n_permutations is limited"):
        pcfast.mmd_test(X, Y, n_permutations=10**12)
    with pytest.raises(ValueError, match="n_components is limited"):
        pcfast.Nystroem(n_components=10**6).fit(np.zeros((20_000, 1)))
