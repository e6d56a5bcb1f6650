from . import dask as dask
from . import plot as plot
from . import torch as torch
from .alignment.chart import ChartMap as ChartMap
from .alignment.objective import ChartObjective as ChartObjective
from .combination.api import combine as combine
from .combiner import PredictorCombiner as PredictorCombiner
from .config import show_config as show_config
from .kernels.bandwidth import resolve_gamma as resolve_gamma
from .kernels.hsic import hsic as hsic
from .kernels.hsic import hsic_and_grad as hsic_and_grad
from .kernels.hsic_matrix import hsic_matrix as hsic_matrix
from .kernels.landmarks import select_landmarks as select_landmarks
from .kernels.matrices import kernel_matmul as kernel_matmul
from .kernels.matrices import rbf_kernel as rbf_kernel
from .kernels.mmd import ReferenceSample as ReferenceSample
from .kernels.mmd import mmd2 as mmd2
from .kernels.mmd import mmd2_and_grad as mmd2_and_grad
from .kernels.nystroem import Nystroem as Nystroem
from .kernels.permutation import hsic_test as hsic_test
from .kernels.permutation import mmd_test as mmd_test
from .metrics import kendall_score as kendall_score
from .ranking import RankSVM as RankSVM
from .references import ReferenceDomain as ReferenceDomain
from .storage import load as load
from .storage import save as save

__version__: str
