"""The tutorial, followed step by step."""

import re
import shlex
from pathlib import Path

import pytest

import bayesdsl

TUTORIAL = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")


def test_every_command_works_and_the_figures_in_the_text_hold(cli):
    files = re.findall(r"Save this as `(.+?)`.*?```\w+\n(.*?)```", TUTORIAL, re.DOTALL)
    for name, content in files:
        Path(name).write_text(content, encoding="utf-8")
    steps = "".join(re.findall(r"```console\n(.*?)```", TUTORIAL, re.DOTALL)).split("$ bayesdsl ")[1:]
    assert (len(files), len(steps)) == (4, 12)
    for step in steps:
        command, *expected = step.splitlines()
        done = cli(*shlex.split(command))
        assert done.status == 0, (command, done.stderr)
        assert all(line in done.stdout for line in expected), (command, done.stdout)
    exec(re.search(r"```python\n(.*?)```", TUTORIAL, re.DOTALL)[1], {})

    # The text rounds to a point, and each figure is good to about a point.
    trial = bayesdsl.load("trial")
    benefit = trial.ask("p[2] - p[1]", data="patient.csv").iloc[0]
    helps = bayesdsl.load("varying").ask("p[2] > p[1]", data="suwon.csv", new=["hospital"]).iloc[0]
    found = [trial.ask("odds_ratio > 1.5")["mean"].item(), *benefit[["median", "lower", "upper"]], helps["mean"]]
    pattern = r"first is about (\d+)%.*about (\d+) points, and between (\d+) and (\d+).*Suwon is about (\d+)%"
    assert found == pytest.approx(
        [int(each) / 100 for each in re.search(pattern, TUTORIAL, re.DOTALL).groups()], abs=0.025
    )
