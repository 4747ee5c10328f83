"""Fitting carriers and their detector to the owner's data. All of it comes before the commitment."""

import secrets

import numpy as np
import torch
from numpy.typing import NDArray

from nets.image_to_image.marker import SpreadLayer
from owner_kit.image_to_image.examples import Examples, compression, marked_planes
from protocol.container import Arrays
from protocol.errors import ChainmarkError
from protocol.maths import carriers
from protocol.maths.carriers import Floats
from protocol.maths.signs import MAX_READING
from protocol.pixels import Pixels
from protocol.schemes.spread import LARGEST, Spread, SpreadSettings

PROBES = 100
FITTING_PIXELS = 40_000
# By the number of planes that carry the mark. Either way there are over 128 signs, which a claim made
# alone needs.
NEURONS = {1: 256, 2: 128}
FUNCTIONS = {1: 176, 2: 72}
# Beside colour, brightness carries only the first few: in later ones a copy's own errors drown the mark.
BRIGHTNESS_FUNCTIONS = 16
# How much each local value counts, by the number of channels. Copies learn functions of brightness first,
# then of colour, then of fine brightness detail, and of colour detail next to nothing.
IMPORTANCE = {
    1: (1, 0.4, 0.4, 0.4, 0.4, 0.4),
    3: (1, 0.7, 0.7, 0.35, 0.35, 0, 0, 0.15, 0, 0, 0.35, 0.15),
}
# A carrier's amplitude is its variance among the neurons to this power, by the number of planes. In colour a
# copy learns the first ones so readily that more there would only leak into the rest. In grey the later
# ones would cost too much SSIM.
AMPLITUDE_POWER = {1: 0.15, 2: 0.04}
# A typical copy keeps this share of the mark. One probe may say at most LIMIT times what a typical copy's
# does, which sets the price of a failed probe, and a mean of FULL_VOTE times that earns a full vote.
KEPT, LIMIT, FULL_VOTE = 0.4, 1.5, 0.3
RIDGE = 1e-6


def fit_carriers(outputs: Pixels, rng: np.random.Generator) -> dict[str, Floats]:
    """Random neurons, and the sums of them that vary most over the owner's pictures, at unit variance.

    Those are also the functions that a freshly initialised network learns soonest.
    """
    channels, planes = outputs.shape[3], marked_planes(outputs)
    width = planes.stop - planes.start
    neurons, count = NEURONS[width], FUNCTIONS[width]
    each = -(-FITTING_PIXELS // len(outputs))
    values = rng.permutation(np.concatenate([rng.choice(carriers.sampled_values(o), each) for o in outputs]))
    # The floor keeps a value that barely varies, such as colour in grey pictures, from being magnified.
    scales = IMPORTANCE[channels] / (values.std(0) + 1e-3)
    weights = rng.normal(size=(len(scales), neurons)) * scales[:, None]
    weights /= (values @ weights).std(0) + 0.1
    # Each neuron bends at one of the owner's pixels.
    projection = np.vstack([weights, -(values[: weights.shape[1]] * weights.T).sum(1)])
    active = carriers.neurons(values, projection)
    variances, directions = np.linalg.eigh(np.cov(active.T))
    variances, directions = variances[::-1][:count], directions[:, ::-1][:, :count]
    if variances[-1] < 1e-6:
        raise ChainmarkError(
            "The model's outputs vary too little to carry a mark. Supply more varied images."
        )
    functions = directions / np.sqrt(variances)
    used = np.zeros((count, channels))
    used[:, planes] = used[:BRIGHTNESS_FUNCTIONS, 0] = 1
    amplitudes = used * variances[:, None] ** AMPLITUDE_POWER[width]
    return {
        "projection": projection,
        "carriers": np.vstack([functions, -active.mean(0) @ functions]),
        "amplitudes": amplitudes * np.sqrt(channels / np.square(amplitudes).sum()),
    }


def fit_spread(
    pool: Examples, trial: Pixels, psnr: float, seed: int | None = None
) -> tuple[SpreadSettings, Arrays]:
    """`trial` holds the answers to `pool` of a copy of the unmarked model: errors that any copy may share.

    The detector discounts those, and what JPEG adds.
    """
    rng = np.random.default_rng(secrets.randbits(128) if seed is None else seed)
    fitted = fit_carriers(pool.outputs, rng)
    functions, channels = fitted["carriers"], pool.outputs.shape[3]
    jpeg = compression("JPEG", 90)
    trials = np.stack([trial, jpeg(trial), jpeg(pool.outputs)], axis=1)
    count, rest = functions.shape[1], trials.shape[1] * channels + 1
    # From the regressors to the carriers, the trials' errors in grey levels, and a constant.
    wanted = np.zeros((len(functions) - 1 + rest, count + rest))
    wanted[:-rest, :count], wanted[-1, :count] = functions[:-1], functions[-1]
    wanted[-rest:, count:] = np.diag([*[255] * (rest - 1), 1])
    grams = []
    for reference, copied in zip(pool.outputs, trials, strict=True):
        known = carriers.regressors(reference, copied, fitted["projection"]) @ wanted
        grams.append(carriers.moments(known, known))
    chosen = _most_telling(np.array(grams), count)
    by_probe = np.array(grams)[chosen]
    gram = by_probe.mean(0)
    solver = np.linalg.inv(gram + RIDGE * np.eye(len(gram)))[:count]
    # What each probe would read from a typical copy: the trial's errors, and part of any signs' mark.
    responses = solver @ by_probe
    kept = np.square(KEPT * 10 ** (-psnr / 20) * fitted["amplitudes"])
    spread = np.square(responses[..., :count]) @ kept + np.square(
        responses[..., count : count + channels] / 255 / 2
    )
    gains = np.minimum(1 / (LIMIT * np.sqrt(spread.mean(0))), LARGEST["gains"]) * (kept > 0)
    numbers = {**fitted, "detector": solver @ wanted.T, "gains": gains}
    pictures = {"probes": pool.inputs[chosen], "references": pool.outputs[chosen], "trials": trials[chosen]}
    arrays = {name: array.astype(np.float32) for name, array in numbers.items()} | pictures
    saturation = round(len(chosen) * MAX_READING * FULL_VOTE / LIMIT)
    return SpreadSettings(saturation=saturation), {f"spread.{name}": array for name, array in arrays.items()}


def _most_telling(grams: Floats, count: int) -> NDArray[np.intp]:
    """The pictures in which the carriers are strongest beside the trials' errors."""
    powers = np.diagonal(grams, axis1=1, axis2=2)
    errors = powers[:, count:-1] / (powers[:, count:-1].mean(axis=0) + RIDGE)
    return np.argsort(-powers[:, :count].mean(axis=1) / (errors.mean(axis=1) + 0.1))[:PROBES]


def spread_layer(projection: Floats, mixture: Floats) -> SpreadLayer:
    layer = SpreadLayer(mixture.shape[1], projection.shape[1])
    for part, matrix in ((layer.project, projection), (layer.mix, mixture)):
        numbers = torch.from_numpy(matrix).float()
        part.load_state_dict({"weight": numbers[:-1].T[..., None, None], "bias": numbers[-1]})
    return layer


def claimed_layer(mark: Spread) -> SpreadLayer:
    return spread_layer(mark.projection, mark.mixture())
