"""How far long work has come: a bar on a terminal or in a notebook, and elsewhere rare notes."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeAlias

from relu_bt.notes import note, users_stderr

BAR_SECONDS = 0.5  # quicker work shows nothing
NOTE_SECONDS = 30.0

Advance: TypeAlias = Callable[[int], None]

_showing = threading.Lock()


@contextmanager
def progress(doing: str, total: int | None, done: int = 0) -> Iterator[Advance]:
    """Gives `advance(count)`. Work that is part of other work, or in a worker, shows nothing.

    A `total` of None is not known.
    """
    if multiprocessing.parent_process() or not _showing.acquire(blocking=False):
        yield lambda count: None
        return
    in_notebook = type(users_stderr()).__module__.startswith("ipykernel")
    bar = _notebook_bar if in_notebook else _terminal_bar if users_stderr().isatty() else None
    due = time.monotonic() + (BAR_SECONDS if bar else NOTE_SECONDS)
    move_bar: Advance | None = None

    def advance(count: int) -> None:
        nonlocal done, due, move_bar
        done += count
        if time.monotonic() < due:
            return
        if bar:
            move_bar = move_bar or shown.enter_context(bar(doing, total))
            move_bar(done)
        else:
            note(f"{doing}: {done:,} {'so far' if total is None else f'of {total:,}'}.")
        due = time.monotonic() + (0.1 if bar else NOTE_SECONDS)

    with ExitStack() as shown:
        shown.callback(_showing.release)
        yield advance


@contextmanager
def _terminal_bar(doing: str, total: int | None) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    console = Console(file=users_stderr())
    is_heard = console.file is sys.stderr  # or else prints are dropped, and must stay so
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=is_heard
    ) as bar:
        task = bar.add_task(doing, total=total)
        yield lambda done: bar.update(task, completed=done)


@contextmanager
def _notebook_bar(doing: str, total: int | None) -> Iterator[Advance]:
    """rich's would need ipywidgets."""
    from IPython.display import HTML, display

    line = display(HTML(""), display_id=True)
    text = '{0} <progress value="{1}" max="{2}"></progress> {1:,}/{2:,}'
    text = "{0} <progress></progress> {1:,}" if total is None else text
    try:
        yield lambda done: line.update(HTML(text.format(doing, done, total)))
    finally:
        line.update(HTML(""))
