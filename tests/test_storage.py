"""save and load: round trips, and files that must be refused."""

import io
import json
import os
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from raw_rows import bookings, reviews
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import pcfast
from pcfast import ChartMap, Nystroem, PredictorCombiner, RankSVM, ReferenceDomain, load, save
from pcfast.storage.records import Field, Kind
from pcfast.storage.rules import NUMBER, TEXT, tuple_of

RNG = np.random.default_rng(0)
X, OTHER = RNG.standard_normal((80, 4)), RNG.standard_normal((40, 3))
Y = np.where(np.arange(80) < 50, X[:, 0] + X[:, 1], np.nan)


@pytest.fixture
def path(tmp_path):
    save(RankSVM().fit(X, X[:, 0]), tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, **changes):
    with np.load(path) as archive:
        arrays = dict(archive) | changes
    with open(path, "wb") as file:
        np.savez(file, **arrays)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (Nystroem(n_components=9), "transform"),
        (Nystroem(landmarks=X[:5], random_state=np.random.default_rng(0)), "transform"),
        (ChartMap(pd.DataFrame(OTHER, columns=list("xyz"))).set_output(transform="pandas"), "transform"),
        (ChartMap.paper(OTHER.tolist(), max_iter=2), "transform"),
        (RankSVM(), "predict"),
        (RankSVM(kernel="rbf"), "predict"),
    ],
)
@pytest.mark.parametrize("columns", [["a", "b", "c\0", "é\ud800"], [3, 2, 1, 0]])
def test_estimators_round_trip(model, method, columns, path):
    table = pd.DataFrame(X, columns=pd.Index(columns, dtype=object))
    model = clone(model).fit(table, X[:, 0])
    save(model, path)
    loaded = load(path)
    found, expected = getattr(loaded, method)(table.iloc[:, ::-1]), getattr(model, method)(table)
    np.testing.assert_array_equal(found, expected)
    assert (type(loaded), type(found)) == (type(model), type(expected))
    assert loaded.fit(X[:50], X[:50, 0]) is loaded
    assert os.listdir(path.parent) == ["model"]


@pytest.mark.parametrize("method", ["auto", "joint", "diffusion"])
def test_a_combiner_takes_its_black_boxes_again(method, path):
    names = ["array", ("object", "os", "system"), "../x", "1", 1]
    domains = [
        ReferenceDomain(OTHER, dict.fromkeys(names, np.sin), name="NaN", cache=path.parent / "cache"),
        ReferenceDomain(OTHER, Ridge().fit(OTHER, OTHER[:, 0]), chart=lambda rows: rows[:, 1:]),
    ]
    initial = Ridge().fit(X, X[:, 0])
    model = PredictorCombiner(domains, predictor=initial, method=method).fit(X, Y)
    save(model, path)
    np.testing.assert_array_equal(load(path, domains, predictor=initial).predict(X), model.predict(X))
    bare = load(path)
    assert bare.result_.relevance_by_name == model.result_.relevance_by_name
    assert bare.domains[0].cache is None
    with pytest.raises(ValueError, match=r"Pass them to pcfast\.load"):
        bare.predict(X, scores=X[:, 0])
    with pytest.raises(ValueError, match="the saved model has"):
        load(path, domains[:1])
    with pytest.raises(ValueError, match="Domain 'NaN' has predictors"):
        load(path, {"NaN": {"array": np.sin}, 1: np.sin})


def test_predictors_are_matched_by_name(path):
    model = PredictorCombiner([ReferenceDomain(OTHER, {"a": np.sin, "b": np.cos})]).fit(X, Y, scores=X[:, 0])
    save(model, path)
    loaded = load(path, {0: {"b": np.cos, "a": np.sin}})
    np.testing.assert_array_equal(loaded.predict(X, scores=X[:, 0]), model.predict(X, scores=X[:, 0]))


def test_a_result_round_trips(path):
    result = pcfast.combine(X[:, 0], X[:, 1:], y=Y)
    save(result, path)
    np.testing.assert_array_equal(load(path).predict(X[:, 0], X[:, 1:]), result.predict(X[:, 0], X[:, 1:]))


