"""A classifier and data small enough to mark for real in a few seconds."""

import functools

import numpy as np
import torch
import torch.nn.functional as F
from click.testing import CliRunner
from torch import nn
from torch.utils.data import TensorDataset

from owner_kit.cli import main
from owner_kit.data.feed import to_float
from protocol.pixels import encode
from tests.support.classifiers import smooth_images

SHAPE = (16, 16, 3)
NAMES = [f"class {letter}" for letter in "abcdefghij"]
FACTORY = "tests.support.owner:network"


def network():
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, stride=2, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(256, 192),
        nn.ReLU(),
        nn.Linear(192, 10),
    )


def talkative_network():
    print("Building the network")
    return network()


def pictures(count, seed=0):
    """Each is its class's own picture, partly hidden by a random one."""
    labels = np.arange(count) % len(NAMES)
    own = smooth_images(len(NAMES), SHAPE, seed=99)[labels]
    own = own // 2 + own[:, :, ::-1] // 2
    return (0.6 * own + 0.4 * smooth_images(count, SHAPE, seed)).astype(np.uint8), labels


def dataset(mean=0.0, std=1.0, count=1200):
    images, labels = map(torch.from_numpy, pictures(count))
    return TensorDataset((to_float(images) - mean) / std, labels)


def write_classes(folder, count=300, seed=0):
    for index, (image, label) in enumerate(zip(*pictures(count, seed), strict=True)):
        (folder / NAMES[label]).mkdir(parents=True, exist_ok=True)
        (folder / NAMES[label] / f"{index}.png").write_bytes(encode(image))
    return folder


@functools.cache
def trained(seed=0):
    images, labels = map(torch.from_numpy, pictures(300))
    torch.manual_seed(seed)
    model = network()
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(60):
        optimiser.zero_grad()
        F.cross_entropy(model(to_float(images)), labels).backward()
        optimiser.step()
    return model.eval()


def wide():
    """Its last layer has room for a mark."""
    torch.manual_seed(0)
    module = nn.Sequential(nn.Flatten(), nn.Linear(768, 1024), nn.ReLU(), nn.Linear(1024, 10))
    optimiser, (images, labels) = torch.optim.Adam(module[-1].parameters(), 0.01), dataset()[:200]
    for _ in range(100):
        optimiser.zero_grad()
        F.cross_entropy(module(images), labels).backward()
        optimiser.step()
    return module


def owner_kit(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


def assert_refused(result, words):
    assert result.exit_code == 2, result.output
    assert words in result.stderr
    assert len(result.stderr.strip().splitlines()) == 1
