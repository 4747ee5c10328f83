"""Ordinary supervised training, with the triggers among the batches as in the chain paper."""

import math
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nets.distortion import flip_and_shift
from owner_kit import processes
from owner_kit.classifier.triggers import Triggers
from owner_kit.data.feed import Feed, to_float
from owner_kit.training import train

PAPER_BATCH, PAPER_TRIGGERS = 100, 2
GPU_BATCH = 500
RATE, WEIGHT_DECAY = 0.05, 5e-4


def train_from_scratch(
    model: nn.Module, feed: Feed, triggers: Triggers, epochs: int, checkpoint: Path | None
) -> None:
    """A GPU takes five of the paper's batches at once, with the same share of triggers."""
    batch = GPU_BATCH if processes.on_gpu() else PAPER_BATCH
    scale = batch // PAPER_BATCH

    def loss(step: int) -> Tensor:
        images, labels = feed.random(batch)
        marked, marks = triggers.deal(step, PAPER_TRIGGERS * scale)
        output = model(torch.cat([flip_and_shift(to_float(images)), marked]))
        return F.cross_entropy(output, torch.cat([labels, marks]), label_smoothing=0.1)

    rate = RATE * scale
    optimiser = torch.optim.SGD(model.parameters(), rate, 0.9, weight_decay=WEIGHT_DECAY, nesterov=True)
    steps = math.ceil(epochs * len(feed) / (batch * processes.count()))
    train(model.train(), loss, optimiser, steps, label="Training", checkpoint=checkpoint)
    model.eval()
