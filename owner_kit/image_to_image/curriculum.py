"""The structure paper's incremental training: one more augmentation each time the loss stops falling."""

import torch
from torch import Tensor, nn

from nets.image_to_image.augmentation import OPERATIONS
from protocol.errors import ChainmarkError

STEPS_PER_WINDOW = 50
CONVERGED = 0.97  # a window's loss as a share of the one before
# The curriculum must leave this share of the steps for all the augmentations together and the discriminator.
SETTLING = 0.85
STALLED_ACCURACY = 0.55


class Curriculum(nn.Module):
    """Its state is a buffer, so that checkpoints keep it."""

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
                f"Training stalled: EXNet ranks the codeword above {accuracy:.0%} of the others, "
                "which is chance. Lower --psnr, raise --steps, or supply images with more structure."
            )
        converged = learning and loss > CONVERGED * previous
        if stage < len(OPERATIONS) and (converged or step >= self.patience * (stage + 1)):
            stage, loss = stage + 1, torch.inf
        self.state.copy_(torch.tensor([stage, loss, 0, 0]))
