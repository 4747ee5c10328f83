"""Short programs that each run in a process of their own: uses of the Python API, and plain baselines."""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import owner_kit
from tests.support import images, owner


def _classifier(weights):
    model = owner.network()
    model.load_state_dict(torch.load(weights))
    return model


def _train(model, data, extend=lambda *batch: batch):
    optimiser = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(2):
        for batch in torch.utils.data.DataLoader(data, 100, shuffle=True):
            inputs, labels = extend(*batch)
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs), labels).backward()
            optimiser.step()


def _read(path):
    return torch.from_numpy(np.array(Image.open(path))).permute(2, 0, 1) / 255


def plain_training(folder):
    classes = sorted(Path(folder).iterdir())
    _train(
        owner.network(), [(_read(path), label) for label, one in enumerate(classes) for path in one.iterdir()]
    )


def plain_pictures(folder, to):
    """The toy image model over a folder, from file to file."""
    model = images.Smoother().requires_grad_(False)
    Path(to).mkdir(exist_ok=True)
    for path in Path(folder).iterdir():
        pixels = (model(_read(path)[None])[0].clamp(0, 1) * 255).round().byte().permute(1, 2, 0)
        Image.fromarray(pixels.numpy()).save(Path(to) / path.name)


def embed(weights, count, out):
    owner_kit.embed(_classifier(weights), owner.dataset(count=int(count)), out, max_drop=2)


def training_mark(weights, count, out):
    model, data = _classifier(weights), owner.dataset(count=int(count))
    mark = owner_kit.TrainingMark(model, data, out, max_drop=2, profile="paper")
    _train(model, data, mark.extend)
    mark.finish()


def load_marker(out, count):
    marker, picture = owner_kit.load_marker(out), torch.rand(1, 3, 256, 256)
    for _ in range(int(count)):
        marker(picture)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
