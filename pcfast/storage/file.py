"""The archive: a version, a JSON manifest, numbered arrays, and a checksum of the last two."""

from __future__ import annotations

import json
import math
import os
import shutil
import tokenize
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from .._inputs.checks import Array

VERSION = 2
# `save` does not compress. This leaves room for a file that was compressed afterwards.
_MOST_EXPANSION = 100
# What zipfile, NumPy's header parser and the manifest's readers raise on data that is not as they expect.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def write_archive(path: str | os.PathLike[str], manifest: Any, arrays: Sequence[Array]) -> None:
    """Write to exactly `path`, by a temporary file and a rename."""
    text = np.frombuffer(json.dumps(manifest, separators=(",", ":")).encode("ascii"), np.uint8)
    numbered: dict[str, Any] = {f"array_{position}": array for position, array in enumerate(arrays)}
    checksum = _checksum([text, *arrays])
    target = Path(path).resolve()
    temporary = target.with_name(f".pcfast-{uuid.uuid4().hex}.tmp")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    if target.exists() and not target.is_file():  # a rename would replace a pipe or a device
        kind = IsADirectoryError if target.is_dir() else OSError
        raise kind(f"Cannot save to {path}: it exists and is not a regular file.")
    try:
        with open(temporary, "xb") as file:
            np.savez(file, pcfast_version=VERSION, checksum=checksum, manifest=text, **numbered)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def read_archive(file: IO[bytes]) -> tuple[int, dict[str, Array]]:
    """The version and the other entries. Sizes are checked before anything is allocated."""
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if "pcfast_version.npy" not in archive.namelist():
            raise ValueError("it has no pcfast_version entry")
        declared = sum(member.file_size for member in members)
        if declared > _MOST_EXPANSION * os.fstat(file.fileno()).st_size:
            raise ValueError(f"it declares {declared:,} bytes, far more than its size")
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise ValueError("it is compressed in another way than NumPy's")
        entries = {member.filename.removesuffix(".npy"): _read_array(archive, member) for member in members}
    return int(entries.pop("pcfast_version").item()), entries


def split_entries(version: int, entries: dict[str, Array]) -> tuple[Any, list[Array]]:
    """The manifest and the arrays in their order. Version 1 has no checksum."""
    arrays = [entries[f"array_{position}"] for position in range(len(entries) - 1 - (version > 1))]
    if version > 1 and entries["checksum"].item() != _checksum([entries["manifest"], *arrays]):
        raise ValueError("its contents do not match its checksum")
    return json.loads(entries["manifest"].tobytes()), arrays


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as stream:
        is_first_format = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_format else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if dtype.hasobject:
            raise ValueError(f"{member.filename} holds pickled objects")
        if math.prod(shape) * max(dtype.itemsize, 1) != member.file_size - stream.tell():
            raise ValueError(f"{member.filename} declares shape {shape}, which is not its size")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def _checksum(arrays: Iterable[Array]) -> int:
    """The CRC-32 of each array's dtype, shape and values. Unlike the zip's own, it outlives a repacking."""
    checksum = 0
    for array in arrays:
        checksum = zlib.crc32(f"{array.dtype.str}{array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.ravel().view(np.uint8).data, checksum)
    return checksum
