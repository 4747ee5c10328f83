"""Building the marker, setting its strength, and keeping it in OUT/mark.safetensors."""

import os
from pathlib import Path
from typing import Literal

import safetensors
import safetensors.torch
import torch
from torch import nn

from nets.image_to_image.hiding import HNet, Ripples
from nets.image_to_image.marker import Layer, Marker, SpreadLayer, StructureLayer
from nets.image_to_image.structures import EDGES, Regions
from owner_kit import processes
from owner_kit.data.feed import to_float
from owner_kit.image_to_image.examples import answer
from owner_kit.image_to_image.quality import psnr
from owner_kit.models import load_model
from owner_kit.training import place
from protocol.errors import ChainmarkError
from protocol.pixels import Pixels
from protocol.records import Record

FILE_NAME = "mark.safetensors"
CALIBRATING_PIXELS = 1 << 22
MARGIN = 0.4  # decibels, since unseen pictures take the mark a little more or less strongly


class MarkerCard(Record):
    """The shape of a marker. Its weights hold each mark already summed, and so neither signs nor colour."""

    format: Literal["chainmark/marker/v1"] = "chainmark/marker/v1"
    channels: Literal[1, 3]
    neurons: int | None = None
    hider: tuple[int, int] | None = None
    structure: str | None = None
    drawn_from: Literal["channels", "brightness", "contours"] = "channels"


def structure_finder(name: str) -> nn.Module:
    """`name` is sobel, canny, or the owner's segmenter as pkg.module:factory."""
    if name in EDGES:
        return place(EDGES[name]())
    if ":" not in name:
        raise ChainmarkError(f"--structure takes sobel, canny or pkg.module:factory, not {name!r}.")
    return place(Regions(load_model(name)))


@torch.no_grad()
def set_strength(layer: Layer, outputs: Pixels, wanted: float) -> None:
    """So that the mean PSNR of the marked `outputs` is `wanted`, with a margin."""
    step = -(-outputs[..., 0].size // CALIBRATING_PIXELS)
    outputs = outputs[::step]
    place(layer).eval()
    first = to_float(torch.tensor(outputs[:8]).to(processes.device()))
    layer.rms.fill_(10 ** (-(wanted + MARGIN) / 20))
    layer.gain.copy_(layer(first, layer.guide(first)).square().mean().rsqrt())
    marker = place(Marker({"layer": layer}, outputs.shape[3]))
    # Twice, because clipping and rounding are not linear in the gain.
    for _ in range(2):
        layer.gain *= 10 ** ((psnr(answer(marker, outputs), outputs) - wanted - MARGIN) / 20)


def save_marker(marker: Marker, card: MarkerCard, folder: Path) -> None:
    state = {name: value.detach().cpu().contiguous().clone() for name, value in marker.state_dict().items()}
    safetensors.torch.save_file(state, folder / FILE_NAME, {"card": card.canonical().decode()})


def load_marker(out: str | os.PathLike[str]) -> Marker:
    """The mark that `embed` left in `out`, as a module to put after the model in your own serving code."""
    path = Path(out) / FILE_NAME
    if not path.is_file():
        raise ChainmarkError(
            f"{path} is missing. Give a folder that embed wrote for an image model, without --into-weights."
        )
    try:
        with safetensors.safe_open(path, "pt") as file:
            card = MarkerCard.from_json(file.metadata()["card"].encode(), str(path))
        layers: dict[str, Layer] = {}
        if card.neurons:
            layers["spread"] = SpreadLayer(card.channels, card.neurons)
        if card.hider and card.structure:
            sees = card.channels if card.drawn_from == "channels" else 1
            hnet = (
                Ripples(card.channels)
                if card.drawn_from == "contours"
                else HNet(sees, card.channels, *card.hider)
            )
            layers["structure"] = StructureLayer(hnet, structure_finder(card.structure))
        marker = Marker(layers, card.channels)
        marker.load_state_dict(safetensors.torch.load_file(path))
    except (safetensors.SafetensorError, KeyError, TypeError, RuntimeError):
        raise ChainmarkError(f"{path} is damaged. Restore it from a backup.") from None
    return marker.cpu()
