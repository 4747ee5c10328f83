from contextlib import nullcontext
from pathlib import Path

import click

from authority.commands._options import EXISTING_FILE, home_option
from authority.commands._service import until_stopped, worker_options


@click.command("serve")
@click.option(
    "--port", default=8700, show_default=True, type=click.IntRange(0, 65535), help="0 picks a free one."
)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--tls-cert", type=EXISTING_FILE, help="Serve HTTPS with this PEM certificate chain.")
@click.option("--tls-key", type=EXISTING_FILE, help="Its private key, unless it is in the same file.")
@click.option("--no-worker", is_flag=True, help="Leave the verifications to `authority worker` processes.")
@worker_options
@click.option(
    "--rate",
    default=100.0,
    show_default=True,
    type=click.FloatRange(0, min_open=True),
    help="Requests a second from one address. Ten seconds' worth may come at once.",
)
@click.option(
    "--max-upload", default=256, show_default=True, type=click.IntRange(1, 4096), help="MiB in one request."
)
@home_option
def command(
    port: int,
    host: str,
    tls_cert: Path | None,
    tls_key: Path | None,
    no_worker: bool,
    allow: tuple[str, ...],
    at_once: int,
    job_seconds: int,
    rate: float,
    max_upload: int,
    home: Path | None,
) -> None:
    """Run the authority as a web service, with a worker in the same process."""
    import socket

    import uvicorn

    from authority.endpoints.addresses import AddressPolicy
    from authority.office import Office
    from authority.service.app import create_app
    from authority.service.policy import Policy
    from authority.service.queue import working
    from protocol.errors import ChainmarkError

    policy = Policy(AddressPolicy.allowing(allow), max_upload << 20, rate, job_seconds=job_seconds)
    office = Office.open_to_sign(home)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise ChainmarkError(
            f"Cannot listen on {host} port {port} ({error.strerror}). Choose another."
        ) from None
    # Accepted connections inherit this. Without it, each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        create_app(office, policy),
        log_level="warning",
        server_header=False,
        ssl_certfile=tls_cert,
        ssl_keyfile=tls_key,
        timeout_graceful_shutdown=5,
    )
    config.load()
    address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    with until_stopped(), nullcontext() if no_worker else working(office, policy, at_once):
        click.echo(f"Serving {'https' if tls_cert else 'http'}://{address}")
        uvicorn.Server(config).run([listener])
