from pathlib import Path

import click


@click.command("serve")
@click.argument("out", type=click.Path(path_type=Path))
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one."
)
@click.option("--host", default="127.0.0.1", show_default=True)
def command(out: Path, port: int, host: str) -> None:
    """Serve the model in OUT over Open Inference Protocol v2."""
    import socket

    import uvicorn

    from owner_kit.onnx_model import OnnxModel
    from owner_kit.server import MODEL_NAME, create_app
    from protocol.errors import ChainmarkError

    app = create_app(OnnxModel(out if out.is_file() else out / "model.onnx"))
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        raise ChainmarkError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    click.echo(f"Serving http://{host}:{listener.getsockname()[1]}/v2/models/{MODEL_NAME}")
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
