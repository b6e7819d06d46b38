"""Ctrl-C, and a scheduler's request to stop, which is treated alike."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def _handled_by(handler: Any) -> Iterator[None]:
    before = [signal.signal(number, handler) for number in _SIGNALS]
    try:
        yield
    finally:
        for number, previous in zip(_SIGNALS, before, strict=True):
            signal.signal(number, previous)


@contextlib.contextmanager
def watching() -> Iterator[Callable[[], None]]:
    """Raises KeyboardInterrupt at a signal, and gives a check that raises it again.

    Python drops an exception that lands in a garbage collector's callback, and JAX
    has one, so the first may be lost.
    """
    received = False

    def check() -> None:
        if received:
            raise KeyboardInterrupt

    def handle(*_: object) -> None:
        nonlocal received
        received = True
        check()

    with _handled_by(handle):
        yield check


def ignoring() -> contextlib.AbstractContextManager[None]:
    """Lets the block finish, so that a second Ctrl-C cannot stop a save."""
    return _handled_by(signal.SIG_IGN)
