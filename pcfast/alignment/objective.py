"""ChartObjective: a chart's energy and gradient on flat vectors, for any optimiser."""

from __future__ import annotations

from typing import Any, Self

from .._inputs.checks import Array, as_rows, as_vector
from .._inputs.fitted import replace_fitted_state, rows_to_fit
from .._inputs.options import Seed, as_generator, check_choice
from .._runtime.threads import blas_threads, resolve_threads
from .chart import ChartMap, fitted_state
from .descent import Outcome, judge
from .frame import frames
from .problem import ChartProblem
from .sampled import JUDGED_REFERENCE_ROWS, JUDGED_ROWS, JudgedRows
from .settings import PAPER, check_correspondences, check_settings
from .starts import STARTS, columns_for, start_chart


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
            "start": check_choice("start", start, STARTS),
            "landmarks": landmarks,
            "precondition": precondition,
            "gamma": gamma,
            "reference_gamma": reference_gamma,
            "correspondence_weight": correspondence_weight,
            "random_state": random_state,
            "n_threads": n_threads,
        }
        rows, self._columns_state = rows_to_fit(X)
        reference_rows = as_rows("X_reference", X_reference)
        widths = rows.shape[1], reference_rows.shape[1]
        settings = check_settings(self._options, widths)
        columns = columns_for(start, X, X_reference, widths)
        pairs = check_correspondences(correspondences, len(rows), len(reference_rows))
        partners = rows[pairs[:, 0]], reference_rows[pairs[:, 1]]
        rng, self._n_threads = as_generator(random_state), resolve_threads(n_threads)
        with blas_threads(1):
            target, reference = frames((rows, reference_rows), (gamma, reference_gamma), rng, self._n_threads)
            chart = start_chart(start, target, reference, columns)
            self._problem = ChartProblem(target, reference, chart, partners, settings, rng, self._n_threads)
        self._judged = JudgedRows(
            rows[rng.permutation(len(rows))[:JUDGED_ROWS]],
            reference_rows[rng.permutation(len(reference_rows))[:JUDGED_REFERENCE_ROWS]],
        )
        self.x0 = self._problem.first_guess()
        self.gamma, self.reference_gamma = target.gamma, reference.gamma
        self.landmarks = self._problem.features.basis.landmarks / target.scale
        if objective != "sampled":
            self.landmarks = self.landmarks + target.center
        self.reference_landmarks = self._problem.reference_landmarks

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
            quality = judge(chart, problem.target, problem.reference, self._judged, self._n_threads)
            outcome = Outcome(chart, quality, [(problem(x)[0], *quality)])
        model = ChartMap(self._X_reference, max_rows=None, early_stopping=False, **self._options)
        state = fitted_state(outcome, self._options["start"], problem.target, problem.reference)
        replace_fitted_state(model, self._columns_state | state)
        return model
