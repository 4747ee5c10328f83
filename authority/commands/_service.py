"""What `serve` and `worker` share."""

import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

_OPTIONS = (
    click.option(
        "--allow",
        multiple=True,
        envvar="AUTHORITY_ALLOW",
        show_envvar=True,
        metavar="HOST|NETWORK",
        help="A loopback or private target that users may name. Repeatable. Give workers the same.",
    ),
    click.option(
        "--jobs",
        "at_once",
        default=4,
        show_default=True,
        type=click.IntRange(1, 64),
        help="Verifications that each worker runs at once. The last worker started sets it for all.",
    ),
    click.option(
        "--job-seconds",
        default=1800,
        show_default=True,
        type=click.IntRange(1),
        help="Time for one verification's queries. Those left unsent count as failed.",
    ),
)


def worker_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@contextmanager
def until_stopped() -> Iterator[None]:
    """End the process on SIGINT or SIGTERM without waiting for running jobs, which are durable."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield
    sys.stdout.flush()
    os._exit(0)
