"""Marking inside the owner's own training loop."""

import itertools
import os
from typing import Any

import torch
from torch import Tensor, nn

from owner_kit.classifier.embedding import Marking
from owner_kit.classifier.scratch import PAPER_TRIGGERS
from owner_kit.data import DataLike
from owner_kit.embedding import open_request
from owner_kit.request import Marked
from protocol.errors import ChainmarkError


class TrainingMark:
    """Adds triggers to each batch, and exports the model at the end.

        mark = TrainingMark(model, dataset, out="marked")
        for images, labels in loader:
            images, labels = mark.extend(images, labels)
            ...
        mark.finish()

    It takes the keywords of `embed`. The claim is saved at once, and a restarted script finds it again.
    """

    def __init__(
        self, model: nn.Module, data: DataLike, out: str | os.PathLike[str], **settings: Any
    ) -> None:
        request, task = open_request(model, data, out, from_scratch=True, **settings)
        if task != "classifier":
            raise ChainmarkError("TrainingMark is for classifiers. Use embed on the finished model.")
        self._module, self._marking, self._steps = model, Marking(request), itertools.count()

    def extend(self, images: Tensor, labels: Tensor, count: int = PAPER_TRIGGERS) -> tuple[Tensor, Tensor]:
        """`images` as the module takes them, normalised if it expects that; `labels` as class indices."""
        triggers, marks = self._marking.triggers.deal(next(self._steps), count)
        model = self._marking.model
        return torch.cat([images, ((triggers - model.mean) / model.std).to(images)]), torch.cat(
            [labels, marks.to(labels)]
        )

    def finish(self) -> Marked:
        """Export a copy, taught further if training left the triggers short of the margin."""
        self._marking.model.inner.load_state_dict(self._module.state_dict())
        return self._marking.finish()
