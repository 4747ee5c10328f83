"""Training HNet and EXNet, on trial codewords, since EXNet is committed before the real one exists."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nets.image_to_image.augmentation import OPERATIONS, Augmentation
from nets.image_to_image.backbones import UNet
from nets.image_to_image.marker import Layer
from nets.image_to_image.structure import EXNet, HNet, PatchDiscriminator, combine
from owner_kit import processes
from owner_kit.image_to_image.examples import Examples, Patches
from owner_kit.training import place, train
from protocol.colour_code import ColourCode
from protocol.errors import ChainmarkError
from protocol.pixels import Pixels, conform

STEPS_PER_WINDOW = 50
CONVERGED = 0.97  # a window's loss as a share of the one before
# The curriculum must leave this share of the steps for all the augmentations together and the discriminator.
SETTLING = 0.85
DISCRIMINATOR_FROM = 0.85
ADVERSARIAL_WEIGHT = 0.01
OVERLAP_WEIGHT = 0.2
STALLED_ACCURACY = 0.55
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
    "small": Preset((12, 1), (12, 1), 16, steps=8000, batch=8, side=32, rate=2e-3),
    "medium": Preset((32, 2), (32, 4), 32, steps=8000, batch=32, side=64, rate=1e-3),
    "paper": Preset((48, 5), (64, 9), 64, steps=60_000, batch=16, side=128, rate=2e-4),
}


class Curriculum(nn.Module):
    """Adds the next augmentation when the loss has stopped falling. Buffers, so that checkpoints keep it."""

    state: Tensor

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.patience = (1 - SETTLING) * steps / len(OPERATIONS)
        # The operations in use, the last window's loss, and this window's loss and accuracy so far.
        self.register_buffer("state", torch.tensor([0, torch.inf, 0, 0]))
        self.operations: tuple[str, ...] | None = None

    def current(self, step: int) -> tuple[str, ...]:
        if step % STEPS_PER_WINDOW == 0 and step:
            self._review(step)
        if step % STEPS_PER_WINDOW == 0 or self.operations is None:
            self.operations = OPERATIONS[: int(self.state[0])]
        return self.operations

    def record(self, loss: Tensor, accuracy: Tensor) -> None:
        self.state[2:] += torch.stack([loss.detach().float(), accuracy]) / STEPS_PER_WINDOW

    def _review(self, step: int) -> None:
        stage, previous, loss, accuracy = self.state.tolist()
        learning = accuracy > STALLED_ACCURACY
        if not learning and step >= max(self.patience * len(OPERATIONS), 4 * STEPS_PER_WINDOW):
            raise ChainmarkError(
                f"Training stalled: EXNet reads {accuracy:.0%} of the bits, which is chance. "
                "Lower --psnr, raise --steps, or supply images with more structure."
            )
        converged = learning and loss > CONVERGED * previous
        if stage < len(OPERATIONS) and (converged or step >= self.patience * (stage + 1)):
            stage, loss = stage + 1, torch.inf
        self.state.copy_(torch.tensor([stage, loss, 0, 0]))


class StructureTrainer:
    def __init__(
        self, examples: Examples, masks: Pixels, code: ColourCode, preset: Preset, psnr: float, work: Path
    ) -> None:
        self.code, self.preset, self.work, self.rms = code, preset, work, 10 ** (-psnr / 20)
        shape = examples.outputs.shape[1:]
        inputs = np.stack([conform(image, shape) for image in examples.inputs])
        self.patches = Patches(inputs, examples.outputs, masks)
        self.side = min(preset.side, self.patches.largest)
        self.channels = shape[2]
        # λ5: structure and background weigh the same in all.
        self.structure_weight = float((masks == 0).sum() / (masks > 0).sum())
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.hnet = HNet(self.channels, code.bits, *preset.hider)
            self.exnet = EXNet(self.channels, code, *preset.extractor)
            self.critic = PatchDiscriminator(self.channels, preset.extractor[0])
            self.surrogate = UNet(self.channels, (code.bits + 1) * self.channels, preset.surrogate_width)
        self.curriculum = Curriculum(preset.steps)

    def train_together(self) -> None:
        """The incremental stage, which ends with the discriminator's."""
        parts = nn.ModuleList([self.hnet, self.exnet, self.critic, self.curriculum])
        self._run("HNet and EXNet", parts, self._joint_loss, self.preset.steps)

    def train_against_surrogate(self) -> None:
        """One surrogate, conditioned on the codeword, stands in for a thief's copy under any of them."""
        self._run("Surrogate", self.surrogate, self._copying_loss, self.preset.steps // 4)
        self._run("EXNet on the surrogate", self.exnet, self._hardening_loss, self.preset.steps // 4, 0.5)

    def fit_to_word(self, folded: HNet, word: int, beneath: Layer | None) -> None:
        """After the challenge, HNet alone may still learn: it is no part of the commitment.

        It moves power to the bits that this codeword leaves weak, or that the mark `beneath` disturbs.
        """
        self.exnet.requires_grad_(False)

        def loss(step: int) -> Tensor:
            _, covers, masks = self._draw(self.side * 5 // 4)
            residual = folded(covers, masks).float()
            marked = covers + residual * self.rms * residual.square().mean().rsqrt()
            if beneath is not None:
                marked = marked + beneath.residual(covers, None).detach()
            words = torch.full_like(self._trial_words(), word)
            return self._extraction_loss(Augmentation(self.side), marked, covers, masks, words)[0]

        self._run("HNet on the codeword", folded, loss, self.preset.steps // 12, 0.5)

    def _run(
        self, label: str, parts: nn.Module, loss: Callable[[int], Tensor], steps: int, pace: float = 1
    ) -> None:
        optimiser = torch.optim.Adam(
            place(parts).parameters(), pace * self.preset.rate, (0.9, 0.99), fused=True
        )
        train(parts, loss, optimiser, max(steps, 1), label=label, checkpoint=self.work / f"{label}.pt")

    def _joint_loss(self, step: int) -> Tensor:
        _, covers, masks = self._draw(self.side * 5 // 4)
        words = self._trial_words()
        residual, overlap = self._residual(covers, masks, words)
        marked = covers + residual
        layer = Augmentation(self.side, self.curriculum.current(step), "bilinear")
        loss, accuracy = self._extraction_loss(layer, marked, covers, masks, words)
        self.curriculum.record(loss, accuracy)
        if step >= DISCRIMINATOR_FROM * self.preset.steps:
            own, opponent = self.critic.losses(covers, marked)
            loss = loss + own + ADVERSARIAL_WEIGHT * opponent
        return loss + OVERLAP_WEIGHT * overlap

    def _copying_loss(self, step: int) -> Tensor:
        inputs, covers, masks = self._draw(self.side * 3 // 2)
        words = self._trial_words()
        with torch.no_grad():
            residual = self._residual(covers, masks, words)[0]
            inputs, covers, residual = Augmentation(self.side)(
                torch.cat([inputs, covers, residual], 1)
            ).chunk(3, 1)
        plain, mark = self._copy(inputs.contiguous(memory_format=torch.channels_last), words)
        return (F.mse_loss(plain, covers) + F.mse_loss(mark, residual)) / self.rms**2

    def _hardening_loss(self, step: int) -> Tensor:
        inputs, covers, masks = self._draw(self.side * 5 // 4)
        words = self._trial_words()
        half = len(words) // 2
        with torch.no_grad():
            residual = self._residual(covers[:half], masks[:half], words[:half])[0]
            plain, mark = self._copy(inputs[half:], words[half:])
            # Real thieves keep more of the mark than this surrogate, or less.
            mark = mark * (0.3 + torch.rand(len(mark), 1, 1, 1).to(mark))
            hosts = torch.cat([covers[:half], plain])
        marked = hosts + torch.cat([residual, mark])
        return self._extraction_loss(Augmentation(self.side), marked, hosts, masks, words)[0]

    def _draw(self, side: int) -> list[Tensor]:
        return self.patches.split(self.patches.draw(self.preset.batch, side))

    def _trial_words(self) -> Tensor:
        return torch.randint(1 << self.code.bits, (self.preset.batch,)).to(processes.device())

    def _residual(self, covers: Tensor, masks: Tensor, words: Tensor) -> tuple[Tensor, Tensor]:
        """The mark, and how much its patterns overlap.

        The paper's ℓ2 is a constraint here: each pattern gets an equal share of the owner's PSNR. Left to
        compete for it, the bits that are slowest to be learned lose theirs and never recover.
        """
        patterns = self.hnet(covers, masks)
        gram = self.hnet.gram(patterns)
        scales = gram.diagonal().rsqrt()
        overlap = (gram * scales * scales[:, None]).triu(1).square().sum() / self.code.bits
        weights = self.exnet.words[words] * scales * self.rms / self.code.bits**0.5
        return combine(patterns, weights).float(), overlap

    def _copy(self, inputs: Tensor, words: Tensor) -> tuple[Tensor, Tensor]:
        """The surrogate's unmarked answer, and its idea of the mark."""
        outputs = self.surrogate(2 * inputs - 1)
        mark = combine(outputs[:, self.channels :], self.exnet.words[words]) * self.rms
        return inputs + outputs[:, : self.channels] / 4, mark

    def _extraction_loss(
        self, layer: Augmentation, marked: Tensor, unmarked: Tensor, masks: Tensor, words: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The paper's ℓwm and blank loss on the picture, and cross-entropy on the decisions behind it."""
        count = len(marked)
        stacks = torch.cat([marked.clamp(0, 1), masks], 1), torch.cat([unmarked, 0 * masks], 1)[1::4]
        shown, masks = layer(torch.cat(stacks)).split([self.channels, 1], 1)
        shown = shown.contiguous(memory_format=torch.channels_last)
        bits, presence, structure = self.exnet.read(shown + NOISE * torch.rand(()) * torch.randn_like(shown))
        picture = self.exnet.paint(bits.detach(), presence.detach(), structure)
        inside = (masks > 0.5).float()
        colours = F.pad(self.exnet.palette[words], (0, 0, 0, len(shown) - count))
        wanted = 1 + inside * (colours[:, :, None, None] - 1)
        painting = ((1 + (self.structure_weight - 1) * inside) * (picture - wanted).square()).mean()
        agreement = bits[:count].float() * self.exnet.words[words]
        is_marked = torch.arange(len(shown)).to(shown) < count
        noticing = F.softplus(torch.where(is_marked, -presence, presence))
        loss = (
            F.softplus(-agreement).mean()
            + painting
            + (noticing[:count].mean() + noticing[count:].mean()) / 10
        )
        return loss, (agreement > 0).float().mean()
