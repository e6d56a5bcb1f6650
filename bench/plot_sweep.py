"""Draw pcfast's lead over NumPy against d: python bench/plot_sweep.py SAVED_RUN.json OUT.png"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt


def main(saved_run: str, picture: str) -> None:
    times: dict[str, dict[int, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for entry in json.loads(Path(saved_run).read_text())["benchmarks"]:
        if case := re.fullmatch(r"sweep MMD (\w+) d=(\d+)", entry["group"]):
            times[case[1]][int(case[2])][entry["extra_info"]["contender"]] = entry["stats"]["median"]
    figure, ax = plt.subplots(figsize=(6.4, 3.4), layout="constrained")
    for dtype, by_features in times.items():
        features = sorted(by_features)
        ax.loglog(
            features,
            [by_features[d]["numpy"] / by_features[d]["pcfast"] for d in features],
            "o-",
            label=dtype,
        )
    ticks = [1, 2, 5, 10, 20, 50, 100, 200]
    ax.set(
        xlabel="features, d",
        ylabel="NumPy's time / pcfast's",
        title="MMD² with its gradient, 2,503 normal rows a side",
    )
    ax.set_yticks(ticks, [f"{tick}×" for tick in ticks])
    ax.set_xticks([4**k for k in range(7)], [f"{4**k:,}" for k in range(7)])
    ax.minorticks_off()
    ax.grid(alpha=0.3)
    ax.legend()
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
