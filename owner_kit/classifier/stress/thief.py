"""A thief who holds the marked model and some data, and the judgement of whatever they then serve."""

import copy
import hashlib
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

from owner_kit.checking import judge
from owner_kit.classifier.scores import features_seen, head_name, labels_fit, percent_equal, scores
from owner_kit.data import Data
from owner_kit.data.feed import Feed
from owner_kit.models import Model
from owner_kit.stress.attacks import Measure, Outcome
from protocol.answers import Answer, Failure
from protocol.claim import Claim
from protocol.pixels import Pixels

REFUSED = -1

# From uint8 NHWC images to a class for each, or REFUSED.
Service = Callable[[Tensor], Tensor]


class Sight(NamedTuple):
    """What the stolen model makes of a batch."""

    scores: Tensor
    features: Tensor  # the last layer's input, or the scores where there is no such layer


def _top_classes(model: nn.Module) -> Service:
    return lambda images: scores(model, images).argmax(1)


class Thief:
    def __init__(self, model: Model, claim: Claim, data: Data) -> None:
        self.model, self.claim = model, claim
        self.train, self.held_out = (Feed(source, model.shape, model.card.crop) for source in data.split())
        self.classes = len(claim.terms.classes)
        self.head = head_name(model, self.classes)
        self._sights: dict[bytes, Sight] = {}

    def copy(self) -> Model:
        return copy.deepcopy(self.model)

    def serves_unchanged(self) -> Outcome:
        return self.offers(lambda images: self.recall(images).scores.argmax(1))

    def serves(self, model: nn.Module) -> Outcome:
        return self.offers(_top_classes(model))

    def serves_scores(self, model: nn.Module) -> Outcome:
        def ask(images: Pixels) -> list[Answer]:
            return list(map(Answer.from_scores, scores(model, torch.tensor(images)).cpu().numpy()))

        return self._outcome(_top_classes(model), ask)

    def offers(self, service: Service) -> Outcome:
        """A refusal counts against the thief's accuracy, and reaches the authority as a failed query."""

        def ask(images: Pixels) -> list[Answer]:
            found = service(torch.tensor(images)).tolist()
            return [
                Answer(failure=Failure.REFUSED) if label == REFUSED else Answer(str(label)) for label in found
            ]

        return self._outcome(service, ask)

    def _outcome(self, service: Service, ask: Callable[[Pixels], list[Answer]]) -> Outcome:
        measure, truth = self._truth
        return Outcome(measure, percent_equal(self.over_held_out(service), truth), judge(self.claim, ask))

    def labels_for(self, labels: Tensor, stolen_scores: Callable[[], Tensor]) -> Tensor:
        """The data's labels or, for a thief who has none, the stolen model's answers."""
        return labels if self._truth[0] == "accuracy" else stolen_scores().argmax(1)

    def see(self, images: Tensor) -> Sight:
        with features_seen(self.model, self.head) as seen:
            output = scores(self.model, images)
        return Sight(output, torch.cat(seen or [output]))

    def recall(self, images: Tensor) -> Sight:
        """`see`, once for each batch: several attacks show the unchanged model the same images."""
        digest = hashlib.sha256(images.cpu().contiguous().numpy().data).digest()
        if digest not in self._sights:
            self._sights[digest] = self.see(images)
        return self._sights[digest]

    def over_held_out(self, measure: Callable[[Tensor], Tensor]) -> Tensor:
        return torch.cat([measure(images.cpu()).cpu() for images, _ in self.held_out.in_order("Measuring")])

    @cached_property
    def _truth(self) -> tuple[Measure, Tensor]:
        batches = self.held_out.in_order("Measuring")
        pairs = [(self.recall(images).scores.argmax(1), labels) for images, labels in batches]
        predicted, labels = (torch.cat(column).cpu() for column in zip(*pairs, strict=True))
        return (
            ("accuracy", labels) if labels_fit(predicted, labels, self.classes) else ("agreement", predicted)
        )
