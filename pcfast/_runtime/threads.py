"""The one rule for threads: a call has `n_threads`, and all that it starts keeps within them.

By default that is the lowest limit on the calling thread: OpenMP's, the CPU quota, or its share as a worker.
Kernels take the number, BLAS is lowered to it by `blas_threads`, and `map_threads` and `map_jobs` divide it.
No library's limit is ever raised.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .._native import runtime
from .blas import blas_threads
from .system import INHERITED_OPENMP, cpu_quota

if sys.platform == "darwin":  # it lets PyTorch's copy of libomp start beside ours, where they would abort
    import threadpoolctl  # noqa: F401

__all__ = ["blas_threads", "check_jobs", "default_threads", "map_jobs", "map_threads", "resolve_threads"]

MAX_THREADS = 1024

Item = TypeVar("Item")
Value = TypeVar("Value")

_share = ContextVar("share", default=MAX_THREADS)
_forked = INHERITED_OPENMP

runtime.serial_blas = partial(blas_threads, 1)


def default_threads(library_limit: int) -> int:
    """A library's own limit, within the CPU quota and this worker's share."""
    return min(library_limit, cpu_quota(), _share.get())  # type: ignore[return-value]


def resolve_threads(n_threads: int | None) -> int:
    """The thread count for a call. None and -1 mean the default."""
    if n_threads is None or n_threads == -1:
        n_threads = default_threads(runtime.default_threads())
    elif type(n_threads) is not int or not 1 <= n_threads <= MAX_THREADS:
        n_threads = _checked(n_threads)
    return 1 if _forked else n_threads


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _checked(n_threads: Any) -> int:
    if not _is_whole(n_threads) or n_threads < 1:
        raise ValueError(f"n_threads must be a whole number of at least 1, -1 or None, got {n_threads!r}.")
    if n_threads > MAX_THREADS:
        raise ValueError(f"n_threads is limited to {MAX_THREADS:,}, got {n_threads:,}.")
    return int(n_threads)


def check_jobs(n_jobs: Any) -> None:
    """Refuse what joblib would, before any work is done."""
    if n_jobs is not None and (not _is_whole(n_jobs) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, got {n_jobs!r}.")


def map_threads(work: Callable[[Item], Value], items: Iterable[Item], n_threads: int) -> list[Value]:
    """`work` on each item, spread over threads. Ctrl-C drops the items that have not started."""
    items = list(items)
    workers = min(n_threads, len(items))

    def in_worker(item: Item) -> Value:
        with blas_threads(1):  # some libraries' limits do not pass to new threads
            return _with_share(n_threads // workers, partial(work, item))

    with blas_threads(1):
        if workers <= 1:
            return list(map(work, items))
        from concurrent.futures import ThreadPoolExecutor  # it would add a tenth to the time to import

        pool = ThreadPoolExecutor(workers)
        try:
            return list(pool.map(in_worker, items))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def map_jobs(jobs: Sequence[Callable[[], Value]], n_jobs: int | None) -> Iterable[Value]:
    """The result of each job, from joblib's workers. By default they share the caller's threads."""
    import joblib

    workers = max(1, min(joblib.effective_n_jobs(n_jobs), len(jobs)))
    share = max(1, resolve_threads(None) // workers)
    calls = [joblib.delayed(_with_share)(share, job) for job in jobs]
    streams = joblib.parallel.get_active_backend()[0].supports_return_generator
    return joblib.Parallel(n_jobs, return_as="generator" if streams else "list")(calls)


def _with_share(share: int, job: Callable[[], Value]) -> Value:
    token = _share.set(share)
    try:
        return job()
    finally:
        _share.reset(token)


# A child does not inherit OpenMP's idle threads, but its next team waits for them for ever.


def _before_fork() -> None:
    """End libgomp's idle threads, so that the child's other libraries can start their own."""
    if not _forked and (pause := getattr(ctypes.CDLL(runtime.__file__), "omp_pause_resource_all", None)):
        pause(1)  # omp_pause_soft; a hard pause would shut LLVM's runtime down under other threads


def _after_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
