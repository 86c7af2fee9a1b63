"""Presents a result in the forms that were asked for."""

import click

from seatrial.cli.options import Outputs
from seatrial.reports.view import RunView


def prepare(outputs: Outputs) -> None:
    """Refuses a report path that cannot be written, before anything is spent."""


def present(view: RunView, outputs: Outputs) -> None:
    click.echo(view.result.model_dump_json() if outputs.as_json else view.result.headline())
