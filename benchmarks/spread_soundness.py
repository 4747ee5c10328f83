"""How often a wrong code reaches each bound, for an honest model and for claims built to cheat."""

import argparse

import numpy as np

from benchmarks.image_bench import task
from benchmarks.spread import claim_of
from protocol.answers import Answer
from protocol.maths.signs import judge_signs, keyed_signs, squash
from protocol.schemes.spread import Spread
from protocol.verdict import Standing

LEVELS = (-1, -2, -3, -4)
CHUNK = 20_000


def cases():
    """The liar holds the suspect, an unmarked model, and may commit to anything."""
    claim = claim_of("derain", 1)
    mark = Spread(claim)
    answers = [Answer(image=image) for image in task("denoise").model(mark.queries)]
    yield "honest", mark.detect(answers, None), mark.settings.saturation
    mark.references = 255 - mark.references
    mark.gains = 1e5 * np.sign(mark.gains)
    loud = mark.detect(answers, None)
    yield "false references, every reading at its limit", loud, 1
    yield "one function repeated as every carrier", np.repeat(loud[:, :1], loud.shape[1], 1), 1
    yield "only 14 carriers heard", loud * (np.arange(loud.shape[1]) < 14), 1


def reached(readings, saturation, codes):
    """Codes with the same Σ w·b share a bound, so the judge runs once for each sum."""
    counts, bounds = np.zeros(len(LEVELS), int), {}
    for start in range(0, codes, CHUNK):
        keys = (index.to_bytes(8, "big") for index in range(start, min(start + CHUNK, codes)))
        signs = np.stack([keyed_signs(key, readings.shape[1]) for key in keys])
        sums = signs @ squash(readings.sum(axis=0), saturation)
        for total, first, count in zip(*np.unique(sums, return_index=True, return_counts=True), strict=True):
            if total not in bounds:
                bounds[total] = judge_signs(
                    "spread", readings, signs[first], saturation, Standing(1)
                ).log10_bound
            counts += count * (bounds[total] <= np.array(LEVELS))
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--codes", type=int, default=1_000_000)
    codes = parser.parse_args().codes
    print("allowed on average:", *(round(codes * 10.0**level) for level in LEVELS))
    for name, readings, saturation in cases():
        print(f"{name}:", *reached(readings, saturation, codes), flush=True)