@pytest.mark.parametrize(
    "rows",
    [bookings(80)[0], reviews(80)[0], scipy.sparse.random_array((80, 300), density=0.1, random_state=0)],
)
def test_the_encoding_of_raw_rows_round_trips(rows, path):
    result = pcfast.combine(X[:, 0], y=Y, X=rows)
    save(result, path)
    found = load(path)
    np.testing.assert_array_equal(
        found.model.row_encoder.transform(rows), result.model.row_encoder.transform(rows)
    )
    np.testing.assert_array_equal(found.predict(X[:, 0], X=rows), result.scores)


def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch):
    before = path.read_bytes()
    with pytest.raises(NotFittedError):
        save(RankSVM(), path)
    with pytest.raises(TypeError, match="got Ridge"):
        save(Ridge().fit(X, X[:, 0]), path)

    def full_disk(file, **arrays):
        file.write(b"PK")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="No space"):
        save(load(path), path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, ["model"])


def test_truncated_files_are_refused(path):
    whole = path.read_bytes()
    for size in range(0, len(whole), 37):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated, damaged or not a pcfast model"):
            load(path)


def test_newer_and_foreign_files_are_refused(path):
    rewrite(path, pcfast_version=3)
    with pytest.raises(ValueError, match=r"format version 3.*upgrade"):
        load(path)
    manifest = json.dumps(["object", "collections", "OrderedDict", {}]).encode()
    with open(path, "wb") as file:
        np.savez(file, pcfast_version=1, manifest=np.frombuffer(manifest, np.uint8))
    with pytest.raises(ValueError, match="OrderedDict is not a part of a pcfast model"):
        load(path)
    rewrite(path, array_0=np.array([{}]))
    with pytest.raises(ValueError, match="pickled objects"):
        load(path)
    np.savez(path, weights=X)
    with pytest.raises(ValueError, match="no pcfast_version entry"):
        load(path.with_suffix(".npz"))


def test_absurd_sizes_are_refused_before_allocation(path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("array_99.npy", header.getvalue())
    with pytest.raises(ValueError, match=r"declares shape \(1000000000000,\)"):
        load(path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("array_100.npy", bytes(10**7))
    with pytest.raises(ValueError, match="far more than its size"):
        load(path)


def test_a_loaded_combiner_feeds_its_predictors_as_the_fit_did(path):
    sample = pd.DataFrame(OTHER, columns=list("abc"))
    model = PredictorCombiner([ReferenceDomain(sample, np.sin, clip=True)]).fit(X, Y, scores=X[:, 0])
    save(model, path)
    domain = load(path, [ReferenceDomain(sample[:2], np.sin)]).domains_[0]
    assert (domain.clip, domain.X.equals(sample)) == (True, True)
    with pytest.raises(ValueError, match="Domain 0 has other columns"):
        load(path, [ReferenceDomain(sample[list("cba")], np.sin)])


@pytest.mark.parametrize("make", [os.mkdir, getattr(os, "mkfifo", os.mkdir)])
def test_only_a_regular_file_is_replaced(make, path):
    make(path.parent / "other")
    with pytest.raises(OSError, match="other: it exists and is not a regular file"):
        save(load(path), path.parent / "other")
    assert not (path.parent / "other").is_file()


def test_what_would_be_lost_or_unreadable_is_not_saved(path):
    before, model = path.read_bytes(), load(path)
    model.coef_ = model.coef_[:-1]
    with pytest.raises(ValueError, match=r"inconsistent.*number of weights is 3, where 4"):
        save(model, path)
    model.extra_ = 1
    with pytest.raises(TypeError, match=r"RankSVM\.extra_ is not a part of the saved format"):
        save(model, path)
    assert path.read_bytes() == before


def test_a_field_that_is_newer_than_the_file_takes_its_default():
    kind = Kind("point", dict, {"x": NUMBER, "notes": Field(tuple_of(TEXT), "remarks", default=())})
    assert kind.build({"x": 1.0}) == {"x": 1.0, "remarks": ()}
    with pytest.raises(ValueError, match="'x' of its point is missing"):
        kind.build({"notes": ("a",)})
