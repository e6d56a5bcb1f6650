"""Exact MMD² and normalised HSIC of the default chart on unseen rows, for every ordered pair of data sets.

    python bench/chart_quality.py DATA_FOLDER [--explain]

The folder holds .npz files with an array `X`. 500 rows of each target are set aside. A set too small for
that gives a third of its rows, and is judged by unbiased MMD².

For each miss, --explain adds the HSIC to expect of 500 rows, and what the set-aside rows reach if each may
move freely, in any range, to suit the two figures. A chart cannot do that, as it does not see those rows.
"""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize

import pcfast
from pcfast.alignment.quality import hsic_on_more_rows

UNSEEN_ROWS = 500
MOST_MMD2, LEAST_HSIC = 0.01, 0.9


def mean_rule(rows: np.ndarray) -> float:
    return float(np.linalg.norm(rows - rows.mean(axis=0), axis=1).mean() ** -2)


class Trial(NamedTuple):
    """Unseen rows, their images and the reference, each scaled so that its kernel has gamma = 1."""

    unseen: np.ndarray
    mapped: np.ndarray
    reference: np.ndarray


def run_trial(X: np.ndarray, X_reference: np.ndarray, seed: int) -> Trial:
    X = X[np.random.default_rng(seed).permutation(len(X))]
    n_unseen = UNSEEN_ROWS if len(X) >= 1.5 * UNSEEN_ROWS else len(X) // 3
    unseen, fitted = X[:n_unseen], X[n_unseen:]
    mapped = pcfast.ChartMap(X_reference, random_state=seed).fit(fitted).transform(unseen)
    scale = mean_rule(X_reference) ** 0.5
    return Trial(unseen * mean_rule(X) ** 0.5, mapped * scale, X_reference * scale)


def measure(trial: Trial) -> tuple[float, float]:
    unseen, mapped, reference = trial
    return (
        pcfast.mmd2(mapped, reference, gamma=1.0, unbiased=len(unseen) < UNSEEN_ROWS),
        pcfast.hsic(unseen, mapped, gamma_x=1.0, gamma_y=1.0, normalize=True),
    )


def move_freely(trial: Trial) -> Trial:
    """Lower the worse of the two figures by moving the mapped rows themselves."""
    unseen, mapped, reference = trial

    def energy(x: np.ndarray) -> tuple[float, np.ndarray]:
        rows = x.reshape(mapped.shape).astype(mapped.dtype)
        mmd2, by_mmd2 = pcfast.mmd2_and_grad(rows, reference, gamma=1.0, unbiased=len(rows) < UNSEEN_ROWS)
        hsic, by_hsic = pcfast.hsic_and_grad(rows, unseen, gamma_x=1.0, gamma_y=1.0, normalize=True)
        far, lost = max(mmd2, 0) / MOST_MMD2, (1 - hsic) / (1 - LEAST_HSIC)
        norm = (far**8 + lost**8) ** (1 / 8)
        gradient = (far / norm) ** 7 / MOST_MMD2 * by_mmd2 - (lost / norm) ** 7 / (1 - LEAST_HSIC) * by_hsic
        return norm, gradient.ravel().astype(float)

    def stop_at_the_bar(intermediate_result: OptimizeResult) -> None:
        if intermediate_result.fun < 1:
            raise StopIteration

    options = {"maxiter": 200, "maxcor": 5}
    start = mapped.ravel().astype(float)
    found = minimize(energy, start, jac=True, method="L-BFGS-B", callback=stop_at_the_bar, options=options)
    return trial._replace(mapped=found.x.reshape(mapped.shape).astype(mapped.dtype))


def explain(trial: Trial) -> str:
    expected = hsic_on_more_rows(trial.unseen, trial.mapped, (1.0, 1.0), UNSEEN_ROWS, None)
    free = _cell(*measure(move_freely(trial)))
    return f"{_cell(*measure(trial))} HSIC on {UNSEEN_ROWS} rows {expected:.3f}; free rows {free}"


def load(path: Path) -> np.ndarray:
    return np.load(path)["X"].astype(np.float32)


def load_sets(folder: Path) -> dict[str, np.ndarray]:
    """Every set as it is. Word counts also come in their usual form, the roots of their shares."""
    sets = {path.stem.removeprefix("office_"): load(path) for path in sorted(folder.glob("*.npz"))}
    counts = {name: X for name, X in sets.items() if name.endswith("_surf")}
    return sets | {f"√{name}": np.sqrt(X / X.sum(axis=1, keepdims=True)) for name, X in counts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--explain", action="store_true")
    arguments = parser.parse_args()
    sets = load_sets(arguments.folder)
    if len(sets) < 2:
        parser.error(f"{arguments.folder} must hold at least two .npz files.")

    print(f"MMD²/HSIC of a row's set mapped into a column's; * misses {MOST_MMD2}/{LEAST_HSIC}")
    print(" " * 12, *(f"{name[:10]:>11}" for name in sets))
    results, misses = {}, []
    for target in sets:
        cells = []
        for reference in sets:
            if reference == target:
                cells.append("")
                continue
            trial = run_trial(sets[target], sets[reference], arguments.seed)
            figures = results[target, reference] = measure(trial)
            cells.append(_cell(*figures))
            if arguments.explain and not _meets(*figures):
                misses.append(f"{target} to {reference}: {explain(trial)}")
        print(f"{target[:12]:<12}", *(f"{cell:>11}" for cell in cells), flush=True)
    mmd2, hsic = np.median(list(results.values()), axis=0)
    n_met = sum(itertools.starmap(_meets, results.values()))
    print(f"{n_met} of {len(results)} pairs meet both. Medians: MMD² {mmd2:.4f}, HSIC {hsic:.3f}.")
    print(*misses, sep="\n")


def _cell(mmd2: float, hsic: float) -> str:
    return f"{mmd2:.4f}/{hsic:.2f}".replace("0.", ".") + " *"[not _meets(mmd2, hsic)]


def _meets(mmd2: float, hsic: float) -> bool:
    return mmd2 <= MOST_MMD2 and hsic >= LEAST_HSIC


if __name__ == "__main__":
    main()
