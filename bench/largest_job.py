"""The size of the paper's largest job under default settings, and how time and memory grow with the rows.

    python bench/largest_job.py             37,322 x 2,048 rows, 4 reference domains, 80 targets
    python bench/largest_job.py --scaling   10,000, 100,000 and 1,000,000 memory-mapped rows

The rows are synthetic. Each domain has one linear black box with 50 outputs.
"""

from __future__ import annotations

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from features import activations

import pcfast

N_LABELS, N_OUTPUTS = 300, 50


def domain(n_rows: int, n_features: int, seed: int) -> pcfast.ReferenceDomain:
    weights = np.random.default_rng(seed).standard_normal((n_features, N_OUTPUTS), dtype=np.float32)
    return pcfast.ReferenceDomain(activations(n_rows, n_features, seed), lambda rows: rows @ weights)


def targets(X: np.ndarray, n_targets: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The truth, the labels of the first rows, and noisy initial scores."""
    rng = np.random.default_rng(0)
    truth = np.float64(X @ rng.standard_normal((X.shape[1], n_targets), dtype=np.float32))
    truth = np.tanh((truth - truth.mean(axis=0)) / truth.std(axis=0))
    y = np.where(np.arange(len(X))[:, None] < N_LABELS, truth, np.nan)
    return truth, y, truth + 0.5 * rng.standard_normal(truth.shape)


def largest_job(n_rows: int, n_features: int, n_targets: int) -> None:
    X = activations(n_rows, n_features, seed=0)
    model = pcfast.PredictorCombiner([domain(n_rows // 3, n_features, seed) for seed in range(1, 5)])
    truth, y, scores = targets(X, n_targets)
    start, cpu_start = time.perf_counter(), time.process_time()
    improved = model.fit_predict(X, y, scores=scores)
    print(f"{time.perf_counter() - start:.1f} s ({time.process_time() - cpu_start:.1f} s of CPU)")
    for name, columns in (("before", scores), ("after", improved)):
        taus = [
            pcfast.kendall_score(a[N_LABELS:], b[N_LABELS:]) for a, b in zip(truth.T, columns.T, strict=True)
        ]
        print(f"mean tau {name}: {np.mean(taus):.3f}")


def cost(job: Callable[[], object]) -> str:
    """The time of one run, and the peak of what NumPy and the kernels allocate in another."""
    start, cpu_start = time.perf_counter(), time.process_time()
    job()
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{seconds:7.2f} s ({cpu_seconds:6.2f} s of CPU) {peak / 1e6:8.0f} MB"


def scaling(sizes: tuple[int, ...], n_features: int) -> None:
    other = domain(5000, 2 * n_features, seed=1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "X.npy"
        activations(
            sizes[-1], n_features, 0, np.lib.format.open_memmap(path, "w+", "f4", (sizes[-1], n_features))
        )
        for n_rows in sizes:
            X = np.load(path, mmap_mode="r")[:n_rows]
            _, y, scores = targets(X, 1)
            jobs = {
                "chart fit": partial(pcfast.ChartMap(other.X).fit, X),
                "combination": partial(pcfast.combine, scores, X[:, :N_OUTPUTS], y=y, X=X),
                "whole job": partial(pcfast.PredictorCombiner([other]).fit, X, y, scores=scores),
            }
            for name, job in jobs.items():
                print(f"{n_rows:>9,} x {n_features} {name:<12} {cost(job)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scaling", action="store_true")
    parser.add_argument("--tiny", action="store_true", help="shrink the job, to check that it runs")
    arguments = parser.parse_args()
    if arguments.scaling:
        scaling((400, 4000) if arguments.tiny else (10**4, 10**5, 10**6), 128)
    else:
        largest_job(*((600, 32, 2) if arguments.tiny else (37_322, 2048, 80)))


if __name__ == "__main__":
    main()
