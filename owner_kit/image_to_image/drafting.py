"""Everything that comes before the commitment, and the marker that follows from the challenge."""

import tempfile
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from torch import nn

from nets.image_to_image.marker import StructureLayer
from nets.image_to_image.structures import Sobel
from owner_kit import processes
from owner_kit.data.feed import to_float
from owner_kit.export import export_onnx
from owner_kit.image_to_image.copying import Recipe, train_copy
from owner_kit.image_to_image.examples import Examples, answer
from owner_kit.image_to_image.spread_fitting import PROBES, fit_spread
from owner_kit.image_to_image.structure_training import Preset, StructureTrainer
from protocol.claim import Claim
from protocol.container import Arrays
from protocol.errors import ChainmarkError
from protocol.maths.colour_code import ColourCode
from protocol.pixels import Pixels
from protocol.records import Record
from protocol.schemes.probes import MIN_PROBES
from protocol.schemes.structure import StructureSettings

CONTROLS = 24
TRIAL_STEPS = 1200
TRIAL_WIDTH = 12
FITTING_PICTURES = 64
LEAST_STRUCTURE = 0.01  # of a probe's area


@dataclass(frozen=True)
class Part:
    """One scheme's share of a claim."""

    settings: Record
    arrays: Arrays


def set_aside_controls(examples: Examples) -> tuple[Examples, Examples]:
    """Controls, and the pool of probes. Controls are judged by correlation, so flat pictures will not do."""
    varied = np.flatnonzero([output.std() > 2 for output in examples.outputs])
    if len(varied) < 2 * MIN_PROBES:
        raise ChainmarkError(
            f"The data gives {len(varied)} distinct, varied outputs. Supply {2 * MIN_PROBES} or more."
        )
    count = min(CONTROLS, len(varied) // 2)
    return examples[varied[:count]], examples[varied[count:]]


def draft_claim(
    owner: Ed25519PrivateKey, controls: Examples, parts: dict[str, Part], secret: bytes | None = None
) -> Claim:
    return Claim.create(
        owner,
        controls=controls.inputs,
        references=controls.outputs,
        marks={name: part.settings for name, part in parts.items()},
        arrays={name: array for part in parts.values() for name, array in part.arrays.items()},
        secret=secret,
    )


def trial_answers(pool: Examples, steps: int = TRIAL_STEPS, checkpoint: Path | None = None) -> Pixels:
    """The answers of a quick copy of the unmarked model, whose errors the detector learns to discount."""
    copy = train_copy(pool, Recipe("trial", steps, width=TRIAL_WIDTH, seed=-1), checkpoint=checkpoint)
    return answer(copy, pool.enlarged_inputs())


def spread_part(pool: Examples, trial: Pixels, psnr: float, seed: int | None = None) -> Part:
    return Part(*fit_spread(pool, trial, psnr, seed))


class StructureDraft:
    """Constructing it finds the structure. Train `trainer`, then take `part`, then the claim's `layer`."""

    def __init__(
        self,
        pool: Examples,
        finder: nn.Module,
        settings: StructureSettings,
        preset: Preset,
        psnr: float,
        work: Path,
    ) -> None:
        self.pool, self.finder, self.settings = pool, finder, settings
        if isinstance(finder, Sobel):
            finder.fit(to_float(torch.tensor(pool.outputs[:FITTING_PICTURES]).to(processes.device())))
        self.masks = answer(finder, pool.outputs)
        if self.masks.shape != (*pool.outputs.shape[:3], 1):
            raise ChainmarkError("The --structure module must give one channel, at its input's size.")
        shares = (self.masks > 0).mean(axis=(1, 2, 3))
        self.probes = np.flatnonzero(shares >= LEAST_STRUCTURE)[:PROBES]
        if len(self.probes) < MIN_PROBES or shares.mean() > 1 - LEAST_STRUCTURE:
            raise ChainmarkError(
                "The structure covers next to none, or all, of the outputs. Choose another --structure."
            )
        self.trainer = StructureTrainer(pool, self.masks, ColourCode(settings.step), preset, psnr, work)

    def part(self) -> Part:
        arrays: dict[str, Any] = {
            "structure.probes": self.pool.inputs[self.probes],
            "structure.masks": self.masks[self.probes, ..., 0],
            "structure.exnet": np.frombuffer(self._exported_exnet(), np.uint8),
        }
        return Part(self.settings, arrays)

    def layer(self, word: int) -> StructureLayer:
        hnet = deepcopy(self.trainer.hnet)
        hnet.fold(self.trainer.exnet.weights(torch.tensor(word)))
        return StructureLayer(hnet, self.finder)

    def _exported_exnet(self) -> bytes:
        height, width, channels = self.pool.outputs.shape[1:]
        with tempfile.TemporaryDirectory(dir=self.trainer.work) as folder:
            path = Path(folder) / "exnet.onnx"
            # Pinning the size spares the exporter most of its work.
            pinned = nn.Sequential(
                nn.Flatten(), nn.Unflatten(1, (channels, height, width)), self.trainer.exnet
            )
            export_onnx(pinned, (height, width, channels), "image-to-image", path)
            model = onnx.load(path)
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
        return bytes(model.SerializeToString())
