"""Files of format version 1 open whole, predict as they did, and can be saved again."""

import json
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

from pcfast import PredictorCombiner, ReferenceDomain, load, save
from pcfast.references.black_box import Absent
from pcfast.storage import version1

DATA = Path(__file__).parent / "data"
NAMES = sorted(path.stem for path in (DATA / "v1").glob("*.npz") if path.stem != "expected")
with np.load(DATA / "v1" / "expected.npz") as archive:
    EXPECTED = dict(archive)


def expected(name, group):
    prefix = f"{name}/{group}/"
    return {key.removeprefix(prefix): value for key, value in EXPECTED.items() if key.startswith(prefix)}


def restored(parts, black_box):
    return {name: black_box if isinstance(part, Absent) else part for name, part in parts.items()}


def open_model(path):
    """The model with the black boxes of tests/data/v1/make.py."""
    model = load(path)
    if not isinstance(model, PredictorCombiner):
        return model
    domains = [
        ReferenceDomain(
            each.X,
            restored(each.predictors, np.tanh),
            name=each.name,
            chart=restored(each.given_charts(), np.abs) or None,
        )
        for each in model.domains
    ]
    return load(path, domains)


def output_of(model, name):
    method = model.predict if hasattr(model, "predict") else model.transform
    return np.asarray(method(**expected(name, "arguments")))


def assert_attributes(model, name):
    for attribute, wanted in expected(name, "attributes").items():
        found = attrgetter(attribute)(model)
        np.testing.assert_array_equal(repr(found) if wanted.dtype.kind == "U" else found, wanted, attribute)


@pytest.mark.parametrize("name", NAMES)
def test_a_file_predicts_as_before_and_is_saved_again(name, tmp_path):
    model, wanted = open_model(DATA / "v1" / f"{name}.npz"), EXPECTED[f"{name}/output"]
    found = output_of(model, name)
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    # Another CPU rounds otherwise. Neighbours are found in float32, whatever the inputs' precision.
    is_rough = wanted.dtype == np.float32 or any(each["op"] == "neighbors" for each in steps_of(model))
    is_rough |= name in ("auto_float32", "auto_wide")
    sizes = np.maximum(abs(wanted).reshape(len(wanted), -1).max(axis=1), abs(wanted[:16]).max())
    errors = abs(found - wanted).reshape(len(wanted), -1).max(axis=1) / sizes
    assert errors.max() < (1e-4 if is_rough else 1e-9)
    assert_attributes(model, name)

    save(model, tmp_path / "again")
    again = open_model(tmp_path / "again")
    np.testing.assert_array_equal(output_of(again, name), found)
    assert_attributes(again, name)


def steps_of(model):
    combination = getattr(getattr(model, "result_", model), "model", None)
    return getattr(getattr(combination, "rule", None), "steps", ())


def test_the_fixtures_hold_every_class_of_version_1():
    def classes_in(node):
        if isinstance(node, list) and node[:1] == ["object"]:
            return {node[2]} | classes_in(list(node[3].values()))
        return set().union(*map(classes_in, node)) if isinstance(node, list) else set()

    manifests = []
    for name in NAMES:
        with np.load(DATA / "v1" / f"{name}.npz") as entries:
            assert entries["pcfast_version"] == 1
            manifests.append(json.loads(entries["manifest"].tobytes()))
    assert classes_in(manifests) == {*version1.AUTO_PARTS, *version1._ESTIMATORS, *version1._RECORDS}


def test_a_file_from_before_some_fields_predicts_the_same():
    model = load(DATA / "combiner_v1.npz", {"squares": {"all": np.square}})
    with np.load(DATA / "combiner_v1_expected.npz") as saved:
        np.testing.assert_allclose(model.predict(saved["X"]), saved["improved"], atol=1e-4)


@pytest.mark.parametrize("name", ["chart_learnt", "chart_radial"])
def test_a_chart_reads_its_own_constants(name):
    model = load(DATA / "v1" / f"{name}.npz")
    form = getattr(model.chart_, "correction", model.chart_).form
    before = output_of(model, name)
    for constant, value in list(vars(form).items()):
        if isinstance(value, float):
            object.__setattr__(form, constant, 1 + 2 * value)
            assert not np.array_equal(output_of(model, name), before), constant
            object.__setattr__(form, constant, value)


def test_an_attribute_that_a_user_added_is_still_read(tmp_path):
    with np.load(DATA / "v1" / "ranksvm_linear.npz") as archive:
        entries = dict(archive)
    manifest = json.loads(entries["manifest"].tobytes())
    manifest[-1]["owner_"] = "sales"
    entries["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    np.savez(tmp_path / "model.npz", **entries)
    assert load(tmp_path / "model.npz").owner_ == "sales"
