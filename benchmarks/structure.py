"""The structure mark's small preset against thieves. Rows are TASK/STAGE/THEFT.

A stopped run carries on. STAGE is `hardened` for the finished EXNet, and `plain` for the one before
the surrogate stage.
"""

import hashlib
import time
from functools import cache
from itertools import product

import numpy as np
import torch
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks.image_bench import figures, kept_claim, run_rows, task
from benchmarks.image_tasks import TASKS
from nets.image_to_image.augmentation import Augmentation
from nets.image_to_image.marker import Marker
from nets.image_to_image.surrogates import THIEVES
from owner_kit.checking import run_onnx
from owner_kit.image_to_image.drafting import StructureDraft, draft_claim, set_aside_controls
from owner_kit.image_to_image.embedding import PSNR
from owner_kit.image_to_image.examples import answer
from owner_kit.image_to_image.quality import psnr
from owner_kit.image_to_image.stages import set_strength, structure_finder
from owner_kit.image_to_image.structure_training import PRESETS
from protocol.answers import Answer
from protocol.maths.colour_code import NO_WORD, recover
from protocol.schemes.base import Instruments
from protocol.schemes.structure import Structure, StructureSettings
from protocol.verdict import Standing

STAGES = ("hardened", "plain")
COPIES = (
    *(f"{architecture}-l2{kind}" for architecture in THIEVES for kind in ("", "-unaugmented")),
    *(
        "unet-l1",
        "unet-perceptual",
        "unet-l1-adversarial",
        "unet-l2-adversarial",
        "unet-perceptual-adversarial",
    ),
)
THEFTS = ("training", "pictures", "none", *(f"copy-{name}" for name in COPIES), "mix-clean-50")


class Trained:
    def __init__(self, name):
        self.task, kind = task(name), "canny" if name == "xray" else "sobel"
        controls, pool = set_aside_controls(self.task.examples)
        settings, started = StructureSettings(structure=kind), time.process_time()
        work, preset = self.task.work / "structure", PRESETS["small"]
        work.mkdir(exist_ok=True)
        self.draft = StructureDraft(pool, structure_finder(kind), settings, preset, PSNR["structure"], work)
        seed = hashlib.sha256(name.encode()).digest()

        def make():
            parts = {"structure": self.draft.part()}
            return draft_claim(Ed25519PrivateKey.from_private_bytes(seed), controls, parts, seed).challenged(
                seed
            )

        self.draft.trainer.train_together()
        plain = kept_claim(work / "structure-plain.claim", make)
        self.draft.trainer.train_against_surrogate()
        self.claim = kept_claim(work / "structure-hardened.claim", make)
        self.seconds = time.process_time() - started
        # The same thieves face both extractors, so the earlier one is asked for the later one's colour.
        self.marks = {"hardened": Structure(self.claim), "plain": Structure(plain)}
        self.marks["plain"].word = self.marks["hardened"].word
        layer = self.draft.layer(self.marks["hardened"].word)
        set_strength(layer, self.task.examples.outputs, PSNR["structure"])
        self.thief = self.task.thief(
            Marker({"structure": layer}, pool.outputs.shape[3]), 1, self.claim.commitment.hex()[:8]
        )

    def colours(self, stage, pictures):
        """As in the paper, under the structure of the picture itself. One with none reads as blank."""
        masks = answer(self.draft.finder, pictures)[..., 0] > 0
        extracted = self.marks[stage].extract(pictures, run_onnx)
        pairs = zip(extracted, masks, strict=True)
        return np.array([recover(picture, mask) if mask.any() else [255] * 3 for picture, mask in pairs])

    def pictures(self, stage):
        mark, marked = self.marks[stage], self.thief.stolen.outputs
        torch.manual_seed(0)
        augmented = answer(Augmentation(marked.shape[1]), marked)
        return self.task.quality(self.thief) | {
            "pictures": len(marked),
            "successes": int(mark.successes(self.colours(stage, marked)).sum()),
            "augmented_successes": int(mark.successes(self.colours(stage, augmented)).sum()),
            "false_extractions": int(
                (mark.code.decode(self.colours(stage, self.task.unseen)) != NO_WORD).sum()
            ),
        }

    @cache  # noqa: B019 - instances live as long as the run
    def answers(self, theft):
        suspect = next(one for one in self.thief.thefts() if one.name == theft).suspect()
        truth = self.task.truth
        return psnr(suspect(truth.inputs), truth.outputs), suspect(self.marks["hardened"].queries)

    def theft(self, stage, theft):
        mark, (quality, pictures) = self.marks[stage], self.answers(theft)
        readings = mark.detect([Answer(image=picture) for picture in pictures], Instruments({}.get, run_onnx))
        return {"thief_psnr": round(quality, 2), **figures(mark.judge(readings, Standing(draws=1)))}


trained = cache(Trained)


def measure(name, stage, theft):
    if theft == "training":
        return {"training_seconds": round(trained(name).seconds)}
    return trained(name).pictures(stage) if theft == "pictures" else trained(name).theft(stage, theft)


if __name__ == "__main__":
    rows = [f"{name}/{stage}/{theft}" for name, theft, stage in product(TASKS, THEFTS, STAGES)]
    run_rows("structure", [row for row in rows if not row.endswith("plain/training")], measure)
