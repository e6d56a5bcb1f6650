"""A progress bar that shows only at a terminal, and only once the work has taken a while."""

from __future__ import annotations

import threading

from tqdm import tqdm

_DELAY_SECONDS = 1.0


class _Bar(tqdm):
    monitor_interval = 0  # tqdm's monitor thread would outlive the call


_Bar.set_lock(threading.RLock())


def progress(description: str, total: int) -> tqdm:
    """A context manager whose `update()` counts one of `total` steps."""
    return _Bar(desc=description, total=total, disable=None, delay=_DELAY_SECONDS, leave=False)
