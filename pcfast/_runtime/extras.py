"""The error for an optional module whose library is not installed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports of `pcfast.<extra>`."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = str(error.name).partition(".")[0]
        message = f"pcfast.{extra} needs {library}. Install it with: pip install 'pcfast[{extra}]'"
        raise ModuleNotFoundError(message, name=error.name) from error
