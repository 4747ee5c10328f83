"""Training a network on another's answers: the owner's trial copies, and every thief in `stress`."""

from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nets.image_to_image.augmentation import Augmentation
from nets.image_to_image.discriminator import PatchDiscriminator
from nets.image_to_image.surrogates import PerceptualLoss, Surrogate
from owner_kit.image_to_image.examples import Examples, Patches
from owner_kit.training import place, train

ADVERSARIAL_SHARE = 0.01  # of the L1 loss, as in pix2pix; the squared losses are about 30 times smaller
SQUARED = 1 / 30


@dataclass(frozen=True)
class Recipe:
    architecture: str
    steps: int
    loss: str = "l2"  # l1, l2 or perceptual
    adversarial: bool = False
    augmented: bool = True
    width: int = 16
    batch: int = 8
    side: int = 32
    rate: float = 2e-3
    seed: int = 0


def train_copy(
    examples: Examples, recipe: Recipe, start: Surrogate | None = None, checkpoint: Path | None = None
) -> Surrogate:
    """The copy takes inputs at the outputs' size: see `Examples.enlarged_inputs`. `start` is trained on."""
    patches = Patches(examples.enlarged_inputs(), examples.outputs)
    inputs, outputs = patches.depths
    with torch.random.fork_rng([]):
        torch.manual_seed(recipe.seed)
        copy = start or Surrogate(recipe.architecture, inputs, outputs, recipe.width)
        critic, perceptual = PatchDiscriminator(outputs, recipe.width), place(PerceptualLoss(outputs))
    trained = place(nn.ModuleList([copy, critic] if recipe.adversarial else [copy]))
    distance = {"l1": F.l1_loss, "l2": F.mse_loss, "perceptual": perceptual}[recipe.loss]
    augment = Augmentation(min(recipe.side, patches.largest))

    def loss(step: int) -> Tensor:
        drawn = patches.draw(recipe.batch, recipe.side * (2 if recipe.augmented else 1))
        given, wanted = patches.split(augment(drawn) if recipe.augmented else drawn)
        made = copy(given)
        value: Tensor = distance(made, wanted)  # type: ignore[operator]
        if recipe.adversarial:
            own, opponent = critic.losses(wanted, made)
            value = value + own + opponent * ADVERSARIAL_SHARE * (1 if recipe.loss == "l1" else SQUARED)
        return value

    optimiser = torch.optim.Adam(trained.parameters(), recipe.rate, (0.9, 0.99), fused=True)
    label = f"Training a copy ({recipe.architecture})"
    train(trained, loss, optimiser, recipe.steps, label=label, seed=recipe.seed, checkpoint=checkpoint)
    return copy.eval()
