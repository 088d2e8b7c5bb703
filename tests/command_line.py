"""Runs the command line for tests."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from bayesdsl.cli import invoke

COMMAND = (sys.executable, "-m", "bayesdsl")
"""For the tests that need a process of its own."""


@dataclass(frozen=True)
class Done:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


class Cli:
    def __init__(self, capsys: pytest.CaptureFixture[str]) -> None:
        self._capsys = capsys

    def __call__(
        self, command: str, *arguments: str | os.PathLike[str], model: str | None = None, data: str | None = None
    ) -> Done:
        """`model` and `data` are written to `m.bmodel` and `data.csv`, which become the first arguments."""
        files = {name: text for name, text in (("m.bmodel", model), ("data.csv", data)) if text is not None}
        for name, text in files.items():
            Path(name).write_text(text, encoding="utf-8")
        status = invoke([command, *files, *map(os.fspath, arguments)])
        return Done(status, *self._capsys.readouterr())
