"""Training HNet and EXNet, on trial codewords, since EXNet is committed before the real one exists."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nets.image_to_image.augmentation import Augmentation
from nets.image_to_image.discriminator import PatchDiscriminator
from nets.image_to_image.extraction import EXNet, middling_detail, spelled_words
from nets.image_to_image.hiding import HNet, Ripples, combine
from nets.image_to_image.surrogates import BODIES
from owner_kit import processes
from owner_kit.data.feed import to_float
from owner_kit.image_to_image.curriculum import Curriculum
from owner_kit.image_to_image.examples import Examples, Patches, answer, marked_planes
from owner_kit.training import place, train
from protocol.maths.carriers import opponent_basis
from protocol.maths.colour_code import ColourCode
from protocol.pixels import Pixels, conform

DISCRIMINATOR_FROM = 0.85
ADVERSARIAL_WEIGHT = 0.01
VOLUME_WEIGHT = 0.5
INTRICACY_WEIGHT = 0.12
CONSISTENCY_WEIGHT = 2.0
CONFIDENCE = 4.0
PRESENCE_MARGIN = 1.0  # in standard deviations
NOISE = 1.5 / 255


@dataclass(frozen=True)
class Preset:
    hider: tuple[int, int]  # width and depth
    extractor: tuple[int, int]  # width and residual blocks
    surrogate_width: int
    steps: int
    batch: int
    side: int
    rate: float


PRESETS = {
    "small": Preset((12, 1), (8, 1), 12, steps=2000, batch=8, side=32, rate=2e-3),
    "medium": Preset((32, 2), (32, 4), 32, steps=8000, batch=32, side=64, rate=1e-3),
    "paper": Preset((48, 5), (64, 9), 64, steps=60_000, batch=16, side=128, rate=2e-4),
}


class StructureTrainer:
    def __init__(
        self, examples: Examples, masks: Pixels, code: ColourCode, preset: Preset, psnr: float, work: Path
    ) -> None:
        self.examples, self.code, self.preset, self.work = examples, code, preset, work
        shape = examples.outputs.shape[1:]
        self.inputs = np.stack([conform(image, shape) for image in examples.inputs])
        self.patches = Patches(self.inputs, examples.outputs, masks)
        self.side = min(preset.side, self.patches.largest)
        self.channels, self.rms = shape[2], 10 ** (-psnr / 20)
        # λ5: structure and background weigh the same in all.
        self.structure_weight = float((masks == 0).sum() / (masks > 0).sum())
        planes = torch.from_numpy(opponent_basis(self.channels)[marked_planes(examples.outputs)]).float()
        patterns = spelled_words(code.bits, len(planes)).shape[1]
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.hnet = Ripples(patterns) if len(planes) == 1 else HNet(1, patterns, *preset.hider)
            self.exnet = EXNet(self.hnet, planes, self.rms, code, *preset.extractor)
            self.critic = PatchDiscriminator(self.channels, preset.extractor[0])
            self.surrogate = BODIES["trial"](self.channels, self.channels + patterns, preset.surrogate_width)
        self.curriculum = Curriculum(preset.steps)

    def train_together(self) -> None:
        """The incremental stage, which ends with the discriminator's. EXNet holds HNet itself throughout."""
        parts = nn.ModuleList([self.exnet, self.critic, self.curriculum])
        self._run("HNet and EXNet", parts, self._joint_loss, self.preset.steps)
        self.exnet.hnet = deepcopy(self.hnet)
        self._calibrate(self.examples.outputs)

    def train_against_surrogate(self) -> None:
        """One surrogate, conditioned on the codeword, stands in for a thief's copy under any of them."""
        self._run("Surrogate", self.surrogate, self._copying_loss, self.preset.steps // 2)
        self._run("EXNet on the surrogate", self.exnet, self._hardening_loss, self.preset.steps // 3, 0.5)
        self._calibrate(self.examples.outputs, answer(lambda given: self._copy(given)[0], self.inputs))

    def _calibrate(self, *unmarked: Pixels) -> None:
        """A mark counts as present only where it stands out more than in any of these whole pictures."""
        with torch.no_grad():
            pictures = (torch.tensor(stack).to(processes.device()).split(4) for stack in unmarked)
            presence = torch.cat([self.exnet.read(to_float(part)).presence for part in chain(*pictures)])
        self.exnet.least_presence.copy_(presence.max() + PRESENCE_MARGIN * presence.std())

    def _run(
        self, label: str, parts: nn.Module, loss: Callable[[int], Tensor], steps: int, pace: float = 1
    ) -> None:
        optimiser = torch.optim.Adam(
            place(parts).parameters(), pace * self.preset.rate, (0.9, 0.99), fused=True
        )
        train(parts, loss, optimiser, max(steps, 1), label=label, checkpoint=self.work / f"{label}.pt")

    def _joint_loss(self, step: int) -> Tensor:
        _, covers, masks = self._draw()
        patterns, irregularity = _unit_power(self.hnet(covers, masks))
        layer = Augmentation(self.side, self.curriculum.current(step), "bilinear")
        loss, accuracy = self._extraction_loss(layer, covers, patterns, masks)
        self.curriculum.record(loss, accuracy)
        if step >= DISCRIMINATOR_FROM * self.preset.steps:
            marked = covers + combine(patterns, self.exnet.weights(self._trial_words()))
            own, opponent = self.critic.losses(covers, marked)
            loss = loss + own + ADVERSARIAL_WEIGHT * opponent
        return loss + irregularity + INTRICACY_WEIGHT * self.hnet.intricacy()

    def _copying_loss(self, step: int) -> Tensor:
        inputs, covers, masks = self._draw()
        with torch.no_grad():
            stacks = torch.cat([inputs, covers, self.hnet(covers, masks)], 1)
            inputs, covers, patterns = Augmentation(self.side)(stacks).tensor_split(
                [self.channels, 2 * self.channels], 1
            )
        plain, copied = self._copy(inputs.contiguous(memory_format=torch.channels_last))
        return F.mse_loss(plain, covers) / self.rms**2 + F.mse_loss(copied, patterns)

    def _hardening_loss(self, step: int) -> Tensor:
        inputs, covers, masks = self._draw()
        half = len(inputs) // 2
        with torch.no_grad():
            plain, copied = self._copy(inputs[half:])
            patterns = torch.cat([self.hnet(covers[:half], masks[:half]), copied])
        return self._extraction_loss(
            Augmentation(self.side), torch.cat([covers[:half], plain]), patterns, masks
        )[0]

    def _draw(self) -> list[Tensor]:
        return self.patches.split(self.patches.draw(self.preset.batch, self.side * 5 // 4))

    def _trial_words(self) -> Tensor:
        return torch.randint(1 << self.code.bits, (self.preset.batch,)).to(processes.device())

    def _copy(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The surrogate's unmarked answer, and its idea of the patterns."""
        outputs = self.surrogate(2 * inputs - 1)
        return inputs + outputs[:, : self.channels] / 4, 4 * outputs[:, self.channels :]

    def _extraction_loss(
        self, layer: Augmentation, hosts: Tensor, patterns: Tensor, masks: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The loss on trial codewords, and the share of all words that the right one beats."""
        count, words = len(hosts), self._trial_words()
        marked = (hosts + combine(patterns, _faded(self.exnet.weights(words)))).clamp(0, 1)
        shown, masks, patterns = layer(torch.cat([marked, masks, patterns], 1)).tensor_split(
            [self.channels, self.channels + 1], 1
        )
        shown = torch.cat([shown, hosts[1::4, :, : self.side, : self.side]])
        shown = shown + NOISE * torch.rand(()) * torch.randn_like(shown)
        reading = self.exnet.read(shown.contiguous(memory_format=torch.channels_last))
        fits = reading.fits[:count]
        logits = CONFIDENCE * fits / (fits.std(1, keepdim=True) + 0.02)
        blank = reading.fits[count:].std(1).mean() / fits.std(1).mean()
        loss = (
            F.cross_entropy(logits, words) / 4
            + self._painting_loss(logits.detach(), reading.structure[:count], masks, words)
            + blank
            + CONSISTENCY_WEIGHT * _inconsistency(reading.patterns[:count], middling_detail(patterns))
        )
        return loss, (logits < logits.gather(1, words[:, None])).float().mean()

    def _painting_loss(self, logits: Tensor, structure: Tensor, masks: Tensor, words: Tensor) -> Tensor:
        """The paper's ℓwm, and cross-entropy on the structure behind the picture."""
        inside = (masks > 0.5).float()
        picture = self.exnet.paint(logits, torch.full_like(logits[:, 0], 10), structure)
        wanted = 1 + inside * (self.exnet.palette[words][:, :, None, None] - 1)
        painting = ((1 + (self.structure_weight - 1) * inside) * (picture - wanted).square()).mean()
        return painting + F.binary_cross_entropy_with_logits(structure.float(), inside)


def _inconsistency(redrawn: Tensor, moved: Tensor) -> Tensor:
    """A pattern drawn on a moved picture must be the moved pattern, or augmented copies average it away."""
    return ((redrawn - moved).square().mean((0, 2, 3)) / moved.square().mean((0, 2, 3))).mean()


def _unit_power(patterns: Tensor) -> tuple[Tensor, Tensor]:
    """The patterns at unit power, and a penalty for being far from it or, as EXNet sees them, alike.

    The paper's ℓ2 is a constraint here: each pattern gets an equal share of the owner's PSNR. Left to
    compete for it, those that are slowest to be learned lose theirs and never recover.
    """
    with torch.autocast(patterns.device.type, enabled=False):
        scales = patterns.float().square().mean((0, 2, 3), keepdim=True).rsqrt()
        patterns = patterns * scales
        seen = middling_detail(patterns).permute(0, 2, 3, 1).flatten(0, 2)
        gram = seen.T @ seen / len(seen)
        volume = (gram + 1e-4 * torch.eye(len(gram)).to(gram)).logdet() / len(gram)
    return patterns, scales.log().square().mean() - VOLUME_WEIGHT * volume


def _faded(weights: Tensor) -> Tensor:
    """Thieves keep more of some patterns than of others, and some thieves keep little of any."""
    overall = torch.rand(len(weights), 1, 1, device=weights.device)
    return weights * (0.4 + 0.6 * overall) * (0.5 + 0.5 * torch.rand_like(weights[..., :1]))
