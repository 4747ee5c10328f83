"""The owner's own exported model, run without torch."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from protocol.answers import Answer
from protocol.errors import ChainmarkError
from protocol.pixels import Pixels

VALUES_PER_BATCH = 1 << 19


class OnnxModel:
    def __init__(self, model: Path | bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = [
            name for name in onnxruntime.get_available_providers() if name.startswith(("CUDA", "CPU"))
        ]
        try:
            self._session = onnxruntime.InferenceSession(model, options, providers=providers)
        except Exception:  # onnxruntime's errors share no base class.
            name = model if isinstance(model, Path) else "The model"
            raise ChainmarkError(f"{name} is missing or damaged. Give the folder that embed wrote.") from None
        self.input, self.output = self._session.get_inputs()[0], self._session.get_outputs()[0]

    def run(self, batch: NDArray[Any]) -> NDArray[Any]:
        rows = max(1, VALUES_PER_BATCH // batch[0].size)
        parts = ({self.input.name: batch[start : start + rows]} for start in range(0, len(batch), rows))
        return np.concatenate([self._session.run(None, part)[0] for part in parts])

    def ask(self, images: Pixels) -> list[Answer]:
        return [Answer.from_scores(row) if row.ndim == 1 else Answer(image=row) for row in self.run(images)]
