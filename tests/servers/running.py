"""Starts a third-party model server on loopback, with its telemetry off, and stops all that it started."""

import os
import signal
import socket
import subprocess
import sysconfig
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from tests.servers.install import python_of

APPS = Path(__file__).parent / "apps"
START_SECONDS = 240
READY = {
    "triton": "/v2/models/enlarge/ready",
    "mlserver": "/v2/models/enlarge/ready",
    "kserve": "/v2/models/marked/ready",
    "gradio": "/gradio_api/info",
    "bentoml": "/readyz",
    "mlflow": "/ping",
}
NO_TELEMETRY = {
    "BENTOML_DO_NOT_TRACK": "True",
    "DO_NOT_TRACK": "true",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}


@contextmanager
def running(name, models, folder, model="marked"):
    """`models` holds marked.onnx and independent.onnx. `model` picks one, for a server that takes one."""
    port, spare = _free_ports(2)
    url, log = f"http://127.0.0.1:{port}", folder / "server.log"
    environment = NO_TELEMETRY | {
        "PORT": str(port),
        "SPARE_PORT": str(spare),
        "MODELS": str(models),
        "MODEL": model,
        "HOME": str(folder),
        "GRADIO_TEMP_DIR": str(folder / "gradio"),
        "PATH": f"{python_of(name).parent}{os.pathsep}{os.defpath}",
        "PYTHONPATH": str(APPS),
        "LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR"),
        "OMP_NUM_THREADS": "1",
    }
    command = [python_of(name), APPS / f"{name}_app.py"]
    with log.open("wb") as output:
        server = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _is_ready(url + READY[name]):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]  # noqa: PT018
            time.sleep(0.2)
        yield url
    finally:
        # Politely first: some servers put their workers in process groups of their own.
        server.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            server.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def _is_ready(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).status_code == 200
    return False
