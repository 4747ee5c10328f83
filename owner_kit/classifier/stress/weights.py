"""Attacks on the weights."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial

import torch
import torch.nn.functional as F
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from torch import Tensor, nn

from nets.distortion import flip_and_shift
from owner_kit.classifier.drafting import chain_settings, draft_claim
from owner_kit.classifier.scores import are_probabilities, as_logits
from owner_kit.classifier.stress.thief import Thief
from owner_kit.classifier.teaching import Lesson, Teacher, is_large
from owner_kit.classifier.triggers import Triggers
from owner_kit.data.feed import to_float
from owner_kit.stress.attacks import Attack, Outcome
from owner_kit.training import train

RATES = (0.001, 0.01)


def weight_attacks(thief: Thief, epochs: int) -> Iterator[Attack]:
    if thief.head:
        last_layer = partial(_train_last_layer, thief, cache(partial(_training_features, thief)), epochs)
        for rate in RATES:
            yield Attack(f"tune-last-{rate}", "weights", partial(last_layer, rate, reset=False))
        yield Attack("retrain-last", "weights", partial(last_layer, max(RATES), reset=True))
    for percent in (50, 70):
        yield Attack(f"prune-{percent}", "weights", partial(_prune, thief, percent))
    yield Attack("int8", "weights", partial(_quantise, thief))
    for rate in reversed(RATES):
        yield Attack(f"tune-all-{rate}", "weights", partial(_tune_all, thief, epochs, rate))
    yield Attack("second-mark", "weights", partial(_mark_again, thief))


def _fit(
    thief: Thief,
    module: nn.Module,
    loss: Callable[[Tensor], Tensor],
    epochs: int,
    rate: float,
) -> None:
    """SGD with momentum, over whole passes of the thief's data. `loss` takes a batch's positions."""
    size = 16 if is_large(thief.model.shape) else 128
    shuffler = torch.Generator().manual_seed(0)
    order = torch.cat([torch.randperm(len(thief.train), generator=shuffler) for _ in range(epochs)])
    batches = order.to(thief.train.device).tensor_split(math.ceil(len(order) / size))
    optimiser = torch.optim.SGD(module.requires_grad_().parameters(), rate, 0.9, weight_decay=5e-4)
    train(
        module.train(),
        lambda step: loss(batches[step]),
        optimiser,
        len(batches),
        label="Training",
        schedule=lambda _: 1.0,
    )
    module.eval()


def _tune_all(thief: Thief, epochs: int, rate: float) -> Outcome:
    model = thief.copy()
    probabilities = are_probabilities(thief.see(thief.train.batch(torch.arange(2))[0]).scores)

    def loss(indices: Tensor) -> Tensor:
        images, labels = thief.train.batch(indices)
        logits = as_logits(model(flip_and_shift(to_float(images))), probabilities)
        return F.cross_entropy(logits, thief.labels_for(labels, lambda: thief.see(images).scores))

    _fit(thief, model, loss, epochs, rate)
    return thief.serves(model)


def _training_features(thief: Thief) -> tuple[Tensor, Tensor]:
    def read(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        sight = thief.see(images)
        return sight.features, thief.labels_for(labels, lambda: sight.scores)

    pairs = [read(*batch) for batch in thief.train.in_order("Reading features")]
    return torch.cat([pair[0] for pair in pairs]), torch.cat([pair[1] for pair in pairs])


def _train_last_layer(
    thief: Thief, examples: Callable[[], tuple[Tensor, Tensor]], epochs: int, rate: float, reset: bool
) -> Outcome:
    model, (features, labels) = thief.copy(), examples()
    head = model.get_submodule(thief.head or "")
    if reset:
        for parameter in head.parameters():
            nn.init.zeros_(parameter)
    _fit(thief, head, lambda indices: F.cross_entropy(head(features[indices]), labels[indices]), epochs, rate)
    return thief.serves(model)


def _matrices(model: nn.Module) -> list[Tensor]:
    return [layer.weight.data for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]


def _prune(thief: Thief, percent: int) -> Outcome:
    """The smallest weights of the whole network become zero."""
    model = thief.copy()
    sizes = torch.cat([weights.abs().flatten() for weights in _matrices(model)])
    bar = sizes.kthvalue(len(sizes) * percent // 100).values
    for weights in _matrices(model):
        weights.mul_(weights.abs() > bar)
    return thief.serves(model)


def _quantise(thief: Thief) -> Outcome:
    """Each layer's weights, rounded to 255 levels."""
    model = thief.copy()
    for weights in _matrices(model):
        step = weights.abs().max().clamp(min=1e-12) / 127
        weights.div_(step).round_().mul_(step)
    return thief.serves(model)


def _mark_again(thief: Thief) -> Outcome:
    """The thief runs this tool's first round with a claim of their own, in its stronger profile."""
    model, settings = thief.copy(), chain_settings("veiled", thief.classes, None)
    triggers = Triggers(
        draft_claim(Ed25519PrivateKey.generate(), settings, thief.claim.terms.classes, thief.train, model)
    )
    Teacher(model, thief.train, triggers).teach(Lesson.first(triggers, None), 1, None)
    return thief.serves(model)
