"""How many threads a call gets."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from .._inputs.options import check_count
from .._native import default_threads
from .._native.blas_limit import blas_threads, renew_lock

__all__ = ["blas_threads", "map_threads", "resolve_threads"]

MAX_THREADS = 1024

Item = TypeVar("Item")
Value = TypeVar("Value")

_forked = False


def resolve_threads(n_threads: int | None) -> int:
    """The thread count for a call. None and -1 mean OpenMP's default: all cores, unless it was limited."""
    if n_threads is None or n_threads == -1:
        n_threads = default_threads()
    else:
        n_threads = check_count("n_threads", n_threads, maximum=MAX_THREADS)
    return 1 if _forked else n_threads


def map_threads(work: Callable[[Item], Value], items: Iterable[Item], n_threads: int) -> list[Value]:
    """`work` on each item, spread over threads. Ctrl-C drops the items that have not started."""
    items = list(items)
    with blas_threads(1):
        if min(n_threads, len(items)) <= 1:
            return list(map(work, items))
        pool = ThreadPoolExecutor(n_threads)
        try:
            return list(pool.map(work, items))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _after_fork() -> None:
    """libgomp hangs in a child whose parent used it, unless the child keeps to one thread."""
    global _forked
    _forked = True
    renew_lock()


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(after_in_child=_after_fork)
