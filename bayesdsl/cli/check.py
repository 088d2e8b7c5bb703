"""`bayesdsl check`."""

from typing import Any

import click

from bayesdsl.cli import options
from bayesdsl.cli.output import show, show_json


@click.command(short_help="Show how a model is understood, without sampling.")
@options.model_and_data
@options.data_options
@options.json_option
def check(model: str, data: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Show each name's role, shape and support, each distribution's arguments, unused columns and likely mistakes."""
    from bayesdsl.api import Model

    table = Model.read(model).check(data, **given)
    if as_json:
        show_json({"summary": table.rows(), "verdict": {"ok": True, "messages": list(table.notes)}})
    else:
        show(str(table))
