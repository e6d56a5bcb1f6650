"""ChartObjective: a chart's energy and gradient on flat vectors, for any optimiser."""

from __future__ import annotations

from typing import Any, Self

from .._inputs.checks import Array, as_vector
from .._inputs.fitted import replace_fitted_state
from .._inputs.options import Seed
from .._runtime.threads import blas_threads
from .chart import ChartMap
from .descent import ChartFit
from .fit import fitted_state
from .inputs import PAPER, Sides, check_inputs
from .problems import PROBLEMS
from .quality import judge
from .samples.scaled import ChartData
from .samples.selection import JUDGED_REFERENCE_ROWS, JUDGED_ROWS
from .starts import start_chart


class ChartObjective:
    """The energy MMD²(Z, X_reference) - hsic_weight · HSIC(X, Z) of Z = start(X) + k(X, landmarks) A.

    `energy, gradient = objective(x)` takes and gives flat float64 vectors. `x0` is the start, and
    `to_chart(x)` is the fitted ChartMap. It computes in float32 if both samples are float32 and that is
    accurate enough.

    Parameters
    ----------
    X, X_reference : arrays of shape (N, d) and (M, d_reference)
    n_landmarks : int
        The rank B of both Nyström kernels, and the size of the chart's basis. At most 10,000.
    objective : "nystroem", "exact" or "sampled"
        "nystroem" is Eq. 16 on all rows: O(N B²) a call, whatever the dimensions. "exact" visits every
        pair: O(N (N + M) d). "sampled" is exact on 800 rows of each side; it moves rows along the
        reference's leading axes and towards or away from its centre, and with normalised HSIC its
        energy is the 3-norm of (MMD², hsic_weight · (1 - HSIC)).
    hsic : "biased", "normalized" or "trace"
        trace(KCLC) / N², the same scaled into [0, 1], or the paper's raw trace.
    hsic_weight : float or None
        None is 0.1, or the paper's 1e-8 for the raw trace. 0 leaves MMD alone.
    start : "axes", "identity", "moments" or "random"
        The affine part: matched principal axes, z = x, each column's mean and spread matched, or
        none, with small random A.
    landmarks : "kmeans", "random" or a pair of arrays
        How to choose them, or the target's and the reference's.
    precondition : bool
        Whether x weighs whitened features and a constant. If False, x is A itself, in an orthonormal
        basis and in units of the reference's bandwidth.
    gamma, reference_gamma : float, "mean" or "median"
        The kernels on X and on the reference's space. Mapped rows take the reference's.
    correspondences : array of shape (P, 2), optional
        Positions (i, j) of rows of X and of X_reference that are known to be the same thing.
    correspondence_weight : float
        The energy gains this times the mean of reference_gamma · |z_i - X_reference[j]|².
    random_state : int, Generator or None
    n_threads : int or None

    Attributes
    ----------
    x0 : array
    gamma, reference_gamma : float
    landmarks, reference_landmarks : arrays
        Those that are linearly independent. The reference has none (None) but for "nystroem", and
        for "sampled" the target's are in principal coordinates.
    """

    def __init__(
        self,
        X: Any,
        X_reference: Any,
        *,
        n_landmarks: int = 500,
        objective: str = "nystroem",
        hsic: str = "biased",
        hsic_weight: float | None = None,
        start: str = "axes",
        landmarks: Any = "kmeans",
        precondition: bool = True,
        gamma: float | str = "mean",
        reference_gamma: float | str = "mean",
        correspondences: Any = None,
        correspondence_weight: float = 1.0,
        random_state: Seed = 0,
        n_threads: int | None = None,
    ) -> None:
        self._X_reference = X_reference
        self._options: dict[str, Any] = {
            "n_landmarks": n_landmarks,
            "objective": objective,
            "hsic": hsic,
            "hsic_weight": hsic_weight,
            "start": start,
            "landmarks": landmarks,
            "precondition": precondition,
            "gamma": gamma,
            "reference_gamma": reference_gamma,
            "correspondence_weight": correspondence_weight,
            "random_state": random_state,
            "n_threads": n_threads,
        }
        rows, pairs, settings, self._column_state = check_inputs(
            X, X_reference, correspondences, self._options
        )
        with blas_threads(1):
            data = ChartData.of(rows, rows.take(*pairs.T), settings)
            self._problem = problem = PROBLEMS[objective](data, start_chart(start, data))
        self._judged = Sides(data.target.draw(JUDGED_ROWS), data.reference.draw(JUDGED_REFERENCE_ROWS))
        self.x0 = problem.first_guess()
        self.gamma, self.reference_gamma = data.target.gamma, data.reference.gamma
        self.landmarks, self.reference_landmarks = problem.landmarks, problem.reference_landmarks

    @classmethod
    def paper(cls, X: Any, X_reference: Any, **overrides: Any) -> Self:
        """Eq. 16 as printed: the raw trace, no affine part and no preconditioner."""
        return cls(X, X_reference, **(PAPER | overrides))

    def __call__(self, x: Any) -> tuple[float, Array]:
        """The energy at x, and its gradient."""
        x = as_vector("x", x, length=len(self.x0))
        with blas_threads(1):
            return self._problem(x)

    def to_chart(self, x: Any) -> ChartMap:
        """The ChartMap with parameters x. Its figures come from a sample of the fitted rows."""
        x, problem = as_vector("x", x, length=len(self.x0)), self._problem
        with blas_threads(1):
            chart = problem.chart(x)
            quality = judge(chart, problem.data, self._judged)
            fit = ChartFit(chart, quality, [(problem(x)[0], *quality)])
        model = ChartMap(self._X_reference, max_rows=None, early_stopping=False, **self._options)
        replace_fitted_state(model, self._column_state | fitted_state(fit, model.start, problem.data))
        return model
