"""The draws of one run, and what can be done with them."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesdsl import results

if TYPE_CHECKING:
    import pandas as pd


class UntrustworthyWarning(UserWarning):
    """A fit's diagnostics failed, or it was interrupted: what the command line reports with status 3 or 130."""


class Fit:
    """What `Model.fit`, `sample` and `load` return."""

    def __init__(self, run: results.Run) -> None:
        self.run = run

    @property
    def verdict(self) -> results.Verdict:
        """Whether the sampling can be trusted (`ok`), and what a reader should know (`messages`)."""
        return results.verdict(self.run)

    def summary(self, prob: float | None = None) -> "pd.DataFrame":
        """One row for each quantity, as in `summary.csv`. `prob` is the mass of the credible interval."""
        return results.summarize(self.run, prob).frame()

    def to_arviz(self) -> Any:
        """The installed ArviZ's own container: InferenceData before version 1, and DataTree from then on."""
        return results.to_arviz(self.run)

    def save(self, folder: str | os.PathLike[str], *, report: bool = True) -> Path:
        """Write a run folder, which may replace an earlier run but nothing else, and return where it is."""
        saved = results.save(self.run, results.reserve(folder, "run"), report=report)
        for message in saved.warnings:
            warnings.warn(message, stacklevel=2)
        if saved.interrupted:
            raise KeyboardInterrupt
        return saved.folder

    def __repr__(self) -> str:
        return f"{results.summary_text(self.run)}\n{self.verdict.text()}"


def load(folder: str | os.PathLike[str]) -> Fit:
    """Open a saved run."""
    return Fit(results.load(folder))


def finished(run: results.Run) -> Fit:
    """A script has no exit status to read, so a run that cannot be trusted warns."""
    fit = Fit(run)
    if run.record.problems or run.record.interrupted:
        warnings.warn(fit.verdict.text(), UntrustworthyWarning, stacklevel=3)
    return fit
