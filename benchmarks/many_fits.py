"""`run --by` on 100 and on 1,000 genes of 20 rows each, on two cores: time, and peak memory of the largest process.

Usage: python benchmarks/many_fits.py
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from whole_command import measure

ROWS = 20
MOST_SECONDS, MOST_GROWTH = 60, 1.25
MODEL = "a ~ normal(0, 5); b ~ normal(0, 2); sigma ~ half_normal(2); y ~ normal(a + b * dose, sigma)"


def write_table(path: Path, genes: int) -> None:
    rng = np.random.default_rng(1)
    dose = rng.uniform(0, 2, (genes, ROWS))
    y = rng.normal(rng.normal(size=(genes, 1)) + rng.normal(size=(genes, 1)) * dose)
    columns = np.column_stack([np.repeat(np.arange(genes), ROWS), dose.ravel(), y.ravel()])
    np.savetxt(path, columns, fmt="gene%d,%.3f,%.3f", header="gene,dose,y", comments="")


def main() -> int:
    runs = []
    with tempfile.TemporaryDirectory() as scratch:
        model, table = Path(scratch, "m.bmodel"), Path(scratch, "data.csv")
        model.write_text(MODEL)
        for genes in (100, 1000):
            write_table(table, genes)
            options = ("--by", "gene", "--no-report", "--jobs", "2", "--seed", "1", "--quiet")
            runs.append(measure("run", model, table, *options, "--out", Path(scratch, str(genes))))
            print(f"{genes:5,} fits  {runs[-1]}", flush=True)
    few, many = runs
    return bool(
        few.status or many.status or many.seconds > MOST_SECONDS or many.megabytes > MOST_GROWTH * few.megabytes
    )


if __name__ == "__main__":
    sys.exit(main())
