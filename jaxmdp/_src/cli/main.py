"""The entry point. Commands import JAX only once they run, so --help is quick."""

import warnings

import typer

from jaxmdp._src.base.extras import MissingExtraError
from jaxmdp._src.cli import runtime, terminal, user_code
from jaxmdp._src.cli.convert import convert
from jaxmdp._src.cli.evaluate.command import evaluate, select
from jaxmdp._src.cli.imitate.command import imitate
from jaxmdp._src.cli.inspect.command import inspect
from jaxmdp._src.cli.models import models
from jaxmdp._src.cli.search.command import search

_TYPER_INTERRUPTED = 130

app = typer.Typer(
    help="How good is this policy in the long run? Unbiased answers, with intervals.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (evaluate, select, imitate, search, inspect, convert, models):
    app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    """Runs a command. Bad input ends in one message and exit code 2."""
    runtime.configure()
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: terminal.note(str(message))
        try:
            with user_code.locating_faults():
                app(arguments, prog_name="jaxmdp")
        except (ValueError, OSError, MissingExtraError) as error:
            terminal.error(str(error))
            raise SystemExit(terminal.BAD_INPUT) from None
        except SystemExit as ending:
            if ending.code != _TYPER_INTERRUPTED:
                raise
            terminal.incomplete("interrupted before there was any result")
            raise SystemExit(terminal.INCOMPLETE) from None
