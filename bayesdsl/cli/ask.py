"""`bayesdsl ask`."""

import re
from typing import Any

import click

from bayesdsl.cli import options
from bayesdsl.cli.output import Status, answer


def _levels(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[float]:
    try:
        return [float(level) for each in given for level in each.replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter("give numbers between 0 and 1, as in 0.001,0.999.") from None


@click.command(short_help="Summarise any expression over a run's draws.")
@click.argument("run")
@click.argument("expressions", nargs=-1, required=True, metavar="EXPR...")
@click.option("--data", multiple=True, metavar="FILE", help="Evaluate on these new rows.")
@options.new_option
@click.option(
    "--quantiles", multiple=True, metavar="P,...", callback=_levels, help="Further quantiles, as 0.001,0.999."
)
@options.run_prob_option
@options.file_options
@options.json_option
def ask(
    run: str,
    expressions: tuple[str, ...],
    data: tuple[str, ...],
    quantiles: list[float],
    prob: float | None,
    as_json: bool,
    **reading: Any,
) -> Status:
    """Evaluate each EXPR over the draws in the folder RUN. "effect > 0" gives a probability, "exp(effect)" a summary.

    Put -- before an expression that starts with a minus sign.
    """
    # In `--quantiles 0.001 0.999`, the second number reaches us as an expression.
    further = [each for each in expressions if quantiles and re.fullmatch(r"0?\.\d+", each)]
    expressions = tuple(each for each in expressions if each not in further)
    quantiles += map(float, further)

    from bayesdsl.results import load
    from bayesdsl.workflow import asking
    from bayesdsl.workflow.new_rows import NewData

    table, verdict = asking.ask(
        load(run), expressions, NewData(data or None, **reading), quantiles=quantiles, prob=prob
    )
    return answer(table, table.text, verdict, as_json=as_json)
