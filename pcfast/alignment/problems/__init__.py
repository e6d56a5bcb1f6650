"""What is optimised, with one file a problem. All work in scaled units, where both kernels have gamma = 1."""

from .correction import CorrectionProblem
from .exact import ExactProblem
from .nystroem import NystroemProblem
from .sampled import SampledProblem

# By the name that `objective=` takes.
PROBLEMS: dict[str, type[CorrectionProblem]] = {
    "sampled": SampledProblem,
    "nystroem": NystroemProblem,
    "exact": ExactProblem,
}
