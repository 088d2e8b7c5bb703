"""`bayesdsl compare`."""

import click

from bayesdsl.cli import options
from bayesdsl.cli.output import Status, answer


@click.command(short_help="Rank runs by how well they predict left-out rows.")
@click.argument("runs", nargs=-1, required=True, metavar="RUN RUN...")
@click.option("--outcome", multiple=True, metavar="NAME", help="Score only this observed name.  [all]")
@options.json_option
def compare(runs: tuple[str, ...], outcome: tuple[str, ...], as_json: bool) -> Status:
    """Compare runs fitted to the same observations by PSIS-LOO cross-validation, best first."""
    from bayesdsl.results import load
    from bayesdsl.workflow import comparing

    table, verdict = comparing.compare({name.rstrip("/\\") or name: load(name) for name in runs}, outcome)
    return answer(table, table.text, verdict, as_json=as_json)
