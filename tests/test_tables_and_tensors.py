"""Tables and tensors mean the same in every public function, whichever library holds them."""

import datetime as dt

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pcfast
from pcfast._inputs.checks import as_floats
from pcfast._inputs.encoder import RowEncoder

X = np.random.default_rng(0).integers(1, 5, (40, 12)).astype(float)
IMAGES, TRUTH = X.reshape(40, 3, 2, 2), X[:, 0] + X[:, 1]
CALLS = {
    "mmd2": lambda x: pcfast.mmd2(x, as_floats("x", x) + 1),
    "hsic": lambda x: pcfast.hsic(TRUTH, x),
    "hsic_matrix": lambda x: pcfast.hsic_matrix([x, TRUTH]),
    "mmd_test": lambda x: pcfast.mmd_test(x, x, n_permutations=9),
    "hsic_test": lambda x: pcfast.hsic_test(x, TRUTH, n_permutations=9),
    "rbf_kernel": pcfast.rbf_kernel,
    "kernel_matmul": lambda x: pcfast.kernel_matmul(x, x, TRUTH),
    "ReferenceSample": lambda x: pcfast.ReferenceSample(x).gamma,
    "resolve_gamma": lambda x: pcfast.resolve_gamma("median", x),
    "select_landmarks": lambda x: pcfast.select_landmarks(x, 3),
    "Nystroem": lambda x: pcfast.Nystroem(n_components=3).fit(x).transform(x),
    "RankSVM": lambda x: pcfast.RankSVM().fit(x, TRUTH).predict(x),
    "ChartMap": lambda x: pcfast.ChartMap(x, max_iter=1).fit(x).transform(x),
    "ChartObjective": lambda x: pcfast.ChartObjective(x, x).x0,
    "dask": lambda x: pcfast.dask.hsic(x, TRUTH),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)

CODES = [None if row == 3 else int(code) for row, code in enumerate(X[:, 0])]
DICTIONARY = pa.array(CODES).dictionary_encode()
BLANK_COLUMNS = {
    "pandas categorical": pd.Series(pd.Categorical(CODES)),
    "pandas nullable": pd.Series(CODES, dtype="Int8"),
    "pandas dictionary": pd.Series(DICTIONARY, dtype=pd.ArrowDtype(DICTIONARY.type)),
    "categorical alone": pd.Categorical(CODES),
    "arrow dictionary": DICTIONARY,
    "arrow chunks": pa.chunked_array([DICTIONARY[:9], DICTIONARY[9:]]),
    "polars": pl.Series(CODES, dtype=pl.Int8),
    "polars 128 bits": pl.Series(CODES, dtype=pl.Int128),
    "list": [pd.NA if code is None else code for code in CODES],
}
BLANK_TABLES = [
    pd.DataFrame({"count": range(40), "code": pd.Categorical(CODES)}),
    pa.table({"count": range(40), "code": DICTIONARY}),
    pa.record_batch({"count": range(40), "code": DICTIONARY}),
    pl.DataFrame({"count": range(40), "code": CODES}),
]


@pytest.mark.parametrize("name", [name for name in CALLS if name != "dask"])
def test_a_blank_is_refused_where_numbers_are_needed(name):
    for table in BLANK_TABLES:
        with pytest.raises(ValueError, match=r"contains NaN in row 3 \(column 1\)"):
            CALLS[name](table)


@pytest.mark.parametrize("column", BLANK_COLUMNS.values(), ids=BLANK_COLUMNS)
def test_a_blank_is_a_missing_label_reference_or_group(column):
    plain = np.array(CODES, float)
    assert_array_equal(as_floats("x", column), plain, strict=True)
    for name in "y", "references", "groups":
        found, expected = (pcfast.combine(X[:, 1], **{"y": TRUTH, name: each}) for each in (column, plain))
        assert_array_equal(found.scores, expected.scores)
    scores = pd.DataFrame(X[:, :4], columns=[1, 2, 3, 4])
    assert_array_equal(pcfast.combine(scores, y=column).scores, pcfast.combine(scores, y=plain).scores)
    model = pcfast.CombinedClassifier(lambda rows: rows[:, :4], classes=[1, 2, 3, 4])
    assert_array_equal(model.fit(X, column).result_.scores, model.fit(X, plain).result_.scores)


@pytest.mark.parametrize("table", BLANK_TABLES)
def test_a_blank_stays_one_in_a_single_row(table):
    encoder, encoded = RowEncoder.fit_transform(table)
    assert_array_equal(encoder.transform(table[3:4]), encoded[3:4])


@pytest.mark.parametrize("name", [name for name in CALLS if name != "dask"])
@pytest.mark.parametrize("cell", [dt.datetime(2024, 1, 5), dt.date(2024, 1, 5), dt.timedelta(1), dt.time(9)])
def test_times_are_not_taken_as_numbers(name, cell):
    for make in pd.DataFrame, pl.DataFrame, pa.table:
        with pytest.raises(ValueError, match=r"must be numeric, but holds a time: .* row 0 \(column 1\)"):
            CALLS[name](make({"size": TRUTH, "when": [cell] * 40}))


