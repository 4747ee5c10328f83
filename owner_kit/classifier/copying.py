"""Training a new classifier on another's answers: the owner's trial copy, and the thief's in `stress`."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nets.distortion import flip_and_shift
from nets.students import Student
from owner_kit.data.feed import to_float
from owner_kit.training import place, train

BATCH = 128
MOMENTUM = 0.85
FILTER_RATE, OTHER_RATE = 0.05, 0.01


class _Muon(torch.optim.Adam):
    """Jordan et al.'s orthogonalised steps for filters, and Adam for the rest.

    torch's own Muon takes matrices only, and works in bfloat16, which most CPUs emulate slowly.
    """

    def __init__(self, model: nn.Module) -> None:
        super().__init__([p for p in model.parameters() if p.ndim < 4], OTHER_RATE, fused=True)
        self._velocities = {p: torch.zeros_like(p) for p in model.parameters() if p.ndim == 4}

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        super().step()
        rate = self.param_groups[0]["lr"] * FILTER_RATE / OTHER_RATE
        for filters, velocity in self._velocities.items():
            assert filters.grad is not None
            ahead = filters.grad + MOMENTUM * velocity.mul_(MOMENTUM).add_(filters.grad)
            update = ahead.flatten(1) / (ahead.norm() + 1e-12)
            for _ in range(3):
                gram = update @ update.T
                update = 3.4445 * update + (2.0315 * gram @ gram - 4.775 * gram) @ update
            filters.mul_(len(filters) ** 0.5 / filters.norm()).sub_(update.view(filters.shape), alpha=rate)
            filters.grad = None


def train_student(
    kind: str,
    images_at: Callable[[Tensor], Tensor],
    answers: Tensor,
    classes: int,
    epochs: int,
    seed: int = 0,
) -> Student:
    """`answers` holds a class, or a row of probabilities, for the uint8 image at each position."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        student = Student(kind, images_at(torch.arange(1)).shape[3], classes)
        order = torch.cat([torch.randperm(len(answers)) for _ in range(epochs)])
    batches = order.tensor_split(math.ceil(len(order) / BATCH))

    def loss(step: int) -> Tensor:
        images = flip_and_shift(to_float(images_at(batches[step])), 1 / 16)
        return F.cross_entropy(student(images), answers[batches[step]])

    train(place(student), loss, _Muon(student), len(batches), label=f"Training a copy ({kind})", seed=seed)
    return student.eval()
