"""What the commands that query a suspect share: the claim, a progress bar and who supplied the suspect."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from protocol.claim import Claim


def _one_line(context: click.Context, option: click.Parameter, text: str) -> str:
    text = " ".join(text.split())
    if not (0 < len(text) <= 200 and text.isprintable()):
        raise click.BadParameter("give 1 to 200 printable characters.")
    return text


supplied_by_option = click.option(
    "--supplied-by",
    default="the authority's operator",
    show_default=True,
    callback=_one_line,
    help="Who gave you the URL or file. The report says so.",
)


def read_claim(path: Path) -> "Claim":
    from authority.files import read_limited
    from protocol.claim import MAX_CLAIM_BYTES, Claim

    return Claim.from_bytes(read_limited(path, MAX_CLAIM_BYTES), str(path))


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
