"""The owner's model: found by name, given its weights, and wrapped with its preprocessing."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from torch import nn

from nets import resnet
from owner_kit.models.hubs import load_hugging_face, load_timm
from owner_kit.models.model import Model, ModelCard
from owner_kit.models.weights import load_weights, read_weights
from protocol.errors import ChainmarkError, first_line

__all__ = ["Model", "ModelCard", "load_marked", "load_model"]

BUILT_IN = {"resnet18": resnet.resnet18, "resnet20": resnet.resnet20, "resnet56": resnet.resnet56}
BUILT_IN_MEAN, BUILT_IN_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HUBS = {"hf": load_hugging_face, "timm": load_timm}


def load_model(
    model: str | nn.Module,
    weights: str | os.PathLike[str] | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    untrained_classes: int | None = None,
) -> Model:
    """`untrained_classes` sizes a built-in network that is to be trained from scratch."""
    state = read_weights(Path(weights)) if weights else None
    if isinstance(model, nn.Module):
        loaded = Model(model, ModelCard())
    elif model in BUILT_IN:
        if state is None and untrained_classes is None:
            raise ChainmarkError(f"{model} has no weights of its own. Give --weights, or --from-scratch.")
        classes = len(state["linear.bias"]) if state and "linear.bias" in state else untrained_classes or 10
        loaded = Model(BUILT_IN[model](classes), ModelCard(name=model, mean=BUILT_IN_MEAN, std=BUILT_IN_STD))
    elif (prefix := model.partition(":")[0]) in HUBS:
        loaded = HUBS[prefix](model.partition(":")[2])
    else:
        loaded = Model(_call_factory(model), ModelCard(name=model))
    if state is not None:
        load_weights(loaded.inner, state, str(weights))
    loaded.describe(mean=tuple(mean or loaded.card.mean), std=tuple(std or loaded.card.std))
    return loaded


def load_marked(out: Path, model: str | nn.Module | None = None) -> Model:
    """The marked model that `embed` left in `out`, as a torch module again."""
    card = ModelCard.read(out)
    if not (model := model or card.name):
        raise ChainmarkError(
            f"{out} was marked from Python, so name its module with --model pkg.module:factory."
        )
    if isinstance(model, str) and model.startswith("hf:"):
        loaded = load_hugging_face(str(out))
    else:
        loaded = load_model(model, out / "model.safetensors")
    loaded.describe(**dict(card))
    return loaded


def _call_factory(name: str) -> nn.Module:
    module_name, _, attribute = name.partition(":")
    if not attribute:
        raise ChainmarkError(
            f"{name!r} is not a model. Give pkg.module:factory, hf:NAME, timm:NAME or {', '.join(BUILT_IN)}."
        )
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        module = getattr(import_module(module_name.removesuffix(".py").replace("/", ".")), attribute)()
    except Exception as error:
        raise ChainmarkError(
            f"{name} could not be called ({type(error).__name__}: {first_line(error)}). "
            "Name a function that takes no arguments, importable from this folder."
        ) from None
    if not isinstance(module, nn.Module):
        raise ChainmarkError(f"{name} returned {type(module).__name__}. Make it return a torch.nn.Module.")
    return module
