"""The one training loop: mixed precision, progress, checkpoints and several processes."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from boltons.fileutils import atomic_save
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from owner_kit import processes
from owner_kit.progress import tracked
from protocol.errors import ChainmarkError

SECONDS_BETWEEN_CHECKPOINTS = 30
STEPS_BETWEEN_CHECKS = 20


def place(module: nn.Module, channels_last: bool = True) -> nn.Module:
    """Move to this process's device. Channels-last is the faster layout on CPU and CUDA alike."""
    layout = torch.channels_last if channels_last else torch.contiguous_format
    module.to(processes.device())
    for parameter in module.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.clone(memory_format=layout)
    return module


def autocast() -> torch.autocast:
    """bfloat16 on a GPU that has it. On most CPUs it is slower than float32."""
    native = processes.on_gpu() and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(processes.device().type, torch.bfloat16, enabled=native)


def warm_hold_decay(progress: float) -> float:
    """The share of the full learning rate, for progress from 0 to 1."""
    return min(progress / 0.06, 1.0, (1 - progress) / 0.6)


class _Objective(nn.Module):
    """Lets DDP wrap a loss that calls the module in any way it likes."""

    def __init__(self, module: nn.Module, loss: Callable[[int], Tensor]) -> None:
        super().__init__()
        self.module, self.loss = module, loss

    def forward(self, step: int) -> Tensor:
        return self.loss(step)


def train(
    module: nn.Module,
    loss: Callable[[int], Tensor],
    optimiser: torch.optim.Optimizer,
    steps: int,
    *,
    label: str,
    seed: int = 0,
    schedule: Callable[[float], float] = warm_hold_decay,
    checkpoint: Path | None = None,
) -> None:
    """Minimise `loss(step)`, which draws its own batch with torch's generator.

    `module` holds all that is trained, already placed and in the mode that the caller wants. The generator
    is seeded from the seed, step and process, so a run resumed from `checkpoint` repeats an unbroken one.
    A finished checkpoint is kept, and calling again only loads it.
    """
    device = processes.device()
    rates = [group["lr"] for group in optimiser.param_groups]
    done = _restore(checkpoint, module, optimiser) if checkpoint and checkpoint.exists() else 0
    objective: nn.Module = _Objective(module, loss)
    if processes.count() > 1:
        objective = DistributedDataParallel(objective, find_unused_parameters=True)
    saved = time.monotonic()
    with (
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        torch.backends.cudnn.flags(enabled=True, benchmark=True),
        torch.enable_grad(),
    ):
        for step in tracked(range(done, steps), label):
            _reseed(hash((seed, step, processes.rank())), device)
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * schedule((step + 0.5) / steps)
            optimiser.zero_grad()
            with autocast():
                value = objective(step)
            value.backward()
            optimiser.step()
            last = step + 1 == steps
            # Reading the loss waits for the device, so it is not done on every step.
            if (last or step % STEPS_BETWEEN_CHECKS == 0) and not value.isfinite():
                raise ChainmarkError(f"{label}: the loss is not finite. Check --mean, --std and the weights.")
            if checkpoint and (last or time.monotonic() - saved > SECONDS_BETWEEN_CHECKPOINTS):
                _save(checkpoint, module, optimiser, step + 1)
                saved = time.monotonic()
    for group, rate in zip(optimiser.param_groups, rates, strict=True):
        group["lr"] = rate


def _reseed(seed: int, device: torch.device) -> None:
    """torch.manual_seed records a stack trace for each idle back end, which outweighs a small step."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


def _save(path: Path, module: nn.Module, optimiser: torch.optim.Optimizer, done: int) -> None:
    if processes.rank() == 0:
        with atomic_save(str(path), file_perms=0o600, overwrite_part=True) as file:
            assert file
            torch.save(
                {"module": module.state_dict(), "optimiser": optimiser.state_dict(), "done": done}, file
            )


def _restore(path: Path, module: nn.Module, optimiser: torch.optim.Optimizer) -> int:
    state = torch.load(path, map_location=processes.device(), weights_only=True)
    module.load_state_dict(state["module"])
    optimiser.load_state_dict(state["optimiser"])
    return int(state["done"])
