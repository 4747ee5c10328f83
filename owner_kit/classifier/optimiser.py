"""Adam in coordinates where every direction disturbs ordinary images equally.

Plain Adam moves weights mostly along directions that ordinary images excite, which costs accuracy and is
what a thief's fine-tuning undoes first. Whitening each layer's input and output, as K-FAC does, sends the
change into directions that they leave quiet.
"""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

DAMPING = 0.05
WIDEST_PATCH = 1200
WIDEST_LAYER = 4096
MOST_ROWS = 32_768
SMALLEST_SCALE = 0.01
BETAS = (0.9, 0.99)
# A layer's step, relative to its weights, stays within these however much or little it disturbs.
LEAST_SHARE, MOST_SHARE = 0.1, 3.0
UNWHITENED_SHARE = 0.3


@dataclass(frozen=True)
class Whitener:
    inputs: Tensor
    outputs: Tensor
    sensitivity: float  # how far the logits move for a unit change of the weights

    def __call__(self, matrix: Tensor) -> Tensor:
        """`matrix` is shaped like the weight, channels last."""
        return self.outputs @ (matrix.reshape(-1, len(self.inputs)) @ self.inputs).view(len(self.outputs), -1)

    def to(self, device: torch.device) -> Self:
        return replace(self, inputs=self.inputs.to(device), outputs=self.outputs.to(device))


def measure_whiteners(model: nn.Module, logits: Callable[[], Tensor]) -> dict[str, Whitener]:
    """For each convolution and linear weight. `logits` runs the model on ordinary images."""
    whiteners = {}

    def forward(name: str, layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        rows, is_map = _input_rows(layer, inputs[0].detach()), isinstance(layer, nn.Conv2d)
        if max(rows.shape[1], output.shape[1 if is_map else -1]) > WIDEST_LAYER or not output.requires_grad:
            return
        before, energy = _inverse_root(rows)

        def backward(gradient: Tensor) -> None:
            after, response = _inverse_root((gradient.movedim(1, -1) if is_map else gradient).flatten(0, -2))
            uses = gradient.numel() // len(after)
            whiteners[f"{name}.weight"] = Whitener(before, after, (energy * response * uses) ** 0.5)

        output.register_hook(backward)

    hooks = [
        layer.register_forward_hook(partial(forward, name))
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Linear) or (isinstance(layer, nn.Conv2d) and layer.groups == 1)
    ]
    with torch.enable_grad():
        result = logits()
        # Seeded, so that a resumed run works in the same coordinates.
        result.backward(torch.randn(result.shape, generator=torch.Generator().manual_seed(0)).to(result))
    for hook in hooks:
        hook.remove()
    model.zero_grad()
    return whiteners


def _input_rows(layer: nn.Module, x: Tensor) -> Tensor:
    """What the weight multiplies, channels last: whole patches or, in wide layers, single pixels."""
    if isinstance(layer, nn.Conv2d):
        x = x[: max(4, MOST_ROWS // (x.shape[2] * x.shape[3]))]
        if layer.weight[0].numel() <= WIDEST_PATCH and not isinstance(layer.padding, str):
            patches = F.unfold(x, layer.kernel_size, layer.dilation, layer.padding, layer.stride)
            return torch.unflatten(patches, 1, (x.shape[1], -1)).permute(0, 3, 2, 1).flatten(2).flatten(0, 1)
        x = x.permute(0, 2, 3, 1)
    return x.flatten(0, -2)


def _inverse_root(rows: Tensor) -> tuple[Tensor, float]:
    """Of the rows' second moment, damped and scaled to its mean energy, which is returned too."""
    energies, directions = torch.linalg.eigh(rows.T @ rows / len(rows))
    mean = max(float(energies.mean()), 1e-30)
    return directions * (energies.clamp(min=0) / mean + DAMPING).rsqrt() @ directions.T, mean


class WhitenedAdam(torch.optim.Optimizer):
    """`rate` is relative to each tensor's own size, so one value suits any architecture."""

    def __init__(self, model: nn.Module, whiteners: Mapping[str, Whitener], rate: float) -> None:
        named = dict(model.named_parameters())
        self._whiteners = {p: whiteners[name].to(p.device) for name, p in named.items() if name in whiteners}
        sizes = {p: max(float(p.detach().square().mean().sqrt()), SMALLEST_SCALE) for p in named.values()}
        effects = {p: sizes[p] * whitener.sensitivity for p, whitener in self._whiteners.items()}
        typical = statistics.median(effects.values() or [1.0])
        shares = {p: min(max(typical / effect, LEAST_SHARE), MOST_SHARE) for p, effect in effects.items()}
        groups = [
            {"params": [p], "lr": rate * size * shares.get(p, UNWHITENED_SHARE)} for p, size in sizes.items()
        ]
        super().__init__(groups, {})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        """Adam takes all tensors at once: a GPU spends longer starting such small kernels than in them."""
        rates = {g["params"][0]: g["lr"] for g in self.param_groups if g["params"][0].grad is not None}
        gradients = [self._whiten(p, _channels_last(p.grad)) for p in rates]
        updates = _adam([self.state[p] for p in rates], gradients)
        for (parameter, rate), update in zip(rates.items(), updates, strict=True):
            weights = _channels_last(parameter)
            weights.sub_(self._whiten(parameter, update).view(weights.shape), alpha=rate)

    def _whiten(self, parameter: nn.Parameter, matrix: Tensor) -> Tensor:
        whitener = self._whiteners.get(parameter)
        return whitener(matrix) if whitener else matrix.contiguous()


def _adam(states: list[dict[str, Any]], gradients: list[Tensor]) -> Sequence[Tensor]:
    for state, gradient in zip(states, gradients, strict=True):
        if not state:
            state.update(count=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
        state["count"] += 1

    def average(name: str, values: Sequence[Tensor], beta: float) -> Sequence[Tensor]:
        kept = [state[name] for state in states]
        torch._foreach_lerp_(kept, tuple(values), 1 - beta)
        return torch._foreach_div(kept, [1 - beta ** state["count"] for state in states])

    means = average("mean", gradients, BETAS[0])
    squares = average("square", torch._foreach_mul(gradients, gradients), BETAS[1])
    return torch._foreach_div(tuple(means), torch._foreach_add(torch._foreach_sqrt(tuple(squares)), 1e-8))


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.permute(0, 2, 3, 1) if tensor.ndim == 4 else tensor
