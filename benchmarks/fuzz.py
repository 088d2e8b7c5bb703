"""Feeds damaged models and tables to the parser and compiler, and lists every ending but a result or a refusal.

Usage: python benchmarks/fuzz.py [--first 10000] [--count 20000] [--fit]
"""

import argparse
import faulthandler
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import mutations

from bayesdsl import DataError, Model, ModelError, UntrustworthyWarning

SLOW_SECONDS = 10
HUNG_SECONDS = 120


def ending(seed: int, text: str, table: Path, fit: bool) -> str:
    try:
        mutations.compile_and_call(text, table)
        if fit:
            saved = Model(text).fit(table, seed=seed, chains=2, draws=100, max_time=3, jobs=1)
            saved.save(table.parent / "run")
    except (ModelError, DataError) as error:
        return "ModelError" if isinstance(error, ModelError) else "DataError"
    except Exception as error:
        frames = [each for each in traceback.extract_tb(error.__traceback__) if "bayesdsl" in Path(each.filename).parts]
        place = f"{Path(*Path(frames[-1].filename).parts[-2:])}:{frames[-1].lineno}" if frames else "the check"
        return f"FAULT {type(error).__name__} at {place}: {str(error)[:40]}"
    return "result"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=10_000, help="the first seed")
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--fit", action="store_true", help="also sample, and write the run folder with its report")
    arguments = parser.parse_args()
    # A stray NumPy warning would reach the user's terminal, so it counts as a fault.
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", UntrustworthyWarning)
    faulthandler.enable()
    endings: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(arguments.first, arguments.first + arguments.count):
            print(seed, end="\r", file=sys.stderr)
            faulthandler.dump_traceback_later(HUNG_SECONDS, exit=True)
            text, table = mutations.case(seed, Path(folder))
            started = time.process_time()
            end = ending(seed, text, table, arguments.fit)
            if time.process_time() - started > SLOW_SECONDS:
                end = f"FAULT slow, seed {seed}"
            if end.startswith("FAULT") and not endings[end]:
                damaged = table.read_bytes() if text in mutations.MODELS else ""
                print(f"seed {seed}: {end}\n{text}\n{damaged!s}\n", flush=True)
            endings[end] += 1
    for end, count in endings.most_common():
        print(f"{count:8,}  {end}")
    return any(end.startswith("FAULT") for end in endings)


if __name__ == "__main__":
    sys.exit(main())
