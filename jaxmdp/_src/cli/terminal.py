"""Results go to standard output; notes, errors and progress to standard error."""

from rich.console import Console
from rich.text import Text

BAD_INPUT = 2
INCOMPLETE = 3

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


def plain(text: str) -> Text:
    """Users' text as text: no markup, and control characters spelled out."""
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text))


def _say(label: str, style: str, message: str) -> None:
    lines = Text("\n").join(plain(line) for line in message.split("\n"))
    err.print(Text.assemble((label, style), lines), soft_wrap=True)


def note(message: str) -> None:
    """Something that the user should know, beside the result."""
    _say("note: ", "yellow", message)


def error(message: str) -> None:
    """Why there is no result, or only part of one."""
    _say("error: ", "red", message)
