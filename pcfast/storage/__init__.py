"""Saving and loading fitted models as versioned .npz files, without pickle."""

from .api import load, save
from .file import VERSION

__all__ = ["VERSION", "load", "save"]
