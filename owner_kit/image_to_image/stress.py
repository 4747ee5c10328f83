"""`stress` for an image-to-image model: each theft's verdict, beside the thief's PSNR."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from owner_kit import processes
from owner_kit.checking import judge_pictures
from owner_kit.data import Data
from owner_kit.data.feed import to_float
from owner_kit.image_to_image.copying import Recipe
from owner_kit.image_to_image.examples import Examples, Filter, answer, windows
from owner_kit.image_to_image.framing import EXAMPLES, FEWEST_EXAMPLES, MOST_PIXELS
from owner_kit.image_to_image.quality import psnr
from owner_kit.image_to_image.thefts import Theft, Thief, pruned
from owner_kit.models import load_marked
from owner_kit.onnx_model import OnnxModel
from owner_kit.stress.attacks import Attack, Outcome, StressSettings
from owner_kit.training import place, train
from protocol.claim import Claim
from protocol.pixels import Pixels, conform

STEPS_PER_EPOCH = 2000
MEASURED = 32


def image_rows(out: Path, claim: Claim, data: Data, settings: StressSettings) -> Iterator[Attack]:
    """PSNR is against the data's targets, or else against the marked model's own answers."""
    api, shape = OnnxModel(out / "model.onnx"), claim.references.shape[1:]
    count = min(EXAMPLES, max(FEWEST_EXAMPLES, MOST_PIXELS // claim.references[0, ..., 0].size))
    fixed = isinstance(api.input.shape[1], int)
    own, unseen = (
        windows(source, claim.terms.shape, most, whole=fixed, seed=1)
        for source, most in zip(data.split(), (count, MEASURED), strict=True)
    )
    paired = data.train[0].target is not None
    targets = _conformed(own.outputs, shape) if paired else None
    truth = Examples(unseen.inputs, _conformed(unseen.outputs, shape) if paired else api.run(unseen.inputs))
    thief = Thief(api.run, own.inputs, targets, Recipe("unet", settings.epochs * STEPS_PER_EPOCH, seed=1))
    thefts = list(thief.thefts())
    if (out / "model.safetensors").exists():
        thefts += _weight_thefts(lambda: place(load_marked(out, settings.model).eval()), thief)
    for theft in thefts:
        yield Attack(theft.name, theft.group, partial(outcome, theft, claim, truth))


def outcome(theft: Theft, claim: Claim, truth: Examples) -> Outcome:
    suspect = theft.suspect()
    quality = psnr(_conformed(suspect(truth.inputs), truth.outputs.shape[1:]), truth.outputs)
    return Outcome("psnr", quality, judge_pictures(claim, suspect))


def _weight_thefts(load: Callable[[], nn.Module], thief: Thief) -> Iterator[Theft]:
    """Where the mark is in the weights, a thief may hold those too."""

    def fine_tuned(clean: Examples) -> Filter:
        model = load().requires_grad_()
        inputs, targets = (
            torch.tensor(side).to(processes.device()) for side in (clean.inputs, clean.outputs)
        )

        def loss(step: int) -> Tensor:
            chosen = torch.randint(len(inputs), (2,))
            return F.mse_loss(model(to_float(inputs[chosen])), to_float(targets[chosen]))

        optimiser = torch.optim.Adam(model.parameters(), thief.recipe.rate / 10)
        train(model, loss, optimiser, max(1, thief.recipe.steps // 10), label="Fine-tuning")
        return partial(answer, model)

    yield Theft("weights-pruned-30", "removal", lambda: partial(answer, pruned(load())))
    if thief.clean:
        yield Theft("weights-fine-tuned", "removal", partial(fine_tuned, thief.clean))


def _conformed(pictures: Pixels, shape: tuple[int, ...]) -> Pixels:
    return np.stack([conform(picture, shape) for picture in pictures])
