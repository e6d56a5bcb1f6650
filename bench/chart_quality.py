"""Exact MMD² and normalised HSIC of the default chart on unseen rows, for every ordered pair of data sets.

    python bench/chart_quality.py DATA_FOLDER

The folder holds .npz files with an array `X`. 500 rows of each target are set aside. A set too small for
that gives a third of its rows, and is judged by unbiased MMD².
"""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path

import numpy as np

import pcfast

UNSEEN_ROWS = 500
MOST_MMD2, LEAST_HSIC = 0.01, 0.9


def mean_rule(rows: np.ndarray) -> float:
    return float(np.linalg.norm(rows - rows.mean(axis=0), axis=1).mean() ** -2)


def measure(X: np.ndarray, X_reference: np.ndarray, seed: int) -> tuple[float, float]:
    X = X[np.random.default_rng(seed).permutation(len(X))]
    n_unseen = UNSEEN_ROWS if len(X) >= 1.5 * UNSEEN_ROWS else len(X) // 3
    unseen, fitted = X[:n_unseen], X[n_unseen:]
    mapped = pcfast.ChartMap(X_reference, random_state=seed).fit(fitted).transform(unseen)
    gamma = mean_rule(X_reference)
    return (
        pcfast.mmd2(mapped, X_reference, gamma=gamma, unbiased=n_unseen < UNSEEN_ROWS),
        pcfast.hsic(unseen, mapped, gamma_x=mean_rule(X), gamma_y=gamma, normalize=True),
    )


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
    arguments = parser.parse_args()
    sets = load_sets(arguments.folder)
    if len(sets) < 2:
        parser.error(f"{arguments.folder} must hold at least two .npz files.")

    print(f"MMD²/HSIC of a row's set mapped into a column's; * misses {MOST_MMD2}/{LEAST_HSIC}")
    print(" " * 12, *(f"{name[:10]:>11}" for name in sets))
    results = {}
    for target in sets:
        cells = []
        for reference in sets:
            if reference == target:
                cells.append("")
                continue
            mmd2, hsic = results[target, reference] = measure(sets[target], sets[reference], arguments.seed)
            cells.append(f"{mmd2:.4f}/{hsic:.2f}".replace("0.", ".") + " *"[not _meets(mmd2, hsic)])
        print(f"{target[:12]:<12}", *(f"{cell:>11}" for cell in cells), flush=True)
    mmd2, hsic = np.median(list(results.values()), axis=0)
    n_met = sum(itertools.starmap(_meets, results.values()))
    print(f"{n_met} of {len(results)} pairs meet both. Medians: MMD² {mmd2:.4f}, HSIC {hsic:.3f}.")


def _meets(mmd2: float, hsic: float) -> bool:
    return mmd2 <= MOST_MMD2 and hsic >= LEAST_HSIC


if __name__ == "__main__":
    main()
