"""Draw the default's gain beside its peers': python bench/plot_gains.py docs/results.md OUT.png"""

import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt

SHOWN = {"pcfast": "C0", "ensemble": "C1", "kernel ridge": "C2", "stack": "C7"}


def main(results: str, picture: str) -> None:
    table = Path(results).read_text("utf-8").split("<!-- table: peers -->")[1].split("<!-- end -->")[0]
    counts = re.findall(r"(\d+) labels", table)
    figure, gains = plt.subplots(figsize=(6.4, 3.4), layout="constrained")
    for name, colour in SHOWN.items():
        cells = table.split(f"\n| {name} |")[1].replace("−", "-").split("|")[: 2 * len(counts) : 2]
        gains.plot(counts, [float(cell) for cell in cells], "o-", color=colour, label=name)
    gains.set(xlabel="labels", ylabel="fall in squared error, %", title="Gain on real tables and texts")
    gains.grid(alpha=0.3)
    gains.legend()
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
