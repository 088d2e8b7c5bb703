"""`bayesdsl report`."""

from pathlib import Path

import click

from bayesdsl.cli.output import Status, show, tell


@click.command(short_help="Write a run's report.html again.")
@click.argument("run")
def report(run: str) -> Status:
    """Write report.html in the folder RUN from its posterior.nc, and print where it is."""
    from bayesdsl.results import load, write_report
    from bayesdsl.results.verdict import inherited

    loaded = load(run)
    show(str(write_report(loaded, Path(run).parent if Path(run).is_file() else run)))
    verdict = inherited({"": loaded})
    if not verdict.ok:
        tell(verdict.text())
    return Status.DONE if verdict.ok else Status.UNTRUSTWORTHY
