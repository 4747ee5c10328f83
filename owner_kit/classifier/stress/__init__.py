"""What a thief can do to a marked classifier."""

from collections.abc import Iterator
from pathlib import Path

from owner_kit.classifier.stress.copies import copying_attacks
from owner_kit.classifier.stress.inputs import input_attacks
from owner_kit.classifier.stress.thief import Thief
from owner_kit.classifier.stress.weights import weight_attacks
from owner_kit.data import Data
from owner_kit.models import load_marked
from owner_kit.stress.attacks import UNTOUCHED, Attack, StressSettings
from protocol.claim import Claim


def classifier_attacks(out: Path, claim: Claim, data: Data, settings: StressSettings) -> Iterator[Attack]:
    model = load_marked(out, settings.model)
    model.settle(data.train)
    thief = Thief(model, claim, data)
    yield Attack(UNTOUCHED, "baseline", thief.serves_unchanged)
    yield from input_attacks(thief)
    yield from weight_attacks(thief, settings.epochs)
    yield from copying_attacks(thief, settings.epochs)
