"""Files of format version 2 predict what they did when they were written."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from test_storage_damage import records_in

from pcfast import load, save
from pcfast._inputs import parts
from pcfast._steps.operations import OPERATIONS
from pcfast.storage.file import write_archive
from pcfast.storage.schema import KINDS

FOLDER = Path(__file__).parent / "data" / "v2"
MAKE = runpy.run_path(str(FOLDER / "make.py"))
NAMES, open_model, output_of = MAKE["NAMES"], MAKE["open_model"], MAKE["output_of"]


def contents(name):
    with np.load(FOLDER / f"{name}.npz") as entries:
        assert entries["pcfast_version"] == 2
        arrays = [entries[key] for key in entries if key.startswith("array_")]
        return json.loads(entries["manifest"].tobytes()), arrays


def assert_as_written(name, found):
    wanted = np.load(FOLDER / f"{name}.npy")
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    # Another CPU rounds otherwise, and these compute some parts in float32.
    is_rough = name in ("chart_radial", "table", "sparse", "combiner", "regressor", "classifier")
    assert (abs(found - wanted) <= (1e-4 if is_rough else 1e-9) * abs(wanted).max(axis=0)).all()


@pytest.mark.parametrize("name", NAMES)
def test_a_file_predicts_as_before_and_is_saved_again(name, tmp_path):
    model = open_model(name, FOLDER / f"{name}.npz")
    found = output_of(name, model)
    assert_as_written(name, found)
    save(model, tmp_path / "again")
    np.testing.assert_array_equal(output_of(name, open_model(name, tmp_path / "again")), found)


def test_the_fixtures_hold_every_kind_and_operation():
    assert {record[1] for name in NAMES for record in records_in(contents(name)[0])} == set(KINDS)
    assert {each["op"] for each in load(FOLDER / "steps.npz").model.rule.steps} == {"source", *OPERATIONS}


def test_retuning_the_encoder_leaves_saved_models_alone(monkeypatch):
    for name, value in {"_PERIODS": np.ones(2), "_WORD": r"\w+", "_HASHED_COLUMNS": 2**10}.items():
        monkeypatch.setattr(parts, name, value)
    assert_as_written("table", output_of("table", load(FOLDER / "table.npz")))


@pytest.mark.parametrize("change", [{"word_pattern": "(a+)+$"}, {"n_hashed": 8}, {"n_hashed": 2**40}])
def test_a_foreign_word_pattern_or_hash_width_is_refused(change, tmp_path):
    manifest, arrays = contents("table")
    next(fields for _, kind, fields in records_in(manifest) if kind == "text_column").update(change)
    write_archive(tmp_path / "changed", manifest, arrays)
    with pytest.raises(ValueError, match="in its text_column"):
        load(tmp_path / "changed")


@pytest.mark.parametrize("name", NAMES)
def test_a_flipped_bit_is_refused_or_harmless(name, tmp_path):
    whole, rng = (FOLDER / f"{name}.npz").read_bytes(), np.random.default_rng(0)
    refused = 0
    for place in rng.integers(len(whole), size=12):
        changed = bytearray(whole)
        changed[place] ^= 1 << rng.integers(8)
        (tmp_path / "changed").write_bytes(changed)
        try:
            model = open_model(name, tmp_path / "changed")
        except ValueError:
            refused += 1
        else:
            assert_as_written(name, output_of(name, model))
    assert refused
