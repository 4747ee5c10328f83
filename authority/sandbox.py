"""Runs a stranger's ONNX model in a process of its own, with limits on time and memory."""

import json
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self, cast

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from authority import sandbox_worker
from authority.sandbox_worker import read_frame, write_frame
from protocol.errors import ChainmarkError

MAX_MODEL_BYTES = 2 << 30
MAX_OUTPUT_BYTES = 1 << 30
CHUNK_VALUES = 1 << 18

_REFUSALS = {
    "not-onnx": "is not an ONNX model. Export it again.",
    "external": "names external files, which are never opened. Save it as one self-contained file.",
    "unsupported": "cannot be loaded by ONNX Runtime within the memory limit. Export it again.",
    "inputs": "must have exactly one input, the image. Export it again.",
    "failed": "fails on this input, or needs more than the memory limit.",
}


@dataclass(frozen=True)
class Limits:
    seconds: float = 120  # For loading, and for each run.
    memory: int = 8 << 30


class SandboxError(ChainmarkError):
    def __init__(self, message: str, *, timed_out: bool = False) -> None:
        super().__init__(message)
        self.timed_out = timed_out


class Sandbox:
    """One loaded model. The process has an empty folder and environment, and cannot write a file."""

    def __init__(self, model: bytes, what: str = "The model", limits: Limits | None = None) -> None:
        if len(model) > MAX_MODEL_BYTES:
            raise SandboxError(f"{what} is larger than the limit of {MAX_MODEL_BYTES >> 30} GiB.")
        self._what, self._limits = what, limits or Limits()
        self._lock, self._timed_out = threading.Lock(), False
        with ExitStack() as stack:
            limit_arguments = (str(self._limits.seconds), str(self._limits.memory))
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-B", Path(sandbox_worker.__file__).resolve(), *limit_arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=stack.enter_context(tempfile.TemporaryDirectory()),
                env={"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"},
                start_new_session=True,
            )
            stack.callback(self._stop)
            described = json.loads(self._exchange(model))
            self._cleanup = stack.pop_all()
        self.input_name: str = described["name"]
        self.input_type: str = described["type"]
        self.input_shape: list[int] = described["shape"]  # -1 where any size will do
        self.output_names: list[str] = described["outputs"]

    def run(self, batch: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """The model's numeric outputs, by name, in the model's order."""
        outputs = safetensors.numpy.load(
            self._exchange(safetensors.numpy.save({"input": np.ascontiguousarray(batch)}))
        )
        return {name: outputs[name] for name in self.output_names if name in outputs}

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _exchange(self, request: bytes) -> bytes:
        stdin, stdout = cast(tuple[IO[bytes], IO[bytes]], (self._process.stdin, self._process.stdout))
        watchdog = threading.Timer(self._limits.seconds, self._time_out)
        watchdog.daemon = True
        with self._lock:
            watchdog.start()
            try:
                write_frame(stdin, request)
                status, reply = read_frame(stdout, 64).decode(), read_frame(stdout, MAX_OUTPUT_BYTES)
            except (OSError, EOFError, ValueError):
                self._stop()
                limit = f"{self._limits.seconds:g} seconds" if self._timed_out else "memory or output size"
                message = f"{self._what} was stopped at the limit of {limit}."
                raise SandboxError(message, timed_out=self._timed_out) from None
            finally:
                watchdog.cancel()
        if status != "ok":
            raise SandboxError(f"{self._what} {_REFUSALS.get(status, _REFUSALS['failed'])}")
        return reply

    def _time_out(self) -> None:
        self._timed_out = True
        self._process.kill()

    def _stop(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:
            self._process.wait()


def run_onnx(model: bytes, batch: NDArray[Any], limits: Limits | None = None) -> NDArray[Any]:
    """An OnnxRunner for a claimant's model: its first output for each row of `batch`."""
    what = "The claim's ONNX model"
    with Sandbox(model, what, limits) as sandbox:
        step = 1 if sandbox.input_shape[:1] == [1] else max(1, CHUNK_VALUES // max(1, batch[:1].size))
        parts: list[NDArray[Any]] = []
        total = 0
        for start in range(0, max(1, len(batch)), step):
            rows = batch[start : start + step]
            part = next(iter(sandbox.run(rows).values()), np.zeros(()))
            if part.shape[:1] != rows.shape[:1] or (parts and part.shape[1:] != parts[0].shape[1:]):
                raise SandboxError(f"{what} does not give one output of one shape for each input.")
            if (total := total + part.nbytes) > MAX_OUTPUT_BYTES:
                raise SandboxError(f"{what} gives more than the limit of {MAX_OUTPUT_BYTES >> 30} GiB.")
            parts.append(part)
    return np.concatenate(parts)
