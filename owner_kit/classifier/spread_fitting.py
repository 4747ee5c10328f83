"""Fitting a classifier's carriers, probes and detector. All of it comes before the commitment."""

import math
import secrets

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nets.class_carriers import ClassCarriers, pooled_neurons, sampled_values
from nets.distortion import estrange
from owner_kit.classifier.copying import train_student
from owner_kit.classifier.scores import as_logits, scores
from owner_kit.data.feed import Feed, in_batches, to_float, to_uint8
from owner_kit.progress import tracked
from protocol.container import Arrays
from protocol.schemes.class_spread import MAX_PROBES, UNIT_WEIGHT, ClassSpreadSettings, Look

PROBE_BYTES = 96 << 20
PROBES_PER_IMAGE = 4
LOOKS = (16, 4, 1)  # each takes one in so many of the probes
FITTING_IMAGES = 4000
NEURONS = 64
# A copy learns only the first dozen or so carriers, so further ones would waste accuracy.
FUNCTIONS, FEWEST_SIGNS, MOST_DIRECTIONS = 15, 135, 32
TRIAL_EPOCHS = 10
RANK_WEIGHTS = (1.0, 0.5, 0.25, 0.12)
RANK_SAMPLES = 48
RIDGE = 0.1
# The integers that stand for one standard deviation of a feature and of a class's code.
FEATURE_UNIT, CODE_UNIT = 40, 500
# In those standard deviations: what one probe adds to a total by chance, and what it adds in a typical copy.
CHANCE, TYPICAL = 0.9, 0.014


def fit_spread(model: nn.Module, feed: Feed, classes: int) -> tuple[ClassSpreadSettings, Arrays]:
    with torch.random.fork_rng([]):
        # Drawn afresh, so that holding the owner's data does not tell a suspect the carriers or the probes.
        torch.manual_seed(secrets.randbits(63))
        codes = _class_codes(classes).to(feed.device)
        carriers = _carriers(feed, max(FUNCTIONS, math.ceil(FEWEST_SIGNS / codes.shape[1])))
        probes = _probes(feed)
        expected = _expected_codes(_typical_copy(model, probes), codes)
    features = scores(carriers, probes)
    features -= features.mean(0)
    identity = torch.eye(features.shape[1], device=feed.device)
    features = features @ torch.linalg.inv(features.T @ features / len(features) + RIDGE * identity)
    weights = torch.tensor(RANK_WEIGHTS[: expected.shape[1]]).expand(expected.shape[1], -1).tril()
    arrays = {
        "probes": probes,
        "features": (FEATURE_UNIT * features).round().clamp(-127, 127).to(torch.int8),
        "codes": (CODE_UNIT * codes).round().short(),
        "expected": (CODE_UNIT * expected).round().short(),
        "weights": (UNIT_WEIGHT * F.normalize(weights)).round().short(),
        "projection": carriers.projection,
        "mixing": carriers.mixing,
    }
    sizes = sorted({math.ceil(len(probes) / share) for share in LOOKS})
    settings = ClassSpreadSettings(
        looks=tuple(Look(probes=size, saturation=_saturation(size)) for size in sizes)
    )
    return settings, {f"spread.{name}": array.cpu().numpy() for name, array in arrays.items()}


def _class_codes(classes: int) -> Tensor:
    """Orthogonal directions among the logits, none of which raises all classes alike. Entries are near 1."""
    directions = torch.randn(classes, min(classes - 1, MOST_DIRECTIONS))
    codes: Tensor = torch.linalg.qr(directions - directions.mean(0))[0] * math.sqrt(classes)
    return codes


def _carriers(feed: Feed, count: int) -> ClassCarriers:
    """The sums of pooled random neurons that vary most over the owner's images."""
    batches = in_batches(torch.randperm(len(feed))[:FITTING_IMAGES], feed.shape)
    values = sampled_values(to_float(feed.batch(torch.cat(batches[:4]))[0])).flatten(0, 1)
    # The floor keeps a value that barely varies, such as colour in grey pictures, from being magnified.
    weights = torch.randn(values.shape[1], NEURONS).to(values) / (values.std(0)[:, None] + 1e-3)
    weights /= (values @ weights).std(0) + 0.1
    bends = values[torch.randint(len(values), (NEURONS,))]
    projection = torch.vstack([weights, -(bends * weights.T).sum(1)])
    pooled = torch.cat([pooled_neurons(to_float(feed.batch(batch)[0]), projection) for batch in batches])
    variances, directions = torch.linalg.eigh(pooled.T.cov())
    mixing = (directions * (variances.clamp(min=0) + 1e-5).rsqrt())[:, -count:]
    return ClassCarriers(projection, torch.vstack([mixing, -pooled.mean(0) @ mixing]))


def _probes(feed: Feed) -> Tensor:
    """Unfamiliar pictures, on which a model is unsure and so shows its mark."""
    count = min(MAX_PROBES, PROBES_PER_IMAGE * len(feed), PROBE_BYTES // math.prod(feed.shape))
    batches = in_batches(torch.randperm(len(feed)).repeat(PROBES_PER_IMAGE)[:count], feed.shape)
    drawn = (
        to_uint8(estrange(to_float(feed.batch(batch)[0]))) for batch in tracked(batches, "Drawing probes")
    )
    distinct = {probe.tobytes(): probe for batch in drawn for probe in batch.cpu().numpy()}
    probes = torch.from_numpy(np.stack(list(distinct.values())))
    return probes[torch.randperm(len(probes))].to(feed.device)


def _typical_copy(model: nn.Module, probes: Tensor) -> Tensor:
    """Logits between the model's and a quick copy's, whose habits any copy shares and which are no mark."""
    own = as_logits(scores(model, probes))
    trial = train_student("trial", probes.__getitem__, own.softmax(1), own.shape[1], TRIAL_EPOCHS, seed=-1)
    return scores(trial, probes) + own / own.std()


def _expected_codes(logits: Tensor, codes: Tensor) -> Tensor:
    """For each probe and rank, the mean code of the class there, over rankings drawn from the logits."""
    depth = min(len(RANK_WEIGHTS), logits.shape[1] - 1)
    draws = (logits - torch.empty_like(logits).exponential_().log() for _ in range(RANK_SAMPLES))
    start = logits.new_zeros(len(logits), depth, codes.shape[1])
    return sum((codes[noisy.topk(depth).indices] for noisy in draws), start) / RANK_SAMPLES


def _saturation(probes: int) -> int:
    return round(FEATURE_UNIT * CODE_UNIT * math.hypot(CHANCE * probes**0.5, TYPICAL * probes))
