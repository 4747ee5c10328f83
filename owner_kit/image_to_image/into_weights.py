"""Training a mark into the owner's own network, so that there is no stage to cut off."""

from copy import deepcopy
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from owner_kit.data.feed import to_float
from owner_kit.image_to_image.examples import Patches
from owner_kit.training import train
from protocol.pixels import Pixels

STEPS = 3000
BATCH = 8
RATE = 1e-3


def train_into_weights(
    model: nn.Module, marker: nn.Module, inputs: Pixels, side: int | None, steps: int, checkpoint: Path
) -> None:
    """Teach `model` its own marked answers, on patches of `side` or, for a fixed size, whole pictures.

    It stays in evaluation mode, so its normalisation statistics do not move.
    """
    teacher, patches = nn.Sequential(deepcopy(model), marker), Patches(inputs)

    def loss(step: int) -> Tensor:
        whole = patches.pixels
        batch = patches.draw(BATCH, side) if side else to_float(whole[torch.randint(len(whole), (BATCH,))])
        with torch.no_grad(), torch.autocast(batch.device.type, enabled=False):
            wanted = teacher(batch)
        return F.mse_loss(model(batch).float(), wanted)

    optimiser = torch.optim.Adam(model.requires_grad_().parameters(), RATE, (0.9, 0.99))
    train(model, loss, optimiser, steps, label="Training the mark in", checkpoint=checkpoint)
