"""How many threads a call gets."""

from __future__ import annotations

import os

from ._native import default_threads
from ._native.blas_limit import blas_threads, renew_lock
from ._validation import check_count

__all__ = ["blas_threads", "resolve_threads"]

MAX_THREADS = 1024

_forked = False


def resolve_threads(n_threads: int | None) -> int:
    """The thread count for a call. None and -1 mean OpenMP's default: all cores, unless it was limited."""
    if n_threads is None or n_threads == -1:
        n_threads = default_threads()
    else:
        n_threads = check_count("n_threads", n_threads, maximum=MAX_THREADS)
    return 1 if _forked else n_threads


def _after_fork() -> None:
    """libgomp hangs in a child whose parent used it, unless the child keeps to one thread."""
    global _forked
    _forked = True
    renew_lock()


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(after_in_child=_after_fork)