def test_numpy_times_among_objects_are_refused():
    with pytest.raises(ValueError, match="holds a time"):
        pcfast.rbf_kernel(np.array([[1.5, np.datetime64(7, "ns")]], object))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("types", "expected"),
    [("f4 f4", "f4"), ("f4 i1", "f8"), ("f4 ?", "f8"), ("i8 u8", "f8"), ("f4 f8", "f8")],
)
def test_every_library_computes_in_the_same_precision(make, types, expected):
    columns = {str(place): X[:, place].astype(dtype) for place, dtype in enumerate(types.split())}
    assert_array_equal(
        as_floats("x", make(columns)), np.column_stack([*columns.values()]).astype(expected), strict=True
    )


def test_a_column_of_embeddings_is_read_as_numbers(tmp_path):
    for column in pd.Series(list(X)), pl.Series(X), pl.Series(X.tolist()), pa.array(X.tolist()):
        assert_array_equal(pcfast.rbf_kernel(column), pcfast.rbf_kernel(X))
        assert_array_equal(RowEncoder.fit_transform(column)[1], X)
    cells = {"size": TRUTH, "embedding": [None, *X[1:].tolist()]}
    for make in pd.DataFrame, pl.DataFrame, pa.table:
        encoder, encoded = RowEncoder.fit_transform(make(cells))
        assert_allclose(encoded, np.c_[TRUTH, np.vstack([X[1:].mean(0), X[1:]])])
        assert_array_equal(encoder.transform(make(cells)[5:6]), encoded[5:6])
    result = pcfast.combine(X[:, 0], y=TRUTH, X=make(cells))
    pcfast.save(result, tmp_path / "model")
    assert_allclose(pcfast.load(tmp_path / "model").predict(X[:, 0], X=make(cells)), result.scores)


@each_call
def test_images_are_flattened(call):
    assert_array_equal(call(IMAGES), call(X))


@each_call
def test_tensors_are_their_float32_rows(call):
    torch = pytest.importorskip("torch")
    activations = torch.tensor(IMAGES, dtype=torch.bfloat16, requires_grad=True)
    expected = call(np.float32(X))
    for form in activations, activations.to(memory_format=torch.channels_last), list(activations):
        assert_array_equal(call(form), expected)


@pytest.mark.parametrize("module", [pcfast, pcfast.dask])
def test_gradients_have_the_images_shape(module):
    images = IMAGES if module is pcfast else da.from_array(IMAGES, (20, 1, 2, 1))
    for function in "mmd2_and_grad", "hsic_and_grad":
        expected = getattr(pcfast, function)(X, X[::-1] + 1)[1].reshape(IMAGES.shape)
        assert_allclose(
            np.asarray(getattr(module, function)(images, IMAGES[::-1] + 1)[1]), expected, atol=1e-12
        )


def test_other_arguments_may_have_the_images_shape():
    assert_array_equal(
        pcfast.kernel_matmul(X, X, IMAGES), pcfast.kernel_matmul(X, X, X).reshape(IMAGES.shape)
    )
    assert pcfast.mmd2(IMAGES, IMAGES + 1, length_scale=IMAGES.std(0)) == pcfast.mmd2(
        X, X + 1, length_scale=X.std(0)
    )
    with pytest.raises(ValueError, match="rows of one shape"):
        pcfast.mmd2(IMAGES, IMAGES.transpose(0, 2, 3, 1))
    with pytest.raises(ValueError, match="scores must have shape"):
        pcfast.combine(IMAGES, y=TRUTH)


def test_a_domain_of_images_gives_its_black_boxes_images(tmp_path):
    torch = pytest.importorskip("torch")
    sample = torch.tensor(IMAGES, dtype=torch.bfloat16)
    domain = pcfast.ReferenceDomain(sample, torch.nn.Sequential(torch.nn.Conv2d(3, 1, 2), torch.nn.Flatten()))
    scores = torch.tensor(X[:, 0], requires_grad=True)
    model = pcfast.PredictorCombiner([domain]).fit(sample, TRUTH, scores=scores)
    pcfast.save(model, tmp_path / "model")
    loaded = pcfast.load(tmp_path / "model", [domain])
    assert_allclose(loaded.predict(sample, scores=scores), model.result_.scores)


def test_arrays_load_no_library_of_tables(run_python):
    loaded = run_python("""
        import sys, numpy as np, pcfast
        pcfast.mmd2(np.eye(3), [[1, 2, 3]], length_scale=2)
        print({"narwhals", "pandas", "sklearn"} & set(sys.modules))
    """)
    assert loaded == "set()\n"
