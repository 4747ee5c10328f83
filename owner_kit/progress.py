"""Progress on standard error: a bar on a terminal, an occasional line in a log."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import track

from owner_kit import processes

SECONDS_BETWEEN_LINES = 20

Item = TypeVar("Item")

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def say(message: str) -> None:
    if processes.rank() == 0:
        console.print(message)


def prints_as_progress() -> AbstractContextManager[object]:
    """The owner's module and its libraries may print, and standard output is for the result alone."""
    return redirect_stdout(sys.stderr)


def tracked(items: Sequence[Item], label: str) -> Iterator[Item]:
    if console.is_terminal and processes.rank() == 0:
        yield from track(items, escape(label), console=console, transient=True)
        return
    reported = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - reported > SECONDS_BETWEEN_LINES:
            say(f"{label}: {done} of {len(items)}")
            reported = time.monotonic()
        yield item
