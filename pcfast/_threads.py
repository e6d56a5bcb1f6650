"""How many threads a call gets, and the process-wide limit on BLAS threads while it runs."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ._validation import check_count

MAX_THREADS = 1024

_lock = threading.Lock()
_requests: list[int] = []
_original_limits: Any = None
_forked = False


def resolve_threads(n_threads: int | None) -> int:
    """The thread count for a call. None and -1 mean OpenMP's default: all cores, unless it was limited."""
    if n_threads is None or n_threads == -1:
        n_threads = len(os.sched_getaffinity(0)) if "OMP_NUM_THREADS" not in os.environ else 1
    else:
        n_threads = check_count("n_threads", n_threads, maximum=MAX_THREADS)
    return 1 if _forked else n_threads


@functools.cache
def _blas_controller() -> Any:
    import scipy.linalg  # noqa: F401  (the controller only sees libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _apply_requests() -> None:
    global _original_limits
    if _requests:
        previous = _blas_controller().limit(limits=min(_requests))
        _original_limits = _original_limits or previous
    elif _original_limits is not None:
        _original_limits.restore_original_limits()
        _original_limits = None


@contextmanager
def blas_threads(limit: int) -> Iterator[None]:
    """Limit BLAS to `limit` threads. Use 1 around native kernels: idle BLAS threads spin against them.

    The limit is process-wide, so overlapping calls share the lowest, and the last to leave restores it.
    """
    try:
        with _lock:
            _requests.append(limit)
            _apply_requests()
        yield
    finally:
        with _lock:
            _requests.remove(limit)
            _apply_requests()


def _after_fork() -> None:
    """libgomp hangs in a child whose parent used it, unless the child keeps to one thread."""
    global _forked, _lock
    _forked, _lock = True, threading.Lock()


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(after_in_child=_after_fork)
