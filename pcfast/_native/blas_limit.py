"""The process-wide limit on BLAS threads, shared by calls that overlap."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_lock = threading.RLock()
_requests: list[int] = []
_original_limits: Any = None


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


def renew_lock() -> None:
    """For a forked child, in which the thread that held the lock may not exist."""
    global _lock
    _lock = threading.RLock()
