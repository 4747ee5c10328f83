"""Checkpoints as people save them."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from owner_kit.limits import refuse_bomb
from protocol.errors import ChainmarkError

NESTS = ("state_dict", "model_state_dict", "model", "net")
WRAPPERS = ("module", "_orig_mod")

State = dict[str, Tensor]


def read_weights(path: Path) -> State:
    if not path.is_file():
        raise ChainmarkError(f"{path} is not a file. Check the path given to --weights.")
    try:
        refuse_bomb(path)
        with warnings.catch_warnings(action="ignore"):
            is_safetensors = path.suffix.lower() == ".safetensors"
            saved = load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
    except ChainmarkError:
        raise
    except Exception:  # Either reader raises many types on a damaged file.
        raise ChainmarkError(
            f"{path} is damaged or holds more than weights. Save model.state_dict() and give that file."
        ) from None
    while isinstance(saved, Mapping) and (
        nest := next((k for k in NESTS if isinstance(saved.get(k), Mapping)), None)
    ):
        saved = saved[nest]
    if not isinstance(saved, Mapping) or not saved or not all(isinstance(v, Tensor) for v in saved.values()):
        raise ChainmarkError(f"{path} holds no state dict. Save model.state_dict() and give that file.")
    return {_unwrapped(str(name)): value for name, value in saved.items()}


def load_weights(module: nn.Module, state: State, source: str) -> None:
    """All of the module's weights or a refusal, so that no partly loaded model is marked."""
    own = module.state_dict()
    names = {_unwrapped(name): name for name in own}
    problems = [f"{name} is not in the model" for name in state if name not in names]
    for name, own_name in names.items():
        if name not in state and not name.endswith("num_batches_tracked"):
            problems.append(f"{name} is missing")
        elif name in state and state[name].shape != own[own_name].shape:
            problems.append(f"{name} is {list(state[name].shape)}, not {list(own[own_name].shape)}")
    if problems:
        raise ChainmarkError(
            f"{source} does not fit this model: {problems[0]} ({len(problems)} such in all). "
            "Give the weights that belong to --model."
        )
    module.load_state_dict({names[name]: value for name, value in state.items()}, strict=False)


def _unwrapped(name: str) -> str:
    """Without the levels that DataParallel and torch.compile add."""
    return ".".join(part for part in name.split(".") if part not in WRAPPERS)
