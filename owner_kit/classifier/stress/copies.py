"""Copying the model through its answers, into another architecture."""

from collections.abc import Iterator
from functools import cache

from torch import Tensor, nn

from owner_kit.classifier.copying import train_student
from owner_kit.classifier.scores import logits_and_labels
from owner_kit.classifier.stress.thief import Thief
from owner_kit.stress.attacks import Attack

# A new network needs more passes than a fine-tuned one.
PASSES_PER_EPOCH = 4


def copying_attacks(thief: Thief, epochs: int) -> Iterator[Attack]:
    @cache
    def bought() -> Tensor:
        return logits_and_labels(thief.model, thief.train, "Querying")[0].to(thief.train.device)

    @cache
    def copy(from_scores: bool) -> nn.Module:
        answers = bought().softmax(1) if from_scores else bought().argmax(1)
        seed, passes = thief.claim.commitment[0], PASSES_PER_EPOCH * epochs
        return train_student(
            "thief", lambda at: thief.train.batch(at)[0], answers, thief.classes, passes, seed
        )

    yield Attack("distil", "copying", lambda: thief.serves(copy(True)))
    yield Attack("distil-serving-scores", "copying", lambda: thief.serves_scores(copy(True)))
    yield Attack("copy-labels", "copying", lambda: thief.serves(copy(False)))
    yield Attack("copy-labels-serving-scores", "copying", lambda: thief.serves_scores(copy(False)))
