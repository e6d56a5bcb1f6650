"""Black boxes: calling them on the user's own rows, and on rows that are mapped into their domains."""

from .black_box import BlackBoxError
from .domain import ReferenceDomain

__all__ = ["BlackBoxError", "ReferenceDomain"]
