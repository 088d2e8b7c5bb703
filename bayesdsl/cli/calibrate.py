"""`bayesdsl calibrate`."""

from typing import Any

import click

from bayesdsl.cli import options
from bayesdsl.cli.output import Status, conclude, progress_bar, tell


@click.command(short_help="Check by simulation that the fit recovers known values.")
@options.model_and_data
@click.option("--simulations", type=int, metavar="N", help="How many data sets to simulate and fit.  [200]")
@click.option("--out", metavar="DIR", help="The folder for the rank plots.  [MODEL-calibration-1, ...]")
@options.sampling_options
@options.data_options
@options.json_option
@options.quiet_option
def calibrate(model: str, data: tuple[str, ...], out: str | None, as_json: bool, quiet: bool, **given: Any) -> Status:
    """Simulation-based calibration of MODEL on the design of DATA.

    Draws the unknowns from the prior, simulates the outcomes, fits them, and ranks each true value among the draws.
    Exits 3 if the ranks are not uniform.
    """
    from bayesdsl.api import Model
    from bayesdsl.workflow.calibration import RANKS_FILE
    from bayesdsl.workflow.folders import Folder

    parsed = Model.read(model)
    folder = Folder(out, f"{parsed.name}-calibration", RANKS_FILE)
    with progress_bar(quiet=quiet) as progress:
        calibration = parsed.calibrate(data, progress=progress, **given)
    saved = calibration.save(folder)
    status = conclude(calibration.table, calibration.text(), calibration.verdict, as_json=as_json, quiet=quiet)
    if not quiet:
        tell(f"Saved in {saved}")
    return Status.INTERRUPTED if calibration.interrupted else status
