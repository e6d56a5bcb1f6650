"""Seeded changes to saved files of both versions: each is refused with ValueError, or predicts the same."""

import io
import json
import zipfile

import numpy as np
import pytest
from test_storage_version1 import DATA, NAMES, open_model, output_of

from pcfast import load, save
from pcfast.storage.file import write_archive

N_BIT_FLIPS, N_ARRAY_CHANGES = 100, 20
SAMPLES = [
    "nystroem",
    "ranksvm_linear",
    "ranksvm_rbf",
    "chart_learnt",
    "chart_paper",
    "chart_radial",
    "auto_counts",
    "auto_wide",
    "classes_threshold",
    "joint_targets",
    "combiner_diffusion",
]
SHAPE_CHANGES = {
    "a row short": lambda array: array[:-1],
    "a column short": lambda array: array[..., :-1],
    "a row more": lambda array: np.concatenate([array, array[:1]]),
    "another rank": lambda array: array.ravel() if array.ndim > 1 else array[:, None],
}
CHANGES = SHAPE_CHANGES | {
    "another kind": lambda array: array.astype(np.int64 if array.dtype.kind == "f" else np.float64),
    "text": lambda array: array.astype(str),
    "another precision": lambda array: array.astype(np.float64 if array.itemsize == 4 else np.float32),
}


class Subject:
    """A saved model, and a file for changed copies of it."""

    def __init__(self, name, version, folder):
        self.name, self.path = name, folder / "changed.npz"
        self.path.write_bytes((DATA / "v1" / f"{name}.npz").read_bytes())
        if version == 2:
            save(load(self.path), self.path)
        self.whole, self.expected = self.path.read_bytes(), output_of(open_model(self.path), name)
        with np.load(self.path) as entries:
            self.entries = dict(entries)
        self.manifest = json.loads(self.entries["manifest"].tobytes())
        self.arrays = [array for key, array in self.entries.items() if key.startswith("array_")]

    def is_refused(self, change, tolerance=0.0):
        """Whether the file is refused now. If not, it must predict the same."""
        try:
            load(self.path)
        except ValueError:
            return True
        found = output_of(open_model(self.path), self.name)
        assert found.shape == self.expected.shape, change
        assert abs(found - self.expected).max() <= tolerance * abs(self.expected).max(), change
        return False


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["ranksvm_rbf", "chart_radial", "auto_counts"])
def test_changed_bytes(name, version, tmp_path):
    subject, rng = Subject(name, version, tmp_path), np.random.default_rng(0)
    with zipfile.ZipFile(subject.path) as archive:
        headers, directory = [each.header_offset for each in archive.infolist()], archive.start_dir
    size = len(subject.whole)
    places = np.r_[
        rng.integers(size, size=N_BIT_FLIPS // 4),
        rng.integers(directory, size, N_BIT_FLIPS // 4),
        rng.choice(headers, N_BIT_FLIPS // 2) + rng.integers(190, size=N_BIT_FLIPS // 2),
    ]
    refused = 0
    for place in places:
        changed = bytearray(subject.whole)
        changed[place] ^= 1 << rng.integers(8)
        subject.path.write_bytes(changed)
        refused += subject.is_refused(place)
    assert refused > N_BIT_FLIPS / 3


@pytest.mark.parametrize("version", [1, 2])
def test_a_changed_array_header_in_a_sound_zip(version, tmp_path):
    subject = Subject("ranksvm_rbf", version, tmp_path)
    with zipfile.ZipFile(io.BytesIO(subject.whole)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for place in range(75):
        for bit in 1, 8, 64:
            changed = bytearray(members["array_1.npy"])
            changed[place] ^= bit
            with zipfile.ZipFile(subject.path, "w") as archive:
                for name, content in (members | {"array_1.npy": bytes(changed)}).items():
                    archive.writestr(name, content)
            subject.is_refused((place, bit))


def changed_arrays(subject, changes):
    trials = [(position, change) for position in range(len(subject.arrays)) for change in changes]
    for each in np.random.default_rng(0).permutation(len(trials))[:N_ARRAY_CHANGES]:
        position, change = trials[each]
        with np.errstate(invalid="ignore"):
            array = CHANGES[change](subject.arrays[position])
        yield position, change, array


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", SAMPLES)
def test_changed_arrays_in_a_sound_archive(name, version, tmp_path):
    subject, refused = Subject(name, version, tmp_path), []
    for position, change, array in changed_arrays(subject, CHANGES):
        np.savez(subject.path, **subject.entries | {f"array_{position}": array})
        # Some arrays may have either precision, and only a checksum can tell that one was rounded.
        tolerance = 1e-4 if (version, change) == (1, "another precision") else 0.0
        refused.append(subject.is_refused((position, change), tolerance))
    assert np.mean(refused) > 0.4


@pytest.mark.parametrize("name", SAMPLES)
def test_the_schema_refuses_wrong_shapes_under_a_right_checksum(name, tmp_path):
    subject, refused = Subject(name, 2, tmp_path), []
    for position, change, array in changed_arrays(subject, SHAPE_CHANGES):
        arrays = [*subject.arrays[:position], array, *subject.arrays[position + 1 :]]
        write_archive(subject.path, subject.manifest, arrays)
        refused.append(subject.is_refused((position, change)))
    assert np.mean(refused) > 0.4


def test_the_checksum_refuses_any_change_to_version_2(tmp_path):
    subject = Subject("chart_learnt", 2, tmp_path)
    for key, array in subject.entries.items():
        for changed in (
            (array + 1, array.astype(np.float32), array[None], None) if array.ndim else (array + 1, None)
        ):
            entries = {
                name: each for name, each in (subject.entries | {key: changed}).items() if each is not None
            }
            np.savez(subject.path, **entries)
            assert subject.is_refused(key)
    np.savez_compressed(subject.path, **subject.entries)
    assert not subject.is_refused("compressed")


def records_in(node):
    if isinstance(node, list):
        if node[:1] == ["record"]:
            yield node
            node = list(node[2].values())
        for item in node:
            yield from records_in(item)


@pytest.mark.parametrize("name", ["chart_learnt", "joint_targets", "auto_few_labels"])
def test_a_missing_unknown_or_mistyped_field_is_refused_or_harmless(name, tmp_path):
    subject = Subject(name, 2, tmp_path)
    for record in list(records_in(subject.manifest)):
        fields = record[2]
        changes = [fields | {key: "text"} for key in [*fields, "unknown"]]
        changes += [{key: fields[key] for key in fields if key != missing} for missing in fields]
        for record[2] in changes:
            write_archive(subject.path, subject.manifest, subject.arrays)
            assert subject.is_refused(record) or "unknown" not in record[2]
        record[2] = fields


def test_version_2_names_no_module_or_class(tmp_path):
    for name in NAMES:
        save(load(DATA / "v1" / f"{name}.npz"), tmp_path / "model")
        with np.load(tmp_path / "model") as entries:
            text = entries["manifest"].tobytes().decode()
        assert "pcfast" not in text
        for _, kind, fields in records_in(json.loads(text)):
            assert kind.islower()
            assert all(field == field.strip("_") for field in fields)
