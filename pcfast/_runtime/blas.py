"""Lowering BLAS's thread limits for a while, also from calls that overlap."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_lock = threading.RLock()
_local = threading.local()


class _Limits:
    """Holds `pools` at the lowest of the open requests, and never above the limits that others have set."""

    def __init__(self) -> None:
        self.requests: list[tuple[int, int]] = []  # (limit, thread)
        self._lowered: dict[Any, tuple[int, int]] = {}  # by pool: (from, to)

    def apply(self, pools: list[Any]) -> None:
        for pool in pools:
            found = pool.num_threads
            original, lowered = self._lowered.pop(pool, (found, found))
            original = original if found == lowered else found  # someone has set a new limit since
            wanted = min(original, min(self.requests)[0]) if self.requests else original
            if wanted < original:
                self._lowered[pool] = original, wanted
            if wanted != found:
                with _change():
                    pool.set_num_threads(wanted)


_process_limits = _Limits()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (the controller only sees libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _change() -> Any:
    """A limit on no pool. After a change, threadpoolctl 3.8 ignores other threads until some limit ends."""
    return _controller().select().limit()


@cache
def _pools(per_thread: bool) -> list[Any]:
    """MKL and an OpenMP OpenBLAS have a limit for each thread. The others have one for the process."""

    def is_per_thread(pool: Any) -> bool:
        return pool.internal_api == "mkl" or (
            pool.internal_api == "openblas" and pool.threading_layer == "openmp"
        )

    return [pool for pool in _controller().lib_controllers if is_per_thread(pool) == per_thread]


@contextmanager
def blas_threads(limit: int) -> Iterator[None]:
    """Let BLAS use at most `limit` threads. Use 1 around kernels: idle BLAS threads spin against them."""
    if not hasattr(_local, "limits"):
        _local.limits = _Limits()
    scopes = [each for each in ((_process_limits, _pools(False)), (_local.limits, _pools(True))) if each[1]]
    request = limit, threading.get_ident()
    try:
        with _lock:
            for limits, _ in scopes:
                limits.requests.append(request)
            for limits, pools in scopes:
                limits.apply(pools)
        yield
    finally:
        with _lock:
            for limits, pools in scopes:
                limits.requests.remove(request)
                limits.apply(pools)


def _drop_other_threads_requests() -> None:
    """A forked child has only the thread that forked, so the others' calls will never end."""
    if requests := _process_limits.requests:
        requests[:] = [request for request in requests if request[1] == threading.get_ident()]
        _process_limits.apply(_pools(False))
    _lock.release()


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_drop_other_threads_requests
    )
