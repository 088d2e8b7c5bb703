"""`bayesdsl predict`."""

from pathlib import Path
from typing import Any

import click

from bayesdsl.cli import options
from bayesdsl.cli.output import Status, answer


@click.command(short_help="Predict the outcome of new rows, as CSV.")
@click.argument("run")
@click.argument("data", nargs=-1, required=True, metavar="NEWDATA...")
@options.new_option
@click.option("--out", metavar="FILE", help="Write the CSV to this new file, not to standard output.")
@options.run_prob_option
@options.file_options
@options.json_option
def predict(
    run: str, data: tuple[str, ...], out: str | None, prob: float | None, as_json: bool, **reading: Any
) -> Status:
    """Add OUTCOME_mean, OUTCOME_lower and OUTCOME_upper to each row of NEWDATA, from the draws in the folder RUN.

    The interval is for the outcome itself. For the uncertainty of a row's chance or mean, use `ask --data`.
    """
    from bayesdsl.results import load, write_new
    from bayesdsl.workflow import predicting
    from bayesdsl.workflow.new_rows import NewData

    table, verdict = predicting.predict(load(run), NewData(data, **reading), prob)
    if out is None:
        return answer(table, lambda: table.csv().removesuffix("\n"), verdict, as_json=as_json)
    write_new(Path(out), table.csv_file())
    return answer(table, lambda: f"Saved in {out}", verdict, as_json=as_json)
