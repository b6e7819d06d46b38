"""Checks of the built-in problems' options and sizes."""

import numbers
from typing import Any

MAX_ENTRIES = 2**24
"""The most entries in a built-in problem's table, or in any of its arrays."""


def check_whole(name: str, value: Any, least: int, most: int) -> None:
    """Raises unless the option is an integer in range."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (whole and least <= value <= most):
        raise ValueError(
            f"{name} must be a whole number from {least} to {most:,}, not {value!r}"
        )


def check_number(name: str, value: Any, least: float, most: float) -> None:
    """Raises unless the option is a number in range."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and least <= value <= most):
        raise ValueError(
            f"{name} must be a number from {least:g} to {most:g}, not {value!r}"
        )


def check_size(what: str, entries: int) -> None:
    """Raises before anything too large is allocated."""
    if entries > MAX_ENTRIES:
        raise ValueError(
            f"{what} would have {entries:,} entries, and the limit is {MAX_ENTRIES:,}"
        )
