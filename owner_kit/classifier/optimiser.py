"""Adam in coordinates where each layer's ordinary input is white.

Plain Adam moves weights mostly along directions that ordinary images excite, which costs accuracy and is
what a thief's fine-tuning undoes first. Whitening sends the change into directions that they leave quiet.
"""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

DAMPING = 0.05
WIDEST_PATCH = 1200
WIDEST_LAYER = 4096
MOST_ROWS = 32_768
SMALLEST_SCALE = 0.01
BETAS = (0.9, 0.99)


def measure_whiteners(model: nn.Module, images: Tensor) -> dict[str, Tensor]:
    """For each convolution and linear weight, the inverse square root of its input's second moment."""
    whiteners = {}

    def watch(name: str, layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        rows = _input_rows(layer, inputs[0].float())
        if rows.shape[1] <= WIDEST_LAYER:
            energies, directions = torch.linalg.eigh(rows.T @ rows)
            relative = energies.clamp(min=0) / energies.mean().clamp(min=1e-20)
            whiteners[f"{name}.weight"] = directions * (relative + DAMPING).rsqrt() @ directions.T

    hooks = [
        layer.register_forward_pre_hook(lambda layer, inputs, name=name: watch(name, layer, inputs))  # type: ignore[misc]
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Linear) or (isinstance(layer, nn.Conv2d) and layer.groups == 1)
    ]
    try:
        with torch.no_grad():
            model(images)
    finally:
        for hook in hooks:
            hook.remove()
    return whiteners


def _input_rows(layer: nn.Module, x: Tensor) -> Tensor:
    """What the weight multiplies, channels last: whole patches or, in wide layers, single pixels."""
    if isinstance(layer, nn.Conv2d):
        x = x[: max(4, MOST_ROWS // (x.shape[2] * x.shape[3]))]
        if layer.weight[0].numel() <= WIDEST_PATCH and not isinstance(layer.padding, str):
            patches = F.unfold(x, layer.kernel_size, layer.dilation, layer.padding, layer.stride)
            return patches.unflatten(1, (x.shape[1], -1)).permute(0, 3, 2, 1).flatten(2).flatten(0, 1)
        x = x.permute(0, 2, 3, 1)
    return x.flatten(0, -2)


class WhitenedAdam(torch.optim.Optimizer):
    """`rate` is relative to each tensor's own size, so one value suits any architecture."""

    def __init__(self, model: nn.Module, whiteners: Mapping[str, Tensor], rate: float) -> None:
        named = dict(model.named_parameters())
        self._whiteners = {p: whiteners[name].to(p.device) for name, p in named.items() if name in whiteners}
        scales = {p: max(float(p.detach().square().mean().sqrt()), SMALLEST_SCALE) for p in named.values()}
        super().__init__([{"params": [p], "lr": rate * scale} for p, scale in scales.items()], {})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            parameter = group["params"][0]
            if parameter.grad is None:
                continue
            weights, gradient = _channels_last(parameter), _channels_last(parameter.grad)
            if (whitener := self._whiteners.get(parameter)) is not None:
                gradient = gradient.reshape(-1, len(whitener)) @ whitener
            update = self._adam(self.state[parameter], gradient)
            if whitener is not None:
                update = update @ whitener
            weights.sub_(update.view(weights.shape), alpha=group["lr"])

    @staticmethod
    def _adam(state: dict[str, Any], gradient: Tensor) -> Tensor:
        if not state:
            state.update(count=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
        state["count"] += 1
        mean = state["mean"].lerp_(gradient, 1 - BETAS[0]) / (1 - BETAS[0] ** state["count"])
        square = state["square"].lerp_(gradient.square(), 1 - BETAS[1]) / (1 - BETAS[1] ** state["count"])
        update: Tensor = mean / (square.sqrt() + 1e-8)
        return update


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.permute(0, 2, 3, 1) if tensor.ndim == 4 else tensor
