"""Torch modules and Hugging Face pipelines as black boxes. Whoever has one has imported its library."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .._inputs.arrays import as_array, is_tensor
from .._inputs.cells import as_numbers, as_texts, kind_of
from .._inputs.columns import Table, read_rows

_mode_locks: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def _is_instance(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_module(box: Any) -> bool:
    return _is_instance(box, "torch.nn", "Module") or _is_instance(box, "torch.export", "ExportedProgram")


def is_text_pipeline(box: Any) -> bool:
    return _is_instance(box, "transformers.pipelines.text_classification", "TextClassificationPipeline")


def pipeline_labels(pipeline: Any) -> list[str]:
    return [label for _, label in sorted(pipeline.model.config.id2label.items())]


def call_text_pipeline(pipeline: Any, rows: Any) -> list[list[float]]:
    """The score of every label for each text. Texts that are too long for the model are cut."""
    table = read_rows(rows)
    if not isinstance(table, Table) or table.shape[1] != 1:
        raise ValueError(
            "a text pipeline reads one column of texts. To choose one, wrap it, as in "
            'lambda rows: pipeline(list(rows["text"]), top_k=None)'
        )
    found = pipeline(as_texts(table.columns[0]), top_k=None, truncation=True)
    labels = pipeline_labels(pipeline)
    scores = [{entry["label"]: entry["score"] for entry in row} for row in found]
    return [[row[label] for label in labels] for row in scores]


def call_module(module: Any, rows: Any) -> Any:
    """Call in evaluation mode, so that dropout is off and batch statistics stay as they are."""
    torch = sys.modules["torch"]
    module = module if isinstance(module, torch.nn.Module) else module.module()
    inputs = rows if torch.is_tensor(rows) else _as_tensor(torch, module, rows)
    weights = chain(module.parameters(), module.buffers())
    weight = next((each for each in weights if each.is_floating_point() and each.ndim), None)
    with torch.no_grad(), _evaluation_mode(module):
        if not torch.is_tensor(inputs):
            return module(inputs)
        if weight is not None:
            return module(inputs.to(weight if inputs.is_floating_point() else weight.device))
        if inputs.dtype == torch.float64:  # frozen and quantised modules do not show their dtype
            with suppress(RuntimeError):
                return module(inputs)
            inputs = inputs.float()
        return module(inputs)


def _as_tensor(torch: Any, module: Any, rows: Any) -> Any:
    """Numeric rows as a tensor, in which integers stay so for an embedding. Other rows stay as they are."""
    if hasattr(rows, "toarray"):
        rows = rows.toarray()
    table = read_rows(rows)
    if not isinstance(table, Table):
        array = np.asarray(table)
    elif all(kind_of(column) in ("numbers", "blank") for column in table.columns):
        array = np.column_stack([as_numbers(column) for column in table.columns])
    else:
        return rows
    if not np.isnan(array).any() and (plain := np.asarray(rows)).dtype.kind in "fiub":
        array = plain  # with its own shape, and its integers
    embeddings = torch.nn.Embedding | torch.nn.EmbeddingBag
    if array.dtype.kind in "iu" and any(isinstance(part, embeddings) for part in module.modules()):
        return torch.from_numpy(array.astype(np.int64))
    return torch.from_numpy(
        np.array(array, np.float32 if array.dtype == np.float32 else np.float64, order="C")
    )


@contextmanager
def _evaluation_mode(module: Any) -> Iterator[None]:
    # Under a lock, or one thread would switch dropout back on in the middle of another's call.
    with _mode_locks.setdefault(module, threading.RLock()):
        modes = [(part, part.training) for part in module.modules() if hasattr(part, "training")]
        if any(training for _, training in modes):
            try:
                with suppress(NotImplementedError):  # an exported module's mode is fixed
                    module.eval()
                yield
            finally:
                for part, training in modes:  # parents first, through any `train` of their own
                    if part.training != training:
                        part.train(training)
            return
    yield


def without_tensors(outputs: Any) -> Any:
    """A tensor as an array. Of a tuple or dict of tensors, that is the logits, or else the first."""
    first = outputs
    if isinstance(outputs, Mapping) and outputs:
        first = outputs["logits"] if "logits" in outputs else next(iter(outputs.values()))
    elif isinstance(outputs, tuple) and outputs:
        first = outputs[0]
    return as_array(first) if is_tensor(first) else outputs
