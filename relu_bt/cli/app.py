"""The relu-bt command: its subcommands, and how it ends."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated

import typer

from relu_bt.errors import InputError

COMMANDS = ("backtest", "risk", "bounds", "train", "sweep", "live")

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for name in COMMANDS:
    if find_spec(f"relu_bt.cli.{name}"):
        app.command(name)(getattr(import_module(f"relu_bt.cli.{name}"), name))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"relu-bt {version('relu-bt')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Backtests, downside risk and proved bounds on trading signals.

    Example: relu-bt backtest sample:nasdaq --strategy gain-loss
    """


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="relu-bt")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
