"""The manual's pages on the API, the commands and the limits say what the code does."""

import re
from pathlib import Path

import pytest

from bayesdsl import limits
from bayesdsl.cli.app import COMMANDS
from bayesdsl.cli.run import run

DOCS = Path(__file__).resolve().parents[2] / "docs"


def page(name: str) -> str:
    return (DOCS / name).read_text(encoding="utf-8")


def test_the_python_example_runs(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", page("python.md"), re.DOTALL)
    exec(example, {})
    assert Path("first-run/report.html").exists()


def test_every_command_and_option_of_run_is_listed() -> None:
    words = [each.name for each in COMMANDS] + [name for each in run.params for name in each.opts if "--" in name]
    assert [word for word in words if f"`{word}" not in page("commands.md")] == []


def test_every_limit_is_stated() -> None:
    values = {name: value for name, value in vars(limits).items() if name.startswith("MAX_")}
    assert [name for name, value in values.items() if f"| {value:,} |" not in page("limits.md")] == []
