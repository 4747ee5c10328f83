"""Pictures, image-to-image models and their claims, made in a second or two without real training."""

from functools import cache

import numpy as np
import torch
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from onnx import TensorProto, helper
from torch import nn

from nets.image_to_image.marker import Marker
from owner_kit.image_to_image.drafting import Part, draft_claim, set_aside_controls, spread_part
from owner_kit.image_to_image.examples import Examples, answer
from owner_kit.image_to_image.spread_fitting import claimed_layer
from owner_kit.image_to_image.stages import set_strength
from protocol.pixels import encode, resize
from protocol.schemes.spread import Spread
from protocol.schemes.structure import StructureSettings

NONCE = bytes(32)
OWNER = Ed25519PrivateKey.from_private_bytes(bytes(32))


def pictures(count, side=48, channels=3, seed=0):
    """Colour at several scales, mostly in brightness, as in a photograph."""
    rng = np.random.default_rng(seed)
    total = np.zeros((count, side, side, channels))
    for knots, share in ((3, 0.5), (8, 0.3), (side // 2, 0.2)):
        layers = rng.integers(0, 128, (count, knots, knots, 1)) + rng.integers(
            0, 128, (count, knots, knots, channels)
        )
        total += share * np.stack([resize(layer.astype(np.uint8), side, side) for layer in layers])
    return (1.5 * total - 64).clip(0, 255).astype(np.uint8)


def write_pictures(folder, count=60, **settings):
    folder.mkdir(parents=True)
    for index, picture in enumerate(pictures(count, **settings)):
        (folder / f"{index}.png").write_bytes(encode(picture))
    return folder


class Smoother(nn.Module):
    """Does a plain task, with spare weights that can learn a mark."""

    def __init__(self, channels=3, width=32):
        super().__init__()
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.spare = nn.Sequential(
                nn.Conv2d(channels, width, 5, padding=2, padding_mode="replicate"),
                nn.ReLU(),
                nn.Conv2d(width, width, 1),
                nn.ReLU(),
                nn.Conv2d(width, channels, 1),
            )

    def forward(self, images):
        smooth = nn.functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
        return (images + smooth) / 2 + self.spare(8 * images - 4) / 20


def enlarger():
    return nn.Upsample(scale_factor=2, mode="bilinear")


def segmenter():
    """Marks the bright parts of a picture as its regions."""
    layer = nn.Conv2d(3, 1, 1, bias=False)
    nn.init.constant_(layer.weight, 0.3)
    return layer


@cache
def split_examples(channels=3):
    """Of a model that changes nothing."""
    inputs = pictures(64, channels=channels)
    return set_aside_controls(Examples(inputs, inputs))


@cache
def spread_arrays(channels=3):
    pool = split_examples(channels)[1]
    return spread_part(pool, answer(Smoother(channels), pool.inputs), 40, seed=0)


def claim_of(name, part, channels=3, secret=b"s" * 32, nonce=NONCE, **changes):
    """`changes` replace the scheme's arrays."""
    arrays = {**part.arrays, **{f"{name}.{key}": value for key, value in changes.items()}}
    parts = {name: Part(part.settings, arrays)}
    return draft_claim(OWNER, split_examples(channels)[0], parts, secret).challenged(nonce)


def spread_claim(channels=3, **changes):
    return claim_of("spread", spread_arrays(channels), channels, **changes)


def marker_of(claim, psnr=40):
    mark = Spread(claim)
    layer = claimed_layer(mark)
    set_strength(layer, mark.references, psnr)
    return Marker({"spread": layer}, mark.shape[2])


def onnx_exnet(nodes=None, batch=1, constants=()):
    """By default it shows each picture as it is, so that an answer's own colour is what is extracted."""
    graph = helper.make_graph(
        nodes or [helper.make_node("Identity", ["image"], ["output"])],
        "exnet",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, [batch, "height", "width", 3])],
        [helper.make_tensor_value_info("output", TensorProto.UINT8, None)],
        list(constants),
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return np.frombuffer(model.SerializeToString(), np.uint8)


def structure_claim(step=20, **changes):
    probes = split_examples()[1].inputs[:20]
    masks = np.zeros(probes.shape[:3], np.uint8)
    masks[:, 10:30, 10:30] = 1
    arrays = {"structure.probes": probes, "structure.masks": masks, "structure.exnet": onnx_exnet()}
    return claim_of("structure", Part(StructureSettings(step=step), arrays), **changes)
