"""A fitted model as a graph of named steps on arrays of rows × width, whatever code has fitted it."""

from .graph import Step, evaluate, source, step
from .model import StepModel

__all__ = ["Step", "StepModel", "evaluate", "source", "step"]
