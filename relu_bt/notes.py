"""One-line notes for the user, on stderr.

`logging.getLogger("relu_bt").setLevel(logging.WARNING)` silences them.
"""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from contextvars import ContextVar
from functools import cache
from typing import SupportsInt, TextIO


class _CurrentStderr(logging.Handler):
    """Looks stderr up for each note, as notebooks and progress bars replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a note that nobody reads is no reason to drop the work
            print(printable(record.getMessage()), file=sys.stderr, flush=True)


_log = logging.getLogger("relu_bt")
_log.addHandler(_CurrentStderr())
_log.propagate = False
if _log.level == logging.NOTSET:
    _log.setLevel(logging.INFO)

_before_hush: list[tuple[TextIO, int]] = []  # stderr, and the level up to which logs were dropped


def note(text: str) -> None:
    if not _before_hush:
        _log.info(text)
        return
    stderr, level = _before_hush[0]
    with redirect_stderr(stderr), _logs_dropped(level):
        _log.info(text)


def users_stderr() -> TextIO:
    """Also within `only_notes`."""
    return _before_hush[0][0] if _before_hush else sys.stderr


_held: ContextVar[set[str] | None] = ContextVar("held", default=None)
_first_note = cache(note)


def note_once(text: str) -> None:
    held = _held.get()
    (_first_note if held is None else held.add)(text)


@contextmanager
def held_notes() -> Iterator[set[str]]:
    """Gathers what `note_once` would say, for a worker to hand to the process that has the user."""
    token = _held.set(held := set[str]())
    try:
        yield held
    finally:
        _held.reset(token)


@contextmanager
def only_notes() -> Iterator[None]:
    """Within it, all other prints and logs are dropped."""
    with ExitStack() as stack:
        _before_hush.append((sys.stderr, logging.root.manager.disable))
        stack.callback(_before_hush.pop)
        nowhere = stack.enter_context(open(os.devnull, "w", encoding="utf-8"))
        with redirect_stdout(nowhere), redirect_stderr(nowhere), _logs_dropped(logging.CRITICAL):
            yield


@contextmanager
def _logs_dropped(up_to: int) -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(up_to)
    try:
        yield
    finally:
        logging.disable(before)


def count(number: SupportsInt, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (int(number) != 1)}"


def printable(text: str) -> str:
    """A file's or a server's text, on one line and unable to steer the terminal."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text)
