"""Draw the README's picture: python bench/plot_overview.py docs/results.md SAVED_RUN.json OUT.png"""

import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from plot_sweep import draw_sweep

SHOWN = {"pcfast": "C0", "ensemble": "C1", "kernel ridge": "C2", "stack": "C7"}


def main(results: str, saved_run: str, picture: str) -> None:
    table = Path(results).read_text("utf-8").split("<!-- table: peers -->")[1].split("<!-- end -->")[0]
    counts = re.findall(r"(\d+) labels", table)
    figure, (gains, speed) = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
    for name, colour in SHOWN.items():
        cells = table.split(f"\n| {name} |")[1].replace("−", "-").split("|")[: 2 * len(counts) : 2]
        gains.plot(counts, [float(cell) for cell in cells], "o-", color=colour, label=name)
    gains.set(xlabel="labels", ylabel="fall in squared error, %", title="Gain on real tables and texts")
    gains.grid(alpha=0.3)
    gains.legend()
    draw_sweep(speed, saved_run)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
