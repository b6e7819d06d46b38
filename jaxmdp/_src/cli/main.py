"""The entry point. Commands import JAX only once they run, so --help is quick."""

import warnings

import typer

from jaxmdp._src.cli import (
    convert,
    evaluate,
    imitate,
    inspect,
    models,
    runtime,
    search,
    select,
    terminal,
    user_code,
)
from jaxmdp._src.extras import MissingExtraError

_TYPER_INTERRUPTED = 130

app = typer.Typer(
    help="How good is this policy in the long run? Unbiased answers, with intervals.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    evaluate.evaluate,
    select.select,
    imitate.imitate,
    search.search,
    inspect.inspect,
    convert.convert,
    models.models,
):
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
