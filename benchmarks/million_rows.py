"""A logistic regression on 10 predictors, from a CSV file to the report, at 100,000 rows and at a million.

Usage: python benchmarks/million_rows.py
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from whole_command import measure

PREDICTORS = 10
ROWS_AT_ONCE = 10_000
MOST_MEGABYTES, MOST_RATIO = 1500, 12
MODEL = """
X = columns("x*")
a ~ normal(0, 2)
b[labels(X)] ~ normal(0, 1)
logit(p) = a + X @ b
y ~ bernoulli(p)
"""


def write_table(path: Path, rows: int) -> None:
    rng = np.random.default_rng(1)
    with path.open("w") as file:
        print(*(f"x{each}" for each in range(PREDICTORS)), "y", sep=",", file=file)
        for _ in range(rows // ROWS_AT_ONCE):
            x = rng.normal(size=(ROWS_AT_ONCE, PREDICTORS))
            y = rng.logistic(size=ROWS_AT_ONCE) < x @ np.linspace(-1, 1, PREDICTORS) - 0.5
            np.savetxt(file, np.column_stack([x, y]), fmt=["%.5f"] * PREDICTORS + ["%d"], delimiter=",")


def main() -> int:
    runs = []
    with tempfile.TemporaryDirectory() as scratch:
        model, table, out = Path(scratch, "m.bmodel"), Path(scratch, "data.csv"), Path(scratch, "run")
        model.write_text(MODEL)
        for rows in (100_000, 1_000_000):
            write_table(table, rows)
            runs.append(measure("run", model, table, "--seed", "1", "--out", out, "--quiet"))
            print(f"{rows:9,} rows  {runs[-1]}  report {(out / 'report.html').stat().st_size / 1e3:.0f} kB", flush=True)
    small, large = runs
    print(f"Ten times the rows took {large.seconds / small.seconds:.1f} times as long.")
    return bool(
        small.status or large.status or large.megabytes > MOST_MEGABYTES or large.seconds > MOST_RATIO * small.seconds
    )


if __name__ == "__main__":
    sys.exit(main())
