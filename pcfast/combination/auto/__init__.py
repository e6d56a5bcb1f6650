"""The default combination. `target.py` has the path through the stages, which docs/auto.md explains."""

from .assessment import Names
from .fit import fit_auto
from .report import Report

__all__ = ["Names", "Report", "fit_auto"]
