"""Arguments and options that several commands share, under the names that the Python API takes."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _pairs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for each in given:
        name, _equals, value = (part.strip() for part in each.rpartition("="))
        if not name or not value:
            raise click.BadParameter(f"`{each}` is not NAME=VALUE. Write it with no spaces, as in K=3.")
        if name in pairs:
            raise click.BadParameter(f"`{name}` is given twice. Remove one.")
        pairs[name] = value
    return pairs


def _starts(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    starts: dict[str, Any] = {}
    for name, text in _pairs(context, parameter, given).items():
        try:
            starts[name] = [float(each) for each in json.loads(text)] if text.startswith("[") else float(text)
        except (ValueError, TypeError):
            raise click.BadParameter(f"`{text}` is not a number. Write theta=0.5, or b=[0,1] for a vector.") from None
    return starts


model_and_data = together(click.argument("model"), click.argument("data", nargs=-1))
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
quiet_option = click.option("--quiet", is_flag=True, help="Print only what is wrong.")
seed_option = click.option("--seed", type=int, metavar="N", help="The same seed gives the same draws.  [random]")
prob_option = click.option("--prob", type=float, default=0.95, metavar="P", help="Mass of credible intervals.  [0.95]")
run_prob_option = click.option("--prob", type=float, metavar="P", help="Mass of credible intervals.  [the run's]")
new_option = click.option(
    "--new",
    multiple=True,
    metavar="COLUMN",
    help="Draw this column's unseen levels from their population.",
)

file_options = together(
    click.option("--encoding", metavar="NAME", help="A text table's encoding, such as cp949.  [detected]"),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet.  [the one with the model's columns]"),
)
data_options = together(
    click.option("--set", multiple=True, metavar="NAME=VALUE", callback=_pairs, help="Give a number as data."),
    click.option("--drop-missing", is_flag=True, help="Leave out rows in which a predictor is empty."),
    file_options,
)
sampling_options = together(
    seed_option,
    click.option("--sampler", metavar="NAME", help="auto, rwm, imh, nuts or tempering.  [auto]"),
    click.option("--chains", type=int, metavar="N", help="Number of chains.  [4]"),
    click.option("--jobs", type=int, metavar="N", help="Cores to use.  [all]"),
    click.option("--ess", type=float, metavar="N", help="Go on until every quantity has this effective size.  [400]"),
    click.option("--max-time", type=float, metavar="SECONDS", help="Then stop, and keep what there is.  [600]"),
    click.option("--draws", type=int, metavar="N", help="A fixed number of draws a chain.  [automatic]"),
    click.option("--warmup", "--burn-in", type=int, metavar="N", help="Steps of warm-up a chain.  [automatic]"),
    click.option("--thin", type=int, metavar="N", help="Keep every Nth step.  [automatic]"),
    click.option("--step", type=float, metavar="S", help="With --sampler rwm: the textbook proposal's width."),
    click.option("--init", multiple=True, metavar="NAME=VALUE", callback=_starts, help="Where an unknown starts."),
    click.option("--scheduler", metavar="ADDRESS", help="Work on the Dask cluster there, as tcp://HOST:8786."),
)
