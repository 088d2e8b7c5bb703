"""Runs the `bayesdsl` command in a new process, and measures it."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Measured:
    status: int
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak of the largest process."""

    def __str__(self) -> str:
        return f"exit {self.status}  {self.seconds:6.1f} s  {self.cpu_seconds:6.1f} CPU s  {self.megabytes:5.0f} MB"


def measure(*arguments: str | Path) -> Measured:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "bayesdsl", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.perf_counter() - started
    return Measured(process.returncode, seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * RSS_UNIT / 1e6)
