"""The CPU time to set up a spread mark and to mark one picture, beside HNet's, and the memory at 4K.

Arguments name the presets of HNet to time, by default `small`.
"""

import resource
import sys
import time

import numpy as np
import torch

from benchmarks.image_tasks import pairs
from nets.image_to_image.hiding import HNet
from nets.image_to_image.marker import Marker, SpreadLayer, StructureLayer
from nets.image_to_image.structures import Sobel
from owner_kit.image_to_image.drafting import spread_part, trial_answers
from owner_kit.image_to_image.examples import Examples, answer
from owner_kit.image_to_image.spread_fitting import NEURONS
from owner_kit.image_to_image.structure_training import PRESETS
from owner_kit.training import place

SIZES = {"256×256": (256, 256, 15), "4K": (2160, 3840, 1)}


def seconds(work, repeats=1):
    """The least CPU time of several runs, on one thread."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def main():
    torch.set_num_threads(1)
    layers = {"spread": SpreadLayer(3, NEURONS[2])}
    for name in sys.argv[1:] or ["small"]:
        layers[f"HNet {name}"] = StructureLayer(HNet(1, 3, *PRESETS[name].hider), Sobel())
    for name, layer in layers.items():
        marker = place(Marker({"layer": layer}, 3))
        for size, (height, width, repeats) in SIZES.items():
            picture = np.random.default_rng(0).integers(0, 256, (1, height, width, 3), np.uint8)
            taken = seconds(lambda: answer(marker, picture), repeats)  # noqa: B023
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
            print(f"{name}, {size}: {1000 * taken:.0f} ms; the process has used {peak} MiB", flush=True)
    pool = Examples(*pairs("derain", "owner"))
    print(f"Setting up spread: {seconds(lambda: spread_part(pool, trial_answers(pool), 40)):.0f} s")


if __name__ == "__main__":
    main()
