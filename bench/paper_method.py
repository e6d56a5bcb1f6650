"""Run the paper's method on PubFig and OSR, and print τ × 100 on test rows before and after.

In the checkout: python -m bench.paper_method DATA_FOLDER
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from .evidence.data import Study
from .evidence.experiments import Experiment, Results


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.paper_method", description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of .npz files that docs/results.md describes")
    parser.add_argument("--splits", type=int, default=10, choices=range(1, 11), metavar="1..10")
    parser.add_argument("--chart", choices=("default", "literal"), default="default")
    parser.add_argument("--cache", type=Path, help="keeps charts and results between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        study = Study(options.data, options.cache or scratch)
        if not (study.has("pubfig") and study.has("osr")):
            parser.error(f"{options.data} must hold pubfig.npz and osr.npz")
        results = Results(study, range(options.splits), ["paper"])
        for name, title in (("pubfig", "PubFig"), ("osr", "OSR (recomputed features)")):
            experiment = Experiment(name, "joint", chart=options.chart)
            before, gain = (results(experiment, what).mean(axis=0) for what in ("before", "gain"))
            print(f"{title:<26} before   after    gain")
            rows = zip(study.dataset(name).target_names, before, gain, strict=True)
            for label, tau, change in (*rows, ("mean", before.mean(), gain.mean())):
                print(f"  {label:<24}{tau:7.2f} {tau + change:7.2f} {change:+7.2f}")


if __name__ == "__main__":
    main()
