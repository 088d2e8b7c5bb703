"""What every job of many fits returns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bayesdsl import results

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class JobResult(ABC):
    """`table` is the job's `summary.csv`."""

    table: results.Table
    verdict: results.Verdict
    seed: int
    interrupted: bool

    def summary(self) -> "pd.DataFrame":
        return self.table.frame()

    @abstractmethod
    def text(self) -> str:
        """As much of the table as a terminal has room for."""

    def __repr__(self) -> str:
        return f"{self.text()}\n{self.verdict.text()}"
