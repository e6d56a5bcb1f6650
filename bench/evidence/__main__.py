"""Rebuild the tables and figures of docs/results.md from a data folder."""

from __future__ import annotations

import argparse
import re
from pathlib import Path

from . import smoke
from .data import CALTECH, Study
from .experiments import GROUPS, Results
from .figures import FIGURES
from .tables import TABLES, TITLES


def with_table(page: str, name: str, table: str) -> str:
    """`page` with the table between its two markers, or at the end if it has none yet."""
    opening = f"<!-- table: {name} -->"
    block = f"{opening}\n{table}\n<!-- end -->"
    page, found = re.subn(f"{opening}.*?<!-- end -->", lambda _: block, page, flags=re.DOTALL)
    return page if found else f"{page}\n{block}\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.evidence", description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("data", nargs="?", type=Path, help="the folder of .npz files, tables/ and models/")
    source.add_argument("--smoke", action="store_true", help="run on tiny synthetic sets instead")
    parser.add_argument("--cache", type=Path, required=True, help="keeps charts and results between runs")
    parser.add_argument("--out", type=Path, required=True, help="gets results.md and images/")
    parser.add_argument("--only", nargs="*", choices=GROUPS, default=GROUPS, help="run only these groups")
    parser.add_argument("--redo", nargs="+", choices=GROUPS, default=(), help="run these even if cached")
    parser.add_argument("--tables", nargs="*", choices=TABLES, default=TABLES, help="build only these tables")
    parser.add_argument("--figures", nargs="*", choices=FIGURES, default=FIGURES, help="draw only these")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to use")
    options = parser.parse_args()

    if options.smoke:
        study, seeds = smoke.synthetic_study(options.cache / "smoke"), range(2)
    else:
        study, seeds = Study(options.data, options.cache), range(10)
    missing = [str(study.path(n).relative_to(study.data)) for n in (*TITLES, CALTECH) if not study.has(n)]
    missing += [] if (study.data / "tables" / "index.csv").exists() else ["tables/index.csv"]
    if missing:
        parser.error(f"{options.data} lacks {', '.join(missing)}")
    results = Results(study, seeds, options.only, options.redo, options.jobs)

    (options.out / "images").mkdir(parents=True, exist_ok=True)
    tables = {name: TABLES[name](results) for name in options.tables}
    path = options.out / "results.md"
    page = path.read_text(encoding="utf-8") if path.exists() else "# Results\n"
    for name, table in tables.items():
        page = with_table(page, name, table)
    path.write_text(page, encoding="utf-8")
    for name in options.figures:
        FIGURES[name](results).savefig(options.out / "images" / f"{name}.png", dpi=90)
    print(f"Wrote {path} and its images.")


if __name__ == "__main__":
    main()
