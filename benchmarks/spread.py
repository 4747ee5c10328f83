"""The spread mark against thieves. Rows are TASK/KEY/THEFT, and a stopped run carries on."""

import hashlib
from functools import cache, lru_cache

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks.image_bench import kept_claim, run_rows, task
from benchmarks.image_tasks import TASKS
from nets.image_to_image.marker import Marker
from nets.image_to_image.surrogates import THIEVES
from owner_kit.image_to_image.drafting import draft_claim, set_aside_controls, spread_part, trial_answers
from owner_kit.image_to_image.embedding import PSNR
from owner_kit.image_to_image.spread_fitting import claimed_layer
from owner_kit.image_to_image.stages import set_strength
from protocol.schemes.spread import Spread

KEYS = (1, 2, 3)
FILTERS = ("jpeg-90", "jpeg-75", "webp-90", "half-size", "own-mark", "colour-corrected")
THEFTS = (
    "quality",
    "none",
    "honest",
    *(f"copy-{architecture}-{loss}" for architecture in THIEVES for loss in ("l2", "l1")),
    *(f"{source}-{name}" for source in ("copy", "resold") for name in FILTERS),
    *(
        "copy-pruned-30",
        "copy-fine-tuned",
        "copy-overwritten",
        "copy-unet-perceptual",
        "copy-unet-l2-adversarial",
    ),
    *(f"mix-{kind}-50" for kind in ("clean", "noise", "blur", "hue", "saturation", "contrast")),
)


@cache
def claim_of(name, key):
    def make():
        controls, pool = set_aside_controls(task(name).examples)
        part = spread_part(
            pool, trial_answers(pool, checkpoint=task(name).work / "trial.pt"), PSNR["spread"], key
        )
        seed = hashlib.sha256(f"{name} {key}".encode()).digest()
        return draft_claim(
            Ed25519PrivateKey.from_private_bytes(seed), controls, {"spread": part}, seed
        ).challenged(seed)

    return kept_claim(task(name).work / f"spread-{key}.claim", make)


@lru_cache(6)
def thief_of(name, key):
    layer, outputs = claimed_layer(Spread(claim_of(name, key))), task(name).examples.outputs
    set_strength(layer, outputs, PSNR["spread"])
    return task(name).thief(
        Marker({"spread": layer}, outputs.shape[3]), key, claim_of(name, key).commitment.hex()[:8]
    )


@cache
def competitor(name):
    return task(name).thief(None, 0, "honest")


def measure(name, key, theft):
    claim = claim_of(name, int(key))
    if theft == "quality":
        return task(name).quality(thief_of(name, int(key)))
    if theft == "honest":
        return task(name).theft(competitor(name), "copy-unet-l2", claim)
    return task(name).theft(thief_of(name, int(key)), theft, claim)


if __name__ == "__main__":
    run_rows(
        "spread", [f"{name}/{key}/{theft}" for name in TASKS for key in KEYS for theft in THEFTS], measure
    )
