import threading
from pathlib import Path

import click

from authority.commands._options import home_option
from authority.commands._service import until_stopped, worker_options


@click.command("worker")
@worker_options
@home_option
def command(allow: tuple[str, ...], at_once: int, job_seconds: int, home: Path | None) -> None:
    """Run queued verifications. Any number of workers may share a home and its database."""
    from authority.endpoints.addresses import AddressPolicy
    from authority.office import Office
    from authority.service.policy import Policy
    from authority.service.queue import working

    policy = Policy(AddressPolicy.allowing(allow), job_seconds=job_seconds)
    with until_stopped(), working(Office.open_to_sign(home), policy, at_once):
        click.echo("Waiting for requests")
        threading.Event().wait()
