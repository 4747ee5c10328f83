"""How often a wrong code reaches each bound, for an honest model and for claims built to cheat."""

import argparse
from itertools import chain

import numpy as np
import torch

from benchmarks.cifar import weights
from benchmarks.class_spread import marked_with_both
from benchmarks.image_bench import task
from benchmarks.spread import claim_of
from owner_kit.classifier.scores import scores
from owner_kit.models import load_model
from owner_kit.output import claim_path, read_claim
from protocol.answers import Answer, LabelMap
from protocol.maths.signs import Leaning, keyed_signs, squash
from protocol.schemes.base import Instruments
from protocol.schemes.class_spread import ClassSpread
from protocol.schemes.spread import Spread
from protocol.verdict import Standing

LEVELS = (-1, -2, -3, -4)
CHUNK = 20_000


def image_cases():
    """The liar holds the suspect, an unmarked model, and may commit to anything."""
    mark = Spread(claim_of("derain", 1))
    answers = [Answer(image=image) for image in task("denoise").model(mark.queries)]
    yield "honest", mark.detect(answers, None).sum(axis=0), mark.settings.saturation
    mark.references = 255 - mark.references
    mark.gains = 1e5 * np.sign(mark.gains)
    loud = mark.detect(answers, None).sum(axis=0)
    yield "false references, every reading at its limit", loud, 1
    yield "one function repeated as every carrier", np.full_like(loud, loud[0]), 1
    yield "only 14 carriers heard", loud * (np.arange(len(loud)) < 14), 1


def classifier_cases():
    """Each gives the totals of all three looks, since the best of them decides."""
    claim = read_claim(claim_path(marked_with_both(1)[0]))
    mark, model = ClassSpread(claim), load_model("resnet20", weights("resnet20")).eval()
    answers = [Answer(str(label)) for label in scores(model, torch.tensor(mark.queries)).argmax(1).tolist()]
    readings = mark.detect(answers, Instruments(LabelMap().reader(claim.terms.classes), None))
    # The liar's features are the suspect's own readings, which makes the totals as large as they can be.
    fitted = 127 * np.sign(np.resize(readings.T, mark.features.T.shape).T)
    for name, features in (("classifier, honest", mark.features), ("classifier, fitted features", fitted)):
        looks = mark.settings.looks
        yield (
            name,
            [((features[: one.probes].T @ readings[: one.probes]).ravel(), one.saturation) for one in looks],
        )


def reached(looks, codes):
    """Codes with the same Σ w·b share a bound, so the judge runs once for each sum."""
    counts, known = np.zeros(len(LEVELS), int), {}
    for start in range(0, codes, CHUNK):
        keys = (index.to_bytes(8, "big") for index in range(start, min(start + CHUNK, codes)))
        signs, best = np.stack([keyed_signs(key, len(looks[0][0])) for key in keys]), 0
        for number, (totals, saturation) in enumerate(looks):
            sums, firsts, places = np.unique(
                signs @ squash(totals, saturation), return_index=True, return_inverse=True
            )
            for total, first in zip(sums, firsts, strict=True):
                if (number, total) not in known:
                    finding = Leaning(totals * signs[first], 0, 1, 0).judge(
                        "spread", saturation, Standing(1), len(looks)
                    )
                    known[number, total] = finding.log10_bound
            best = np.minimum(best, np.array([known[number, total] for total in sums])[places])
        counts += (best[:, None] <= LEVELS).sum(axis=0)
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--codes", type=int, default=1_000_000)
    codes = parser.parse_args().codes
    print("allowed on average:", *(round(codes * 10.0**level) for level in LEVELS))
    for name, looks in chain(((name, [look]) for name, *look in image_cases()), classifier_cases()):
        print(f"{name}:", *reached(looks, codes), flush=True)
