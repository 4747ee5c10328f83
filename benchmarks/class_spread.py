"""A classifier's two marks against copies trained on its answers to CIFAR-100 images.

Each result is kept, so a stopped run carries on.
"""

import argparse
import json
import os

import numpy as np

from benchmarks.cifar import WORK, images, kept, run, weights
from owner_kit.data import open_data
from tests.support.authority import running


def thiefs_data():
    """CIFAR-100's training images to ask about, and CIFAR-10's test set to measure the copy on."""
    path = WORK / "thief.npz"
    if not path.exists():
        asked, test = list(open_data(images("cifar100")).train), list(open_data(images()).test)
        arrays = {"x_train": [one.image for one in asked], "x_test": [one.image for one in test]}
        np.savez(path, **arrays, y_test=[one.label for one in test])
    return path


def embed(out):
    kept("authority", lambda: run("authority", "init").cost())
    name = f"{out.name} {os.urandom(4).hex()}"
    os.environ["AUTHORITY_TOKEN"] = run("authority", "enrol", name, "--json").json()["token"]
    flags = ["--model", "resnet20", "--weights", weights("resnet20"), "--data", images(), "--out", out]
    with running(WORK / "authority", "serve", "--port", 0, "--no-worker") as url:
        done = run("owner-kit", "embed", *flags, "--authority", url, "--json")
    return done.json() | done.cost()


def marked_with_both(key):
    out = WORK / f"resnet20-both-{key}"
    return out, kept(out.name, lambda: embed(out))


def measure(key):
    out, made = marked_with_both(key)
    print(
        json.dumps({name: made[name] for name in ("accuracy_after", "cpu_seconds", "findings")}), flush=True
    )
    stress = ["owner-kit", "stress", out, "--data", thiefs_data(), "--only", "copying", "--json"]
    for row in kept(f"{out.name}-copies", lambda: run(*stress).json())["rows"]:
        cells = (key, *(row[name] for name in ("attack", "quality", "queries", "log10_bound", "verdict")))
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", nargs="*", type=int, default=[1, 2, 3])
    for number in parser.parse_args().keys:
        measure(number)
