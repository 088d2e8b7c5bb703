"""`bayesdsl simulate`."""

from pathlib import Path
from typing import Any

import click

from bayesdsl.cli import options
from bayesdsl.cli.output import Status, answer, tell


@click.command(short_help="Draw forward from a model: prior checks, fake data, Monte Carlo.")
@options.model_and_data
@click.option("--draws", type=int, metavar="N", help="Number of independent draws.  [10000; fewer for large data]")
@click.option("--out", metavar="FILE", help="Also write one simulated data set to this new CSV file.")
@options.seed_option
@options.prob_option
@options.data_options
@options.json_option
def simulate(model: str, data: tuple[str, ...], out: str | None, as_json: bool, **given: Any) -> Status:
    """Draw every quantity of MODEL from its prior, and outcomes for the rows of DATA, whose own outcomes are ignored.

    --set fixes an unknown at a value, as in --set theta=3.
    """
    from bayesdsl.api import Model
    from bayesdsl.results import write_new

    simulation = Model.read(model).simulate(data, **given)
    if out is not None:
        write_new(Path(out), simulation.fake_table().csv_file())
        tell(f"Saved in {out}")
    return answer(simulation.table, simulation.text, simulation.verdict, as_json=as_json)
