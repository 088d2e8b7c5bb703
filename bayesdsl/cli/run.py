"""`bayesdsl run`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from bayesdsl.cli import options
from bayesdsl.cli.output import Status, conclude, progress_bar, tell

if TYPE_CHECKING:
    from bayesdsl.results import Destination, Run, Saved

QUICK_REPORT_VALUES, QUICK_REPORT_ROWS = 1_000_000, 10_000


@click.command(short_help="Fit a model, print the summary and write a run folder.")
@options.model_and_data
@click.option("--out", metavar="DIR", help="The run folder. Only an earlier run is ever replaced.  [MODEL-1, ...]")
@options.prob_option
@options.sampling_options
@options.data_options
@click.option("--by", metavar="COLUMN", help="One fit for each level. The same command and --out resumes.")
@click.option("--no-report", is_flag=True, help="Do not write report.html.")
@options.json_option
@options.quiet_option
def run(by: str | None, **arguments: Any) -> Status:
    """Fit MODEL to the DATA files (CSV, TSV, xlsx, Parquet, JSON), or sample its prior if there are none.

    Exits 0 if the results can be trusted, 2 for a mistake in the model, data or options, 3 if they are written but
    cannot be trusted, and 130 after Ctrl-C, which keeps the draws so far.
    """
    return _run_one(**arguments) if by is None else _run_many(by, **arguments)


def _run_one(
    model: str, data: tuple[str, ...], out: str | None, no_report: bool, as_json: bool, quiet: bool, **given: Any
) -> Status:
    from bayesdsl import results
    from bayesdsl.api import Model
    from bayesdsl.mcmc.context import Progress

    parsed = Model.read(model)
    destination = results.reserve(out, parsed.name)
    with progress_bar(quiet=quiet) as progress:
        fit = parsed.fit(data, progress=progress, **given)
        if progress:
            progress(Progress("writing"))
        # Before any printing, so that nothing the terminal does can cost the draws.
        saved = _save(fit.run, destination, report=not no_report)
    text = results.summary_text(fit.run)
    status = conclude(results.summarize(fit.run), text, fit.verdict, as_json=as_json, quiet=quiet)
    for message in saved.warnings:
        tell(message)
    if not quiet:
        tell(f"Saved in {saved.folder}")
    return Status.INTERRUPTED if fit.run.record.interrupted or saved.interrupted else status


def _save(run: "Run", destination: "Destination", *, report: bool) -> "Saved":
    """Ctrl-C, before or now, skips a report that would take long, and never the draws."""
    from bayesdsl.results import save

    rows = sum(table.length for table in run.graph.dataset.tables)
    is_hurried = run.record.interrupted and (run.draws.size > QUICK_REPORT_VALUES or rows > QUICK_REPORT_ROWS)
    try:
        if not is_hurried:
            return save(run, destination, report=report)
    except KeyboardInterrupt:
        pass
    saved = save(run, destination, report=False)
    skipped = [f"The report was skipped. `bayesdsl report {saved.folder}` writes it."] * report
    return replace(saved, warnings=(*saved.warnings, *skipped), interrupted=True)


def _run_many(
    by: str, model: str, data: tuple[str, ...], no_report: bool, as_json: bool, quiet: bool, **given: Any
) -> Status:
    from bayesdsl.api import Model

    with progress_bar(quiet=quiet) as progress:
        fits = Model.read(model).fit_by(by, data, report=not no_report, progress=progress, **given)
    status = conclude(fits.table, fits.text(), fits.verdict, as_json=as_json, quiet=quiet)
    if not quiet:
        tell(f"Saved in {fits.folder}")
    return Status.INTERRUPTED if fits.interrupted else status
